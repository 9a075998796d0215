"""The same random edits, made in our env and in dm_control's, give the same steps."""

import copy
import sys

import numpy as np
import pytest
from dm_control import suite

from envwrap_tests.support.helpers import assert_same, sampled

TASKS = {f"dmc_{domain}_{task}": (domain, task) for domain, task in suite.ALL_TASKS}
MODEL_FIELDS = (
    *("body_mass", "body_inertia", "body_pos", "geom_friction", "geom_size", "geom_pos", "site_size"),
    *("site_pos", "dof_damping", "dof_armature", "jnt_stiffness", "jnt_range", "actuator_gear", "qpos0"),
)


def scale_the_model(rng, task, physics, patch):
    values = getattr(physics.model, rng.choice(MODEL_FIELDS))
    values *= rng.uniform(0.95, 1.05, values.shape)


def change_an_option(rng, task, physics, patch):
    options = physics.model.opt
    options.gravity[:] += rng.normal(size=3)
    options.timestep *= rng.uniform(0.7, 1)
    options.integrator = rng.choice([options.integrator, 3])  # 3 is implicitfast


def push(rng, task, physics, patch):
    values = getattr(physics.data, rng.choice(["qpos", "qvel", "act", "qfrc_applied", "xfrc_applied"]))
    values += rng.normal(0, 1e-3, values.shape)
    if rng.random() < 0.5:
        physics.forward()


def numbers_in(owner):
    return sorted(name for name, value in vars(owner).items() if type(value) in (int, float))


def scale_a_setting(rng, task, physics, patch):
    if names := [name for name in numbers_in(task) if name != "_n_boxes"]:
        name = rng.choice(names)
        patch.setattr(task, name, getattr(task, name) * rng.uniform(0.5, 1.5) + 0.01)


def replace_a_method(rng, task, physics, patch):
    reward, before, factor = task.get_reward, task.before_step, rng.uniform(0.2, 0.9)
    methods = {
        "get_reward": lambda physics: reward(physics) * factor + physics.time(),
        "before_step": lambda action, physics: before(action * factor, physics),
        "after_step": lambda physics: np.multiply(physics.data.qvel, factor, out=physics.data.qvel),
        "get_termination": lambda physics: 0.0 if physics.time() > factor / 5 else None,
    }
    name = rng.choice(list(methods))
    patch.setitem(vars(task), name, methods[name])


def scale_a_constant(rng, task, patch):
    """A constant of the domain's module is shared by both envs."""
    module = sys.modules[type(task).__module__]
    if names := [name for name in numbers_in(module) if isinstance(getattr(module, name), float)]:
        name = rng.choice(names)
        patch.setattr(module, name, getattr(module, name) * rng.uniform(0.8, 1.2))


EDITS = (*[scale_the_model] * 3, change_an_option, push, scale_a_setting, replace_a_method)


@pytest.mark.parametrize("name", sampled(TASKS, turn=1))
def test_random_edits_between_steps_and_resets(make, name):
    ours = make(name, seed=0, dtype="float64", normalize_actions=False)
    theirs = suite.load(*TASKS[name], {"random": 0})
    theirs.physics._make_rendering_contexts = lambda: None  # quadruped_escape would need GL
    rng, compiled, patch = np.random.default_rng(list(name.encode())), [], pytest.MonkeyPatch()
    low, high = ours.action_space.low.clip(-1), ours.action_space.high.clip(max=1)
    ended = True
    try:
        for _ in range(40):
            if ended or rng.random() < 0.05:
                first = np.concatenate(list(theirs.reset().observation.values()), axis=None)
                assert_same(ours.reset()[0], first, 1e-9)
            edit, twin_rng = EDITS[rng.integers(len(EDITS))], copy.deepcopy(rng)
            edit(twin_rng, ours.unwrapped.task, ours.physics, patch)
            edit(rng, theirs.task, theirs.physics, patch)
            if rng.random() < 0.2:
                scale_a_constant(rng, theirs.task, patch)
            compiled.append(ours.unwrapped.uses_kernels())
            action = rng.uniform(low, high)
            step = theirs.step(action)
            state, ended = np.concatenate(list(step.observation.values()), axis=None), step.last()
            assert_same(ours.step(action)[:3], (state, step.reward, ended), 1e-9)
            if rng.random() < 0.6:
                patch.undo()  # the code is dm_control's again, and the model stays edited
    finally:
        patch.undo()
    assert any(compiled) and not all(compiled)
