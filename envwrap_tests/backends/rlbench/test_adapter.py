"""The RLBench adapter, on the stand-in in `standin/`. The last test runs on the real simulator."""

import copy
import random
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import envwrap
from envwrap import registry
from envwrap.backends.rlbench import session
from envwrap.backends.rlbench.actions import ACTION_MODES
from envwrap_tests.support import conformance, rlbench_fixtures
from envwrap_tests.support.helpers import assert_same, play, run_python
from envwrap_tests.support.rlbench_fixtures import INSTALLED, NAME, both_versions, simulation
from envwrap_tests.support.vector_checks import assert_like_singles

standin, make = rlbench_fixtures.standin, rlbench_fixtures.make

DOWN = [0, 1, 0, 0]


@pytest.fixture
def many_at_once(standin, monkeypatch):
    """Unlike CoppeliaSim, the stand-in can, and the conformance checks compare envs side by side."""
    monkeypatch.setattr(session, "_claim", session._running.append)


def test_every_tabletop_task_has_an_rlbench_name():
    assert len(envwrap.names("rlbench_")) == 106
    assert {name.replace("tabletop", "rlbench") for name in envwrap.names("tabletop_")} < set(envwrap.names())


@both_versions
def test_gymnasiums_checker(many_at_once):
    conformance.assert_passes_gymnasiums_checker(NAME)


def test_gymnasiums_checker_with_one_simulator(make):
    env = gymnasium.make(f"envwrap.gym:{NAME}-v0", img_size=8)
    check_env(env, skip_render_check=True, skip_close_check=True)  # those make a second env
    env.close()
    assert not simulation().running


@both_versions
def test_dm_envs_mixin(make):
    # The mixin closes its env after each of its tests, and goes on using it.
    env = make(NAME, api="dm_env", obs_type="dict", **conformance.SHORT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(env.env.unwrapped, "close", lambda: None)
        conformance.assert_passes_dm_envs_mixin(env)


def test_conformance_holds_up_to_the_refused_snapshot(make, many_at_once):
    with pytest.raises(NotImplementedError, match="physics engine's state"):
        conformance.assert_seeds_snapshots_and_ownership(make, NAME)


def test_each_env_of_a_vector_has_a_process(make, many_at_once):
    options = {"obs_type": "both", "img_size": 16, **conformance.SHORT}
    envs = make(NAME, 3, seed=3, **options)
    assert len({process.child.pid for process in envs._runner._processes}) == 3
    assert_like_singles(envs, NAME, 7, **options)
    for workers in (0, 2):
        with pytest.raises(ValueError, match="3 envs need 3 workers"):
            make(NAME, 3, workers=workers)


def test_both_families_have_the_same_spaces_and_infos(make):
    options = {"point_cloud": True, "img_size": (6, 8), "low_dim": "gripper_open,gripper_pose,gripper_matrix"}
    for mode in ACTION_MODES:
        ours, theirs = (make(name, action_mode=mode, **options) for name in ("tabletop_reach_target", NAME))
        assert ours.observation_space == theirs.observation_space and ours.action_space == theirs.action_space
        assert ours.action_space.is_bounded() and envwrap.recipe(theirs)["time_limit"] < 5000
        assert [*ours.reset()[1], "scene_seed"] == list(theirs.reset()[1])
        action = ours.action_space.sample()
        assert list(ours.step(action)[4]) == list(theirs.step(action)[4])
        theirs.close()


def test_images_point_clouds_and_mesh_points(make):
    env = make(
        NAME, cameras=["front", 2], img_size=(6, 8), point_cloud=True, mesh_points=True, shading="opengl"
    )
    env.reset(seed=0)
    observation, *_, info = env.step(np.zeros(8))
    assert env.observation_space.contains(observation)
    assert observation["front_rgb"][5, 7].tolist() == [1, 4, 5] and observation["overhead_rgb"][0, 0, 1] == 2
    assert (observation["front_mask"] == 70_000).all() and env.unwrapped.handles["target"] == 70_000
    assert_same(observation["front_point_cloud"][3, 4], np.array([4, 0, 0.01 + 4.49 / 256]), 1e-6)
    assert info["front_camera_intrinsics"][:2, 2].tolist() == [4, 3] and "wrist_camera_near" not in info
    target = observation["task_low_dim_state"]
    assert_same(
        observation["mesh_points"]["target"], np.add(target, [[0, 1, 0], [-1, 0, 0], [0, 0, 1]]), 1e-6
    )
    shapes = ["Panda_link0_visual", "Panda_leftfinger_visible", "diningTable_visible", "target"]
    assert list(observation["mesh_points"]) == list(env.unwrapped.handles) == shapes
    assert simulation().sensors["cam_front"].name == "OPENGL"


def test_every_level_of_a_mask_is_read_exactly(make, monkeypatch):
    env, levels = make(NAME, cameras="front", img_size=16), np.arange(256).reshape(16, 16)
    colors = np.stack([levels, 255 - levels, levels], -1).astype(np.float32) / np.float32(255)
    monkeypatch.setattr(sys.modules["pyrep"].VisionSensor, "capture_rgb", lambda _: colors.copy())
    assert_same(env.reset()[0]["front_mask"], levels + 256 * (255 - levels) + 65536 * levels)


def test_render_leaves_the_observed_camera_at_its_size(make):
    env = make(NAME, cameras="overhead", img_size=8, render_size=(10, 12))
    env.reset()
    assert env.render().shape == (10, 12, 3) and env.render()[9, 0].tolist() == [0, 2, 9]
    assert env.step(np.zeros(8))[0]["overhead_rgb"].shape == (8, 8, 3)


@pytest.mark.parametrize(
    ("options", "rendered"),
    [
        ({"obs_type": "states"}, []),
        ({"rgb": False, "depth": False, "mask": False}, []),
        ({"obs_type": "pixels"}, ["cam_front"]),
        ({"cameras": "wrist", "rgb": False, "depth": False}, ["cam_wrist_mask"]),
        (
            {"cameras": "wrist", "rgb": False, "depth": False, "mask": False, "point_cloud": True},
            ["cam_wrist"],
        ),
    ],
)
def test_only_what_is_asked_for_is_rendered_once_an_agent_step(make, options, rendered):
    env = make(NAME, action_repeat=4, img_size=8, **options)
    env.reset()
    play(env, [np.zeros(8)] * 10)
    assert simulation().drawn == rendered * 11


def test_seeding_leaves_the_users_generator_alone(make):
    np.random.seed(5)
    expected = np.random.normal(size=4)
    np.random.seed(5)
    first = np.random.normal()  # this leaves a second value waiting
    pythons = random.getstate()
    env = make(NAME, obs_type="states")
    start = env.reset(seed=1)
    env.step(np.zeros(8))
    assert_same([first, *np.random.normal(size=3)], expected)
    assert random.getstate() == pythons
    assert not np.array_equal(env.reset()[0], start[0])
    assert_same(env.reset(seed=1), start)


def test_the_scenes_seed_gives_the_state_that_rlbench_drew_from(make):
    state, info = make(NAME, obs_type="states", dtype="float64").reset(seed=0)
    assert_same(state[-3:-1], np.random.RandomState(info["scene_seed"]).uniform((0.4, -0.2), (0.6, 0.2)))


def test_variations_are_checked_sampled_or_fixed(make):
    assert registry.find_task(NAME).variation_count({}) == 3 and not sys.modules["pyrep"].simulations
    with pytest.raises(ValueError, match="from 0 to 2; got 3"):
        make(NAME, variation=3)
    env = make(NAME, obs_type="states")
    infos = [env.reset(seed=seed)[1] for seed in range(20)]
    assert {(info["variation_index"], info["lang_goal"]) for info in infos} == {
        (index, f"go to target {index}") for index in range(3)
    }
    env.close()
    assert make(NAME, variation=2).reset()[1]["descriptions"] == ["go to target 2", "get there"]


@both_versions
@pytest.mark.parametrize("mode", ["ee_pose_ik", "ee_pose_planning"])
def test_poses_success_failure_and_the_frame_callback(make, mode):
    env, moments = make(NAME, obs_type="states", action_mode=mode), []
    env.unwrapped.frame_callback = lambda: moments.append(env.render()[0, 0, 0])
    start, _ = env.reset(seed=0)
    for action in ([0.8, 0, 1, *DOWN, 0], [0.3, 0, 1, 0, 0, 0, 0, 0]):
        state, *flags, info = env.step(action)
        assert info["unreachable"] and flags == [0, False, False] and np.array_equal(state, start)
    _, *flags, info = env.step([*start[-3:], 0, 0.3, 0, 0, 1])  # a quaternion need not be of unit length
    assert flags == [1, True, False] and info["success"] is True and not info["unreachable"]
    assert moments == [1, 2, 3, 4]
    env.reset()
    _, *flags, info = env.step([0.3, 0, 0.75, *DOWN, 1])
    assert flags == [0, True, False] and info["success"] is False


@both_versions
def test_a_delta_moves_and_turns_the_tip_along_the_worlds_axes(make):
    env, moments = make(NAME, obs_type="states", action_mode="ee_pose_delta"), []
    env.unwrapped.frame_callback = lambda: moments.append(simulation().time)
    env.reset(seed=0)
    state, *_, info = env.step([0.1, -0.05, 0.02, 0, 0, 0.4, 0])
    assert_same(simulation().goal, np.array([0.1, -0.05, 1.02, -np.sin(0.2), np.cos(0.2), 0, 0]), 1e-6)
    assert state[0] == 0 and info["keyframe"] and moments == [1, 2, 3, 4]
    refused = [env.step([0.1, 0, 0, 0, 0, 0, 0])[4]["unreachable"] for _ in range(7)]
    assert refused == [False] * 6 + [True]  # its reach ends at 0.75


@both_versions
def test_joint_modes(make):
    for mode, expected in [("joint_velocity", 0.024), ("joint_position", 0.499)]:
        env = make(NAME, action_mode=mode, cameras="front", img_size=4)
        env.reset()
        observation = env.step([0.5, 0, 1, -1, 0, 1, 0, 0])[0]
        assert (
            observation["joint_positions"][0] == pytest.approx(expected) and observation["gripper_open"] == 0
        )
        env.close()


@both_versions
@pytest.mark.parametrize(
    ("checking", "ninth", "ignored"),
    [(False, [], True), (True, [], False), ("action", [1], True), ("action", [0], False)],
)
def test_collision_checking(make, checking, ninth, ignored):
    env = make(NAME, obs_type="states", action_mode="ee_pose_planning", collision_checking=checking)
    env.reset()
    env.step([0.2, 0, 1, *DOWN, 1, *ninth])
    assert simulation().ignored_collisions is ignored


def test_a_users_own_task(make, standin):
    class Mine(standin.Task):
        def init_episode(self, index):
            self.size = getattr(self, "size", 0) + index
            return ["mine"]

        def get_low_dim_state(self):
            return np.zeros(self.size)

    env = make("rlbench_custom", task_class=Mine, obs_type="states")
    assert env.reset(options={"variation": 0})[1]["lang_goal"] == "mine"
    with pytest.raises(RuntimeError, match=r"task_low_dim_state changed its shape from \(0,\) to \(1,\)"):
        env.reset(options={"variation": 1})
    env.close()
    named = make("rlbench_custom", task_class="rlbench:Task", obs_type="states")
    assert envwrap.recipe(named)["task_class"] == "rlbench:Task"
    for given in (None, int, "rlbench:Nothing"):
        with pytest.raises(ValueError, match="task_class"):
            make("rlbench_custom", task_class=given)


def test_what_coppeliasim_cannot_do(make):
    with pytest.raises(ValueError, match="CoppeliaSim renders by itself"):
        make(NAME, renderer="fast")
    env = make(NAME, obs_type="states")
    env.reset()
    for attempt in (envwrap.snapshot, copy.deepcopy):
        with pytest.raises(NotImplementedError, match="physics engine's state"):
            attempt(env)


@pytest.mark.skipif(not INSTALLED, reason="needs RLBench, CoppeliaSim and a display")
def test_on_coppeliasim():
    run_python("""
        import numpy as np, envwrap

        options = {"action_mode": "joint_position", "point_cloud": True, "mesh_points": True, "variation": 4}
        env = envwrap.make("rlbench_reach_target", **options)
        start, info = env.reset(seed=0)
        assert env.observation_space.contains(start) and "blue" in info["lang_goal"]
        table = start["front_mask"] == env.unwrapped.handles["diningTable_visible"]
        assert abs(np.median(start["front_point_cloud"][table, 2]) - 0.752) < 0.01
        assert len(start["mesh_points"]["Panda_leftfinger_visible"]) > 10
        assert env.render().shape == (256, 256, 3) and env.render().std() > 5
        moved = env.step(np.append(start["joint_positions"] + 0.03, 1))[0]
        assert (moved["joint_positions"] - start["joint_positions"]).min() > 0.005

        env.unwrapped.play_demonstrations()
        observation, info = env.reset(seed=0)
        assert np.allclose(observation["task_low_dim_state"], start["task_low_dim_state"], atol=1e-4)
        policy, ended = envwrap.expert(env), False
        while not ended:
            action = policy()
            observation, reward, ended, _, info = env.step(action)
            assert abs(observation["joint_positions"] - action[:7]).max() < 0.1
        assert reward == 1 and info["success"]
        env.close()
    """)
