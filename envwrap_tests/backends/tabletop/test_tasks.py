"""The tabletop tasks: goals, experts, actions and options. Images are in test_cameras.py."""

import copy
import importlib.util
import math
import pickle

import numpy as np
import pytest

import envwrap
from envwrap import registry
from envwrap.backends.rlbench.actions import ACTION_MODES, JOINT_HIGH, JOINT_LOW
from envwrap.backends.rlbench.options import LOW_DIM_FIELDS, STATE_FIELDS
from envwrap.backends.tabletop.arena import TABLE_Z, build_model
from envwrap.data.formats.envwrap_hdf5.encoding import pack_state, unpack_state
from envwrap_tests.support.helpers import assert_same, play, random_actions

NAMES = envwrap.names("tabletop_")
BLIND = {"rgb": False, "depth": False, "mask": False}
DOWN = [0, 1, 0, 0]
STILL = [0] * 7 + [1]


def demonstrate(env, policy, **reset):
    env.reset(**reset)
    actions, results = [], []
    while not (results and any(results[-1][2:4])):
        actions.append(policy())
        results.append(env.step(actions[-1]))
    return actions, results


@pytest.mark.parametrize("mode", ACTION_MODES)
@pytest.mark.parametrize("name", NAMES)
def test_the_expert_succeeds_and_only_then_is_paid(make, name, mode):
    env, index = make(name, obs_type="states", action_mode=mode), ACTION_MODES.index(mode)
    count = registry.find_task(name).variation_count({})
    actions, results = demonstrate(
        env, envwrap.expert(env), seed=index, options={"variation": 17 * index % count}
    )
    outcomes = [
        (reward, ended, info["success"], info["unreachable"]) for _, reward, ended, _, info in results
    ]
    assert outcomes == [(0, False, False, False)] * (len(results) - 1) + [(1, True, True, False)]
    assert all(map(env.action_space.contains, actions))


@pytest.mark.parametrize("name", NAMES)
def test_scenes_start_at_rest_and_unsolved_with_their_own_words(make, name):
    env, goals = make(name, **BLIND), set()
    count = registry.find_task(name).variation_count({})
    for variation in range(max(count, 5)):
        start, info = env.reset(seed=variation, options={"variation": variation % count})
        later, reward, *_ = env.step(STILL)
        assert_same(later["task_low_dim_state"], start["task_low_dim_state"], 1e-3)
        assert reward == 0 and info["variation_index"] == variation % count == start["task_low_dim_state"][-1]
        goals.add(info["lang_goal"])
        assert info["lang_goal"] == info["descriptions"][0] and len(set(info["descriptions"])) == 3
    assert len(goals) == count


@pytest.mark.parametrize(
    ("name", "done", "wanted"), [("open_drawer", 0, 1), ("turn_tap", 0, 1), ("stack_blocks", 0, 1)]
)
def test_another_variations_goal_does_not_count(make, name, done, wanted):
    env = make(f"tabletop_{name}", obs_type="states", action_mode="ee_pose_ik")
    actions, results = demonstrate(env, envwrap.expert(env), seed=0, options={"variation": done})
    env.reset(seed=0, options={"variation": wanted})
    others = play(env, actions)
    assert results[-1][1] == 1 and not any(result[1] for result in others)
    assert_same(others[-1][0][:-1], results[-1][0][:-1])


@pytest.mark.parametrize(
    ("name", "moved", "base", "offset", "counts"),
    [
        ("pick_and_lift", "block", "target", (0, 0, 0), False),  # it is not held
        ("pick_up_cup", "cup", "cup", (0, 0, 0.2), False),
        ("take_lid_off_saucepan", "lid", "lid", (0, 0, 0.2), False),
        ("put_rubbish_in_bin", "rubbish", "bin", (0, 0, 0.03), True),
        ("put_rubbish_in_bin", "rubbish", "bin", (0, 0, 0.2), False),
        ("put_rubbish_in_bin", "tomato0", "bin", (0, 0, 0.03), False),
        ("slide_block_to_target", "block", "target", (0.02, 0, 0.02), True),
        ("slide_block_to_target", "block", "target", (0.05, 0, 0.02), False),
        ("slide_block_to_target", "block", "target", (0, 0, 0.15), False),
    ],
)
def test_what_counts_as_success(make, name, moved, base, offset, counts):
    env = make(f"tabletop_{name}", obs_type="states", seed=0)
    env.reset()
    world = env.unwrapped.world
    world.place(moved, world.pose(base).apply(offset))
    env.physics.forward()
    assert env.step(STILL)[4]["success"] is counts


@pytest.mark.parametrize(
    ("second", "offset", "counts"),
    [("block3", (0, 0, 0.05), True), ("distractor0", (0, 0, 0.05), False), ("block3", (0.052, 0, 0), False)],
)
def test_a_tower_is_blocks_of_the_colour_on_one_another(make, second, offset, counts):
    env = make("tabletop_stack_blocks", obs_type="states", variation=0, seed=0)
    env.reset()
    world = env.unwrapped.world
    plate = world.pose("plate")
    bottom = world.place("block1", plate.apply((-0.026, 0, 0.0245)), plate.heading)
    world.place(second, bottom.apply(offset), plate.heading)
    env.physics.forward()
    assert env.step(STILL)[4]["success"] is counts


def test_the_instruction_names_the_colour_of_the_target_alone(make):
    env = make("tabletop_reach_target", cameras="front", variation=4)
    for seed in range(3):
        observation, info = env.reset(seed=seed)
        blue = (observation["front_rgb"][..., :2] == 0).all(-1) & (observation["front_rgb"][..., 2] > 150)
        assert "blue" in info["lang_goal"]
        assert set(observation["front_mask"][blue]) == {env.unwrapped.handles["target"]}


def test_a_light_that_came_on_is_off_again_after_reset(make):
    env = make("tabletop_lamp_on", cameras="front", action_mode="ee_pose_planning")

    def brightness(observation):
        return np.median(observation["front_rgb"][observation["front_mask"] == env.unwrapped.handles["bulb"]])

    _, results = demonstrate(env, envwrap.expert(env), seed=1)
    assert brightness(results[-1][0]) == 255 and brightness(env.reset(seed=1)[0]) < 100


@pytest.mark.parametrize("mode", ["joint_velocity", "joint_position", "ee_pose_delta"])
def test_the_expert_acts_through_repeat_and_scaling(make, mode):
    env = make(
        "tabletop_pick_and_lift", obs_type="states", action_mode=mode, action_repeat=4, normalize_actions=True
    )
    assert demonstrate(env, envwrap.expert(env), seed=0)[1][-1][4]["success"]


def test_the_expert_leaves_no_trace_and_has_no_memory_of_other_episodes(make):
    env = make("tabletop_put_rubbish_in_bin", obs_type="states")
    policy = envwrap.expert(env)
    actions, results = demonstrate(env, policy, seed=3)
    after = env.reset()
    env.reset(seed=3)
    assert_same([env.step(action) for action in actions], results)
    assert_same(env.reset(), after)
    assert_same(demonstrate(env, lambda: [policy(), policy()][1], seed=3)[0], actions)

    # It takes over from a restored state, with the rubbish already in hand.
    env.reset(seed=3)
    play(env, actions[:-15])
    saved = envwrap.snapshot(env)
    env.reset()
    envwrap.restore(env, saved)
    assert env.unwrapped.world.holds("rubbish") and any(env.step(policy())[2] for _ in range(40))


def test_a_recording_of_states_replays_with_any_observation_options(make):
    name, seen = "tabletop_push_button", {"cameras": ["wrist", "front"], "img_size": 24}
    options = {"point_cloud": True, "mesh_points": True, "rgb": True, "low_dim": "none", "shading": "opengl"}
    assert set(options) <= set(registry.find_task(name).observation_options)
    blind, live, replay = (
        make(name, obs_type="states"),
        make(name, **seen, **options),
        make(name, **seen, **options),
    )
    actions = random_actions(blind.action_space, 3)
    blind.reset(seed=5), live.reset(seed=5), replay.reset(seed=6)
    start = pack_state(blind.unwrapped.state_dict())
    assert start == pack_state(live.unwrapped.state_dict())
    replay.unwrapped.load_state_dict(unpack_state(start))
    assert_same(replay._current_observation(), live._current_observation())
    assert_same(play(replay, actions), play(live, actions))
    assert_same(play(blind, actions)[-1][0], replay.unwrapped._current_observation().astype("float32"))


def test_a_copy_carries_on_alike(make):
    env = make("tabletop_turn_tap", cameras="wrist", img_size=16, seed=0)
    env.reset()
    actions = random_actions(env.action_space, 2)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = play(env, actions)
    for twin in twins:
        assert_same(play(twin, actions), expected)


def test_the_state_vector_is_the_fields_in_rlbenchs_order(make):
    fields, vector = (
        make("tabletop_close_box", obs_type=kind, **BLIND).reset(seed=0)[0] for kind in ("dict", "states")
    )
    assert tuple(fields) == LOW_DIM_FIELDS
    assert_same(vector, np.concatenate([fields[name] for name in STATE_FIELDS]))
    assert_same(fields["gripper_matrix"][:3, 3], fields["gripper_pose"][:3])


def test_the_arm_starts_and_moves_as_rlbenchs(make):
    """The expected numbers are what RLBench reports for the same joint angles."""
    env = make("tabletop_reach_target", action_mode="joint_position", **BLIND, seed=0)
    start, _ = env.reset()
    assert_same(start["gripper_pose"], np.array([0.2785, -0.0082, 1.4719, 0, 0.9927, 0, 0.1209]), 2e-3)
    assert (np.sign(start["joint_forces"][[1, 3, 5]]) == [1, -1, -1]).all()
    there = play(env, [[0.0296, -0.2571, 0.0322, -1.7846, -0.0036, 1.6481, 0.847, 1]] * 15)[-1][0]
    assert_same(there["gripper_pose"], np.array([0.23, 0.0234, 1.3377, 0, 0.9955, 0, 0.0949]), 2e-3)


def test_an_arm_that_is_shaken_does_not_sink(make):
    env = make("tabletop_reach_target", **BLIND, seed=0)
    start = env.reset()[0]["joint_positions"]
    shaken = play(env, [[0, way, 0, -way, 0, 0, 0, 1] for way in (1, -1, -1, 1) * 25])[-1][0]
    assert_same(shaken["joint_positions"], start, 0.1)


def test_joint_velocities_are_followed_up_to_the_limits(make):
    env = make("tabletop_reach_target", **BLIND, seed=0)
    start = env.reset()[0]["joint_positions"]
    speeds = np.array([0.5, -0.3, 0.2, -0.4, 0.6, 0.1, 1])
    later = play(env, [[*speeds, 1]] * 20)[-1][0]
    assert_same(later["joint_positions"], start + speeds, 0.01)
    assert_same(later["joint_velocities"], speeds, 0.01)
    stopped = play(env, [[0, 0, 0, 0, 0, -1, 1, 1]] * 40)[-1][0]["joint_positions"]
    assert_same(stopped[5:], np.array([JOINT_LOW[5], JOINT_HIGH[6]]), 0.005)


@pytest.mark.parametrize("mode", ["ee_pose_ik", "ee_pose_planning"])
def test_poses_are_reached_or_reported(make, mode):
    env, moments = make("tabletop_push_button", action_mode=mode, **BLIND, seed=0), []
    env.unwrapped.frame_callback = lambda: moments.append(env.physics.data.time)
    start, _ = env.reset()
    for action in ([0.85, 0.7, 1.7, *DOWN, 0], [0.3, 0, 1, 0, 0, 0, 0, 0]):
        observation, reward, *_, info = env.step(action)
        assert info["unreachable"] and reward == 0
        assert_same(observation, start)
    began = env.physics.data.time
    observation, *_, info = env.step([0.2, 0.25, 1.0, 0.3, 0.4, 0, 0, 0])
    assert not info["unreachable"] and observation["gripper_open"] == 0
    assert_same(abs(observation["gripper_pose"]), np.array([0.2, 0.25, 1.0, 0.6, 0.8, 0, 0]), 2e-3)
    assert len(moments) > 10 and env.metadata["render_fps"] == 20
    assert np.allclose(np.diff([began, *moments, env.physics.data.time]), 0.05)


def test_a_delta_moves_and_turns_the_tip_along_the_worlds_axes(make):
    env = make("tabletop_push_button", action_mode="ee_pose_delta", **BLIND)
    start = env.reset(seed=0)[0]["gripper_matrix"]
    observation, *_, info = env.step([0.03, -0.05, -0.08, 0, 0, 0.3, 0])
    cos, sin = math.cos(0.3), math.sin(0.3)
    turned = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ start[:3, :3]
    assert_same(observation["gripper_matrix"][:3, :3], turned, 2e-3)
    assert_same(observation["gripper_pose"][:3], start[:3, 3] + (0.03, -0.05, -0.08), 1e-3)
    assert observation["gripper_open"] == 0 and not info["unreachable"]
    assert play(env, [[0.1, 0, 0.1, 0, 0, 0, 0]] * 10)[-1][4]["unreachable"]


def test_a_delta_of_zero_holds_a_load_still(make):
    env = make("tabletop_take_lid_off_saucepan", action_mode="ee_pose_delta", **BLIND)
    actions, _ = demonstrate(env, envwrap.expert(env), seed=0)
    env.reset(seed=0)
    start = play(env, [*actions[:-2], *[np.zeros(7)] * 5])[-1][0]
    later = play(env, [np.zeros(7)] * 200)[-1][0]
    assert env.unwrapped.world.holds("lid")
    assert_same(later["gripper_pose"], start["gripper_pose"], 1e-3)


def test_paths_that_ignore_collisions_repeat_exactly_after_paths_that_do_not(make):
    options = {"action_mode": "ee_pose_planning", "collision_checking": "action", "dtype": "float64"}
    env, other = (make("tabletop_pick_and_lift", obs_type="states", **options) for _ in range(2))
    careful, careless = [0.3, 0.1, 1.2, *DOWN, 1, 0], [[0.2, y, 1.0, *DOWN, 1, 1] for y in (-0.2, 0.2)]
    env.reset(seed=0)
    from_start = play(env, careless)
    env.step(careful)
    envwrap.restore(other, envwrap.snapshot(env))
    assert_same(play(other, careless), play(env, careless))
    env.reset(seed=0)
    assert_same(play(env, careless), from_start)


def test_only_planning_turns_the_hand_right_round(make):
    for mode, refused in [("ee_pose_ik", True), ("ee_pose_planning", False)]:
        env = make("tabletop_push_button", action_mode=mode, **BLIND, seed=0)
        env.reset()
        observation, *_, info = env.step([0.3, 0, 1.3, 0, 0, 0, 1, 1])
        assert info["unreachable"] is refused and (observation["gripper_matrix"][2, 2] > 0.999) != refused


def test_planning_keeps_to_the_workspace_and_goes_round_what_it_must(make):
    env = make("tabletop_open_drawer", action_mode="ee_pose_planning", collision_checking="action", **BLIND)
    world, touches = env.unwrapped.world, []
    env.unwrapped.frame_callback = lambda: touches.append(world.data.ncon)
    env.reset(seed=0)
    assert env.step([0.3, 0, TABLE_Z - 0.5, *DOWN, 1, 1])[4]["unreachable"]
    for ignore in (0, 1):
        env.reset(seed=0)
        cabinet = world.place("cabinet", (0.15, 0, TABLE_Z))
        env.physics.forward()
        assert env.step([*cabinet.apply((0.1, 0, 0.2)), *DOWN, 1, 0])[4]["unreachable"]
        env.step([0.25, -0.35, 1.0, *DOWN, 1, 0])
        touches.clear()
        observation, *_ = env.step([0.25, 0.35, 1.0, *DOWN, 1, ignore])
        arrived = np.allclose(observation["gripper_pose"][:3], (0.25, 0.35, 1.0), atol=3e-3)
        assert (arrived, any(touches)) == (not ignore, ignore)


def test_a_task_never_truncates_with_an_infinite_time_limit(make):
    env = make("tabletop_lamp_on", obs_type="states", action_mode="ee_pose_planning", time_limit=math.inf)
    env.reset(seed=0)
    assert not any(env.step(np.zeros(8))[3] for _ in range(30))  # the default limit is 25


def test_fingers_feel_what_they_hold(make):
    env = make("tabletop_pick_and_lift", action_mode="ee_pose_planning", **BLIND)
    last = demonstrate(env, envwrap.expert(env), seed=0)[1][-1][0]
    assert_same(last["gripper_joint_positions"], np.full(2, 0.025), 1e-3)
    assert (
        abs(env.reset()[0]["gripper_touch_forces"]).max()
        < 1
        < 10
        < abs(last["gripper_touch_forces"][[1, 4]]).min()
    )


def test_a_seed_gives_one_scene_whether_its_variation_is_drawn_or_given(make):
    env = make("tabletop_pick_up_cup", obs_type="states")
    starts = [env.reset(seed=seed) for seed in range(8)]
    assert len({info["variation_index"] for _, info in starts}) > 4
    fixed = make("tabletop_pick_up_cup", obs_type="states", variation=starts[2][1]["variation_index"])
    assert_same(fixed.reset(seed=2), starts[2])
    assert fixed.reset(seed=3)[1]["lang_goal"] == starts[2][1]["lang_goal"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variation": 3}, "variation of tabletop_open_drawer must be a whole number, from 0 to 2; got 3"),
        ({"variation": -1}, "from 0 to 2"),
        ({"action_mode": "torque"}, "Unknown action_mode 'torque'. Choose from: joint_velocity"),
        ({"low_dim": ["joint_position"]}, "Nearest: joint_positions"),
        ({"low_dim": 3}, "low_dim must be"),
        ({"depth": "yes"}, "depth must be True or False"),
        ({"shading": "vulkan"}, "opengl3, opengl"),
        ({"collision_checking": True}, "needs action_mode"),
        ({"collision_checking": "often"}, "must be True, False or"),
        ({"cameras": "side"}, r"Unknown camera 'side'.*wrist \(3\)"),
        ({"cameras": ["front", 4]}, "one camera twice"),
        ({**BLIND, "low_dim": "none"}, "nothing to observe"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        envwrap.make("tabletop_open_drawer", **options)


def test_what_is_missing_is_named(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(RuntimeError, match="headless=False needs an X server"):
        envwrap.make("tabletop_close_box", headless=False)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"Panda's meshes.*pip install"):
        build_model(lambda arena: None, shadows=True)
