"""Compiled tasks against dm_control near their goals, which random actions never reach."""

import numpy as np
import pytest
from dm_control import suite

from envwrap.backends.dmc.names import was_compiled_in_0_1
from envwrap_tests.support.helpers import assert_same

SPEEDS = {"stand": 0, "walk": 1, "trot": 3, "run": 9.5}


def fish(model, data, task, variant):
    model.geom_pos["target"] = data.geom_xpos["mouth"]


def lqr(model, data, task, variant):
    """It is at rest after `physics.reset`."""


def swimmer(model, data, task, variant):
    model.geom_pos["target"] = data.geom_xpos["nose"]


def manipulator(model, data, task, variant):
    """The target is at the prop, or the prop is in the hand."""
    prop = task.split("_")[1]
    if variant:
        model.body_pos[f"target_{prop}"], model.body_quat[f"target_{prop}"] = (
            data.xpos[prop],
            data.xquat[prop],
        )
    else:
        held = "peg_grasp" if prop == "peg" else "ball"
        data.qpos[[f"{prop}_x", f"{prop}_z"]] += (data.site_xpos["grasp"] - data.site_xpos[held])[::2]


def stacker(model, data, task, variant):
    """The target is at the first box or the last, and the last is only just far enough from the hand."""
    last = f"box{int(task[-1]) - 1}"
    place = data.site_xpos["grasp"] + (0.095, 0, 0)
    data.qpos[[f"{last}_x", f"{last}_z"]] += (place - data.site_xpos[last])[::2]
    model.body_pos["target"] = place if variant else data.site_xpos["box0"]


def humanoid_cmu(model, data, task, variant):
    data.qpos[2:7], data.qvel[variant] = (1.1, 0.5**0.5, 0.5**0.5, 0, 0), SPEEDS[task]


def quadruped(model, data, task, variant):
    if task == "escape":
        data.qpos[:3] = (29.9, 0, 6) if variant else (-7, 9, 5)
    else:
        data.qpos["ball_root"][:3], data.qpos[:2] = (3.0 * variant, 0.7, 0.2), (0, 1.2)


def dog(model, data, task, variant):
    """It has the lowest or highest speed that counts. The ball is at its mouth, or near the target."""
    if task != "fetch":
        data.qvel[0] = SPEEDS[task] * (1 + variant)
    else:
        data.qpos[0] += 2
        data.qpos["ball_root"][:3] = data.site_xpos["upper_bite"] + (2, 0, 0) if variant else (0.1, 0, 0.1)


POSES = {
    each.__name__: each for each in (fish, lqr, swimmer, manipulator, stacker, humanoid_cmu, quadruped, dog)
}


@pytest.mark.parametrize(
    ("domain", "task"), [pair for pair in suite.ALL_TASKS if not was_compiled_in_0_1(*pair)]
)
def test_rewards_and_states_around_the_goal(make, domain, task):
    ours = make(f"dmc_{domain}_{task}", seed=0, dtype="float64", normalize_actions=False)
    theirs = suite.load(domain, task, {"random": 0})
    theirs.physics._make_rendering_contexts = lambda: None  # quadruped_escape would need GL
    ours.reset(), theirs.reset()
    model, rng, rewards = theirs.physics.model, np.random.default_rng(0), []
    for index, scale in enumerate(np.geomspace(1e-4, 0.4, 40)):
        position, velocity = rng.normal(size=model.nq) * scale, rng.normal(size=model.nv) * 5 * scale
        action = (rng.normal(size=model.nu) * scale).clip(ours.action_space.low, ours.action_space.high)
        for physics in (ours.physics, theirs.physics):
            physics.model.opt.timestep = 1e-7  # so that the pose is kept
            physics.reset()
            POSES[domain.lower()](physics.named.model, physics.named.data, task, index % 2)
            physics.data.qpos[:] += position
            physics.data.qvel[:] += velocity
            physics.forward()
        step = theirs.step(action)
        expected = np.concatenate(list(step.observation.values()), axis=None), step.reward
        assert_same(ours.step(action)[:2], expected, 1e-9)
        rewards.append(step.reward)
    assert ours.unwrapped.uses_kernels()
    assert max(rewards) > 0.85 and any(0.05 < reward < 0.95 for reward in rewards)
