"""The kitchen, against gymnasium-robotics and GenRL's rules."""

import importlib.util

import mujoco
import numpy as np
import pytest

from envwrap.backends.kitchen import model
from envwrap_tests.support.helpers import assert_same, random_actions

STILL = np.zeros(9)
# The element, GenRL's threshold, and the distance at the start.
GOALS = {
    "microwave": ("microwave", 0.25, 0.751),
    "kettle": ("kettle", 0.3, 0.406),
    "burner": ("bottom burner", 0.5, 0.880),
    "top_burner": ("top burner", 0.5, 0.920),
    "light": ("light switch", 0.5, 0.692),
    "slide": ("slide cabinet", 0.2, 0.370),
    "hinge": ("hinge cabinet", 0.3, 1.452),
}


@pytest.fixture
def upstream(monkeypatch):
    from gymnasium_robotics.envs.franka_kitchen import franka_env, kitchen_env

    # Its own way of reading the joints fails on current MuJoCo.
    monkeypatch.setattr(franka_env, "robot_get_obs", lambda _, d, __: (d.qpos[:9].copy(), d.qvel[:9].copy()))
    return kitchen_env


def place(env, upstream, goal, distance):
    """Put an element this far from its goal, and stop time."""
    element = GOALS[goal][0]
    indices, target = upstream.OBS_ELEMENT_INDICES[element], upstream.OBS_ELEMENT_GOALS[element].copy()
    if goal == "kettle":  # MuJoCo makes its quaternion a unit one
        slack = 1 - np.linalg.norm(target[3:])
        target[3:] /= 1 - slack
        distance = np.sqrt(max(distance**2 - slack**2, 0))
    env.physics.data.qpos[indices] = target
    env.physics.data.qpos[indices[0]] += distance
    env.physics.model.opt.timestep = 1e-12
    env.physics.forward()


def test_a_whole_episode_follows_gymnasium_robotics(make, upstream):
    theirs = upstream.KitchenEnv(robot_noise_ratio=0, object_noise_ratio=0)
    ours = make("kitchen_kettle", noise=0, dtype="float64")
    ours.reset(), theirs.reset()
    actions = np.repeat(random_actions(ours.action_space, 28), 10, axis=0)
    contacts = set()
    for count, action in enumerate(actions, 1):
        observation, _, terminated, truncated, _ = ours.step(action)
        theirs.step(action)
        assert_same(observation, np.concatenate([theirs.data.qpos, np.zeros(30)]), 1e-9)
        assert (terminated, truncated) == (False, count == 280)
        contacts.add(theirs.data.ncon)
    assert len(contacts) > 3


@pytest.mark.parametrize("goal", GOALS)
def test_success_fires_at_the_threshold_and_pays_once(make, upstream, goal):
    _, threshold, at_start = GOALS[goal]
    dense, sparse = (make(f"kitchen_{goal}", noise=0, reward=reward) for reward in ("dense", "sparse"))
    for _ in range(2):  # a finished goal pays again in the next episode
        for env in (dense, sparse):
            assert env.reset()[1]["success"] is False
            env.physics.model.opt.timestep = 1e-12
        assert dense.step(STILL)[1] == pytest.approx(-at_start, abs=2e-3)
        for distance, success, rewards in [
            (threshold + 1e-4, False, (-threshold - 1e-4, 0)),
            (threshold - 1e-4, True, (-threshold + 1e-4, 1)),
            (threshold - 1e-4, True, (0, 0)),
            (threshold + 0.1, True, (0, 0)),
        ]:
            for env, expected in zip((dense, sparse), rewards, strict=True):
                place(env, upstream, goal, distance)
                _, reward, terminated, _, info = env.step(STILL)
                assert (reward, terminated) == (pytest.approx(expected, abs=1e-6), False)
                assert info["success"] is success


def test_evaluation_is_sparse_and_ends_when_every_goal_is_done(make, upstream):
    env = make("kitchen_multi", goals=["slide cabinet", "microwave"], mode="eval", action_repeat=3, seed=0)
    env.reset()
    place(env, upstream, "microwave", 0)
    _, reward, terminated, _, info = env.step(STILL)
    assert (reward, terminated, info["success"], info["goals_done"].tolist()) == (1, False, False, [0, 1])
    place(env, upstream, "slide", 0)
    before = env.physics.time()
    _, reward, terminated, truncated, info = env.step(STILL)
    assert (reward, terminated, truncated, info["success"]) == (1, True, False, True)
    assert env.physics.time() - before == pytest.approx(40e-12, rel=0.01, abs=0)  # no repeat after the end


def test_noise_has_genrls_sizes_and_feeds_control_and_reward(make):
    env = make("kitchen_hinge", seed=0, dtype="float64")
    errors = np.array([env.reset()[0][:30] - env.physics.data.qpos for _ in range(200)])
    sizes = np.full(30, 0.0005)
    sizes[[*range(9), 20, 21, 22, 26, 27, 28]], sizes[11:17] = 0.01, 0.00005
    np.testing.assert_allclose([-errors.min(0), errors.max(0)], [sizes, sizes], rtol=0.1)
    seen = env.reset()[0]
    observation, reward, *_ = env.step(np.full(9, 0.5))
    assert_same(env.physics.data.ctrl[:7], seen[:7] + 0.08, 1e-12)
    assert reward == pytest.approx(-np.linalg.norm(observation[20:22] - (0, 1.45)), abs=1e-12)


def test_the_camera_is_genrls(make):

    physics = make("kitchen_light").physics
    physics.forward()
    free, scene = mujoco.MjvCamera(), mujoco.MjvScene(physics.model.ptr, 0)
    free.lookat, free.distance, free.azimuth, free.elevation = (-0.2, 0.5, 2.0), 2.2, 70, -35
    mujoco.mjv_updateCamera(physics.model.ptr, physics.data.ptr, free, scene)
    eye, ours = mujoco.mjv_averageCamera(*scene.camera), physics.data.ptr.camera("overview")
    assert_same([ours.xpos, -ours.xmat[2::3], ours.xmat[1::3]], [eye.pos, eye.forward, eye.up], 1e-6)
    assert physics.model.ptr.camera("overview").fovy == physics.model.vis.global_.fovy


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("kitchen_ketle", {}, "Nearest: kitchen_kettle"),
        ("kitchen_multi", {"goals": ["kettle", "microwav"]}, "Nearest: microwave"),
        ("kitchen_multi", {"goals": "kettle, kettle"}, "twice"),
        ("kitchen_multi", {"goals": []}, "must list"),
        ("kitchen_kettle", {"goals": ["light"]}, "Unknown option 'goals'"),
        ("kitchen_kettle", {"reward": "shaped"}, "dense, sparse"),
        ("kitchen_kettle", {"mode": "test"}, "train, eval"),
        ("kitchen_kettle", {"noise": float("nan")}, "noise must be"),
    ],
)
def test_bad_options(make, name, options, message):
    with pytest.raises(ValueError, match=message):
        make(name, **options)


def test_a_missing_extra_names_its_install_command(make, monkeypatch):
    model.shared_model.cache_clear()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install .gymnasium-robotics"):
        make("kitchen_kettle")
