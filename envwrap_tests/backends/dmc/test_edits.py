"""An edit to a compiled task takes effect as it does in dm_control."""

import types

import mujoco
import numpy as np
import pytest
from dm_control import suite
from dm_control.suite import base, fish, lqr, manipulator, walker
from dm_control.utils import rewards

import envwrap
from envwrap_tests.support.helpers import assert_same, play, random_actions, sampled
from envwrap_tests.support.vector_checks import (
    assert_like_own_singles,
    assert_like_singles,
    assert_same_results,
)

EXACT = {"dtype": "float64", "normalize_actions": False}
COMPILED_EXTRAS = ("dmc_stickman", "dmc_jaco", "dmc_quadruped_roll", "tdmpc2_")


class Backwards(walker.PlanarWalker):
    def get_reward(self, physics):
        return -physics.horizontal_velocity()


def halve_actions(task, physics):
    task.before_step = lambda action, physics: physics.set_control(action / 2)


def raise_the_height(task, physics):
    task._stand_height *= 1.5


def reverse_the_boxes(task, physics):
    task._box_names.reverse()


def draw_a_speed_at_reset(task, physics):
    def initialize_episode(self, physics):
        self._move_speed = self.random.uniform(0.1, 2)
        walker.PlanarWalker.initialize_episode(self, physics)

    task.initialize_episode = types.MethodType(initialize_episode, task)


def setting(name, value):
    return lambda task, physics: setattr(task, name, value)


# The task, the edit, and whether the kernels still apply.
EDITS = {
    "setting": ("walker_run", setting("_move_speed", 0.5), False),
    "reward": ("fish_swim", setting("get_reward", lambda physics: -7.0), False),
    "actions": ("swimmer_swimmer6", halve_actions, False),
    "class": ("walker_walk", setting("__class__", Backwards), False),
    "tint": ("cartpole_balance", setting("visualize_reward", True), False),
    "list": ("stacker_stack_2", reverse_the_boxes, False),
    "reset": ("walker_run", draw_a_speed_at_reset, False),
    "physics": ("fish_upright", lambda task, physics: setattr(physics, "upright", lambda: 0.5), False),
    "stages": ("hopper_hop", lambda task, physics: setattr(physics, "legacy_step", False), False),
    "measurement": ("dog_stand", raise_the_height, True),
    "only for resets": ("reacher_easy", setting("_target_size", 0.3), True),
    "generator": (
        "finger_spin",
        lambda task, physics: setattr(task, "_random", np.random.RandomState(1)),
        True,
    ),
    "note": ("cheetah_run", setting("note", np.zeros(3)), True),
}


def assert_steps_alike(ours, theirs, count=4):
    for action in random_actions(ours.action_space, count):
        step = theirs.step(action)
        expected = np.concatenate(list(step.observation.values()), axis=None), step.reward
        assert_same(ours.step(action)[:2], expected, 1e-9)


def pair(make, name):
    ours, theirs = make(f"dmc_{name}", seed=0, **EXACT), suite.load(*name.split("_", 1), {"random": 0})
    ours.reset(), theirs.reset()
    assert_steps_alike(ours, theirs)
    return ours, theirs


@pytest.mark.parametrize(("name", "edit", "compiled"), EDITS.values(), ids=EDITS)
def test_an_edit_in_the_middle_of_an_episode(make, name, edit, compiled):
    ours, theirs = pair(make, name)
    edit(ours.unwrapped.task, ours.physics), edit(theirs.task, theirs.physics)
    assert_steps_alike(ours, theirs)
    ours.reset(), theirs.reset()
    assert_steps_alike(ours, theirs)
    assert_same(ours.physics.model.mat_rgba, theirs.physics.model.mat_rgba)
    assert ours.unwrapped.uses_kernels() == compiled


PATCHES = [
    ("walker_walk", walker, "_STAND_HEIGHT", 3.0),
    ("manipulator_bring_ball", manipulator, "_CLOSE", 0.5),
    ("fish_upright", rewards, "tolerance", lambda x, **_: x),
    ("fish_upright", rewards, "_sigmoids", lambda x, *_: x / 2),
    ("fish_swim", fish.Swim, "get_reward", lambda self, physics: physics.time()),
    ("fish_swim", fish.Physics, "upright", lambda self: np.float64(0.5)),
    ("walker_walk", base.Task, "before_step", lambda self, action, physics: physics.set_control(-action)),
]


@pytest.mark.parametrize(("name", "owner", "member", "value"), PATCHES)
def test_a_class_or_a_constant_is_patched(make, monkeypatch, name, owner, member, value):
    before = pair(make, name)
    monkeypatch.setattr(owner, member, value)
    assert_steps_alike(*before)
    after = pair(make, name)
    monkeypatch.undo()
    assert_steps_alike(*after)
    assert after[0].unwrapped.uses_kernels()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dmc_walker_walk", "kitchen_kettle"])
def test_a_callback_of_mujocos_acts_as_it_does_in_dm_control(make, name):
    def damp(model, data):
        data.ctrl *= 0.9  # so each further call shows

    alike = pair(make, "walker_walk")
    envs, singles = make(name, 2, seed=3), [make(name, seed=seed) for seed in (3, 4)]
    mujoco.set_mjcb_control(damp)
    try:
        assert_steps_alike(*alike)
        assert_like_own_singles(envs, singles, 3)
    finally:
        mujoco.set_mjcb_control(None)
    assert alike[0].unwrapped.uses_kernels()


def test_the_backend_itself_is_edited(make):
    ours, theirs = pair(make, "walker_walk")
    ours.unwrapped.substeps = theirs._n_sub_steps = 3
    assert_steps_alike(ours, theirs)
    ours, theirs = pair(make, "walker_walk")
    ours.unwrapped.task = theirs._task = Backwards(0)
    assert_steps_alike(ours, theirs)

    env = make("dmc_fish_swim", action_repeat=3)
    env.reset()
    step = env.unwrapped.step
    env.unwrapped.step = lambda action: (step(action)[0], 2.0, False, False, {})
    assert env.step(np.zeros(5))[1] == 6.0


@pytest.mark.parametrize("name", ["dmc_walker_walk", "kitchen_kettle"])
def test_a_reloaded_model_is_refused(make, name):
    env = make(name)
    env.reset()
    env.physics.reload_from_xml_string(*walker.get_model_and_assets())
    with pytest.raises(RuntimeError, match="reloaded"):
        env.step(env.action_space.sample())


def test_a_wrapped_envs_reloaded_model_is_stepped_and_shown():
    env = envwrap.wrap(suite.load("walker", "walk", {"random": 0}), api="dm_env", render_size=24)
    env.reset(), env.render()
    env.physics.reload_from_xml_string(*walker.get_model_and_assets())
    env.physics.model.mat_rgba[:] = (1, 0, 0, 1)
    env.task.get_reward = lambda physics: physics.time()
    assert env.step(np.zeros(6)).reward == pytest.approx(0.025)
    assert env.render()[-1, :, 1].max() < env.render()[-1, :, 0].min()


def test_the_dm_env_api_offers_the_task(make):
    env = make("dmc_walker_walk", api="dm_env")
    env.reset()
    env.task.get_reward = lambda physics: -7.0
    assert env.step(np.zeros(6)).reward == -7.0


@pytest.mark.parametrize(
    "name",
    ["dmc_walker_walk", "dmc_cartpole_swingup", "kitchen_kettle", "dmc_manipulation_lift_brick_features"],
)
def test_a_snapshot_right_after_an_edit(make, name):
    env, twin = make(name, seed=0, dtype="float64"), make(name, dtype="float64")
    env.reset()
    model, data, actions = env.physics.model, env.physics.data, random_actions(env.action_space, 2)
    for values in (model.body_mass, model.geom_friction, model.opt.gravity, model.dof_damping, data.qpos):
        values *= 1.01
        envwrap.restore(twin, envwrap.snapshot(env))
        assert_same(play(twin, actions), play(env, actions))


def test_a_method_bound_to_the_task_follows_a_snapshot(make):
    env, twin = make("dmc_walker_run", seed=0), make("dmc_walker_run")
    draw_a_speed_at_reset(env.unwrapped.task, env.physics)
    env.reset()
    envwrap.restore(twin, envwrap.snapshot(env))
    before = env.unwrapped.task._move_speed
    assert_same(twin.reset(), env.reset())
    assert twin.unwrapped.task._move_speed == env.unwrapped.task._move_speed != before


def end_at_the_fourth_step(self, physics):
    return 0.0 if physics.time() > 0.15 else None


@pytest.mark.parametrize(("limit", "truncated"), [(4, True), (5, False), (6, False)])
def test_an_added_termination_cuts_a_repeat_short(make, limit, truncated):
    env = make("dmc_fish_swim", action_repeat=3, time_limit=limit)
    env.reset()
    env.unwrapped.task.get_termination = lambda physics: end_at_the_fourth_step(None, physics)
    assert [env.step(np.zeros(5))[2:4] for _ in range(2)] == [(False, False), (True, truncated)]
    assert env.physics.time() == pytest.approx(0.16)


def test_a_constant_of_a_class_is_patched(make, monkeypatch):
    env = make("dmc_lqr_lqr_2_1", seed=0)
    env.reset()
    assert not env.step([0.0])[2]
    monkeypatch.setattr(lqr.LQRLevel, "_TERMINAL_TOL", 100.0)
    assert env.step([0.0])[2]


def start_with_a_speed(self, physics):
    self._move_speed = self.random.uniform(0.1, 2)


@pytest.mark.parametrize(
    ("name", "owner", "member", "value"),
    [
        ("dmc_fish_swim", fish.Swim, "get_termination", end_at_the_fourth_step),
        ("dmc_walker_run", walker.PlanarWalker, "initialize_episode", start_with_a_speed),
    ],
)
def test_a_patched_class_reaches_a_vector_env(make, monkeypatch, name, owner, member, value):
    monkeypatch.setattr(owner, member, value)
    options = {"action_repeat": 3, "time_limit": 5}
    assert_like_singles(make(name, 2, seed=3, **options), name, 7, **options)


def test_an_edited_snapshot_runs_beside_the_envs_on_threads(make):
    options = {"obs_type": "both", "img_size": 16, "action_repeat": 2, "time_limit": 5}
    envs = make("dmc_walker_run", 3, seed=0, autoreset_mode="same_step", **options)
    singles = [make("dmc_walker_run", seed=seed, **options) for seed in range(3)]
    first = envs.reset()
    for env in singles:
        env.reset()
    clean, actions = envwrap.snapshot(envs), random_actions(envs.action_space, 7)
    singles[1].unwrapped.task._move_speed = 0.1
    envwrap.restore(envs, [envwrap.snapshot(env) for env in singles])
    for batch in actions:
        observations, earned, *_ = envs.step(batch)
        for env_id, env in enumerate(singles):
            observation, reward, _, truncated, _ = env.step(batch[env_id])
            expected = env.reset()[0] if truncated else observation
            assert_same(
                ({key: rows[env_id] for key, rows in observations.items()}, earned[env_id]),
                (expected, reward),
            )
    assert [task._move_speed for task in envs.get_attr("task")] == [8, 0.1, 8]

    assert_same(envwrap.restore(envs, clean), first[0])
    assert envs.get_attr("_detached")[0] == {}
    twins = make("dmc_walker_run", 3, seed=0, autoreset_mode="same_step", **options)
    twins.reset()
    for batch in actions:
        assert_same_results(envs.step(batch), twins.step(batch))


def test_attributes_and_methods_of_a_vector_env_on_threads(make):
    envs, single = make("dmc_fish_swim", 2, seed=0), make("dmc_fish_swim", seed=1)
    envs.reset(), single.reset()
    assert envs.get_attr("substeps") == (10, 10)
    assert envs.get_attr("task")[1].random.rand() == envs.get_attr("task")[1].random.rand()  # copies
    actions = random_actions(envs.action_space, 3)

    def assert_alike():
        ours = [envs.step(batch)[:2] for batch in actions]
        expected = [step[:2] for step in play(single, [batch[1] for batch in actions])]
        assert_same([(observations[1], earned[1]) for observations, earned in ours], expected)

    envs.call("advance", 7), single.unwrapped.advance(7)
    assert_alike()
    envs.call("reseed", 5), single.unwrapped.reseed(5)
    assert_same(envs.reset()[0][1], single.reset()[0])
    envs.set_attr("substeps", 4), single.set_wrapper_attr("substeps", 4)
    assert_alike()
    task = fish.Swim(random=9)
    task.get_reward = lambda physics: physics.time()
    envs.set_attr("task", task), single.set_wrapper_attr("task", task)
    assert_same(envs.reset()[0][1], single.reset()[0])
    assert_alike()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sampled([name for name in envwrap.names() if name.startswith(COMPILED_EXTRAS)])
)
def test_an_extra_task_runs_its_kernels_until_it_is_edited(make, name):
    env, edited = (make(name, seed=0, **EXACT) for _ in range(2))
    env.reset(), edited.reset()
    edited.unwrapped.task.after_step = lambda physics: None
    actions = random_actions(env.action_space, 3)
    assert_same(play(edited, actions), play(env, actions), 1e-9)
    assert env.unwrapped.uses_kernels() and not edited.unwrapped.uses_kernels()
