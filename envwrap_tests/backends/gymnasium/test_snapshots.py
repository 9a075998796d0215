"""Snapshots of Gymnasium envs that declare no state."""

import logging
import pickle
import sys
import threading
import types

import gymnasium
import numpy as np
import pytest

import envwrap
from envwrap.backends.mujoco.imports import mujoco
from envwrap_tests.support import gym_envs
from envwrap_tests.support.gym_envs import toy
from envwrap_tests.support.helpers import assert_same, play, random_actions, run_python

TOYS = ["Puck", "Drawn", "Repainted", "Rebuilt", "Careless", "OnPhysics"]
ROBOTICS = ["AntMaze_UMaze-v5", "AdroitHandDoor-v1", "FetchPush-v4"]
NAMES = [
    *map(toy, TOYS),
    *(f"gym:{each}" for each in ("Ant-v5", "Humanoid-v5", "Pusher-v5", "InvertedDoublePendulum-v5")),
    *(f"gym:gymnasium_robotics:{each}" for each in ROBOTICS),
]


@pytest.fixture(autouse=True)
def joint_types_equal_integers(monkeypatch):
    """Fetch relies on this, as MuJoCo did before 3.12."""
    monkeypatch.setattr(mujoco.mjtJoint, "__eq__", lambda kind, other: int(kind) == int(other))


def assert_restores(env, other):
    """Across resets, into the same env and into one that is elsewhere, with the same images."""
    actions = random_actions(env.action_space, 14)
    env.reset(seed=0), other.reset(seed=1)
    latest = play(env, actions[:3])[-1][0]
    snapshot = pickle.dumps(envwrap.snapshot(env))
    expected = play(env, actions)
    for each in (env, other):
        assert_same(envwrap.restore(each, pickle.loads(snapshot)), latest)
        assert_same(play(each, actions), expected)


@pytest.mark.parametrize("name", NAMES)
def test_a_mujoco_env_goes_on_exactly(make, name):
    assert_restores(*(make(name, obs_type="both", img_size=32, time_limit=8) for _ in range(2)))


@pytest.mark.parametrize("name", ["gym:Acrobot-v1", "gym:Blackjack-v1", "gym:FrozenLake-v1"])
def test_any_other_env_goes_on_exactly(make, name):
    assert_restores(make(name, time_limit=8), make(name, time_limit=8))


def test_the_envs_own_wrappers_are_restored_too():
    def wrapped():
        inner = gymnasium.wrappers.NormalizeObservation(gymnasium.make("Hopper-v5", max_episode_steps=8))
        return envwrap.wrap(gymnasium.wrappers.FrameStackObservation(inner, 2))

    assert_restores(wrapped(), wrapped())


def test_a_view_of_the_data_stays_a_view(make):
    env = make(toy("Puck"), seed=0)
    env.reset()
    envwrap.restore(env, envwrap.snapshot(env))
    assert np.shares_memory(env.unwrapped.position, env.unwrapped.data.qpos)


def test_what_cannot_be_copied_is_named_and_a_lock_is_left_alone():
    env = envwrap.wrap(gym_envs.Puck(), seed=0)
    env.reset()
    env.unwrapped.lock = lock = threading.Lock()
    envwrap.restore(env, envwrap.snapshot(env))
    assert env.unwrapped.lock is lock
    env.unwrapped.moves = (step for step in range(3))
    with pytest.raises(TypeError, match="attribute moves"):
        envwrap.snapshot(env)


def test_a_handle_of_a_class_with_no_module_is_named_and_does_not_stop_a_recording(tmp_path):
    inner = gym_envs.Puck()
    members = {"__slots__": ("address",), "__reduce__": None}
    inner.world = eval("type('Handle', (), members)()", {"members": members})  # as Box2D's are
    with envwrap.wrap(inner, record=tmp_path, time_limit=1) as env:
        env.reset(seed=0), env.step([0])
        with pytest.raises(TypeError, match="attribute world"):
            envwrap.snapshot(env)
    assert envwrap.load(tmp_path)[0].start is None


def test_a_start_that_a_script_recorded_fits_the_script_as_a_module(monkeypatch):
    script = """if True:
        from envwrap_tests.support.gym_envs import Puck

        class Goal:
            place = 0.0

        class Mine(Puck):
            def draw_goal(self):
                self.target = Goal()
                self.target.place = super().draw_goal()
                return self.target.place
    """
    envs = []
    for name in ("__main__", "script"):
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        exec(script, vars(module))
        envs.append(envwrap.wrap(module.Mine()))
    goal = envs[0].reset(seed=0)[0][2]
    envwrap.restore(envs[1], envwrap.snapshot(envs[0]))
    assert type(envs[1].unwrapped.target) is module.Goal
    assert envs[1].unwrapped.target.place == pytest.approx(goal)


class Tangled(gym_envs.Puck):
    """Its reward depends on a view of an array, a list beside a logger, and a method that a reset chooses."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.table = np.zeros((3, 2), order="F")
        self.row = self.table[1, ::-1]
        self.parts = {"log": logging.getLogger(), "seen": []}
        self.score = self.row_sum if seed == 0 else lambda: -1.0
        return result

    def row_sum(self):
        return self.row @ [1, 10]

    def step(self, action):
        self.table += [1, 2]
        self.parts["seen"].append(0)
        return super().step(action)[0], self.score() + 1000 * len(self.parts["seen"]), False, False, {}


def test_views_methods_and_containers_with_a_logger_are_restored():
    env, other = envwrap.wrap(Tangled()), envwrap.wrap(Tangled())
    env.reset(seed=0), other.reset(seed=1)
    assert env.step([0])[1] == 1012
    snapshot = pickle.dumps(envwrap.snapshot(env))
    env.step([0])
    for each in (env, other):
        envwrap.restore(each, pickle.loads(snapshot))
        assert each.step([0])[1] == 2024


def test_a_dataset_in_the_env_is_not_stored_with_each_episode(tmp_path):
    inner = gym_envs.Puck()
    inner.motions = np.zeros(2**26, np.uint8)
    with envwrap.wrap(inner, record=tmp_path, time_limit=1) as env:
        env.reset(seed=0), env.step([0])
    assert envwrap.load(tmp_path)[0].start is None


def test_a_stored_start_cannot_hold_a_pickle(make):
    pickled = np.bytes_(pickle.dumps([]))  # a file's arrays may claim this type
    env = make(toy("Puck"), seed=0)
    env.reset()
    in_attributes, in_layer = envwrap.snapshot(env), envwrap.snapshot(env)
    in_attributes["attributes"] = pickled
    in_layer["layers"][-1][1]["env"] = ["pickled", pickled]
    for start in (in_attributes, in_layer):
        with pytest.raises(ValueError, match="holds a pickle"):
            envwrap.restore(env, start)


@pytest.mark.parametrize(
    "name", ["os:getcwd", "gymnasium.envs.registration:EnvSpec", "envwrap_tests.support.gym_envs:toy"]
)
def test_a_stored_start_cannot_name_a_function_or_a_foreign_class(make, name):
    env = make(toy("Puck"), seed=0)
    env.reset()
    start = envwrap.snapshot(env)
    start["layers"][-1][1]["env"] = ["object", None, name, []]
    with pytest.raises(ValueError, match="does not know"):
        envwrap.restore(env, start)


def test_a_recording_holds_the_start_of_an_unseeded_episode(make, tmp_path):
    env = make("gym:Pusher-v5", time_limit=3, record=tmp_path)
    env.reset()
    actions = random_actions(env.action_space, 3)
    expected = [env.step(action) for action in actions]
    env.close()
    (episode,) = envwrap.load(tmp_path)
    other = make(**episode.meta["recipe"])
    envwrap.restore(other, episode.start)
    assert_same([other.step(action) for action in actions], expected)


@pytest.mark.slow
@pytest.mark.usefixtures("gl")
def test_an_env_that_has_drawn_with_opengl_goes_on_exactly():
    code = """
        import gymnasium, numpy as np, envwrap

        inner = gymnasium.make("Reacher-v5", render_mode="rgb_array", height=48, width=48)
        env = envwrap.wrap(inner, obs_type="pixels", img_size=48, channels_last=True)
        assert (env.reset(seed=0)[0] == inner.render()).all()
        snapshot = envwrap.snapshot(env)
        expected = env.step([1, 1])[0]
        env.reset(seed=1)
        envwrap.restore(env, snapshot)
        assert (env.step([1, 1])[0] == expected).all()
        env.close()
    """
    run_python(code, MUJOCO_GL="egl")
