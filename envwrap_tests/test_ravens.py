"""Ravens episodes: oracles, the arm, endings, seeds and snapshots."""

import gc
import hashlib
import math
import os
import pickle
import random
import shutil
import subprocess

import numpy as np
import psutil
import pytest

import envwrap
from envwrap import registry
from envwrap.backends.ravens import kinematics, world
from envwrap.backends.ravens.client import pybullet
from envwrap.backends.ravens.poses import Pose, X, Y, at, from_vector, turn
from envwrap.core.errors import ActionError, ResetNeeded
from envwrap.data.formats.native.encoding import pack_state, unpack_state
from envwrap_tests.helpers import assert_same, environment, python_command, run_python

UPRIGHT = (0, 0, 0, 1)
IDLE = {"pose0": (0.25, 0.0, 0, *UPRIGHT), "pose1": (0.25, 0.0, 0, *UPRIGHT)}
TASK_TYPES = [
    name.removeprefix("ravens_")
    for name in envwrap.names("ravens_")
    if "seen_colors" not in name and "_seen_google" not in name and name != "ravens_towers_of_hanoi"
]


@pytest.fixture
def states(make):
    return lambda name, **options: make(f"ravens_{name}", obs_type="states", **options)


def demonstrate(env, seed):
    """The reset's result, and then each step's."""
    policy, results = envwrap.expert(env), [env.reset(seed=seed)]
    while len(results) == 1 or not any(results[-1][2:4]):
        results.append(env.step(policy(results[-1][0], results[-1][-1])))
    return results


def test_names_come_with_either_separator_and_without_the_simulator():
    assert len(envwrap.names("ravens_")) == 39
    assert registry.find_task("ravens_put-block-in-bowl-full").name == "ravens_put_block_in_bowl_full"
    code = """
        import sys, envwrap
        sys.modules["pybullet"] = None
        try:
            envwrap.make(envwrap.names("ravens_")[0])
        except ImportError as error:
            print(error)
    """
    assert 'pip install "pybullet' in run_python(code).stdout


def test_each_modes_seeds_are_cliports():
    task = registry.find_task("ravens_block_insertion")
    train, val, test = (task.episode_seeds({"mode": mode}) for mode in ("train", "val", "test"))
    assert [list(seeds[:2]) for seeds in (train, val, test)] == [[0, 2], [1, 3], [10001, 10003]]
    assert val[-1] < test[0] and task.episode_seeds({}) == train


@pytest.mark.parametrize("name", TASK_TYPES)
def test_the_oracle_solves(states, name):
    env = states(name, mode="test")
    first, *steps = demonstrate(env, seed=2)
    assert [step[4]["success"] for step in steps] == [False] * (len(steps) - 1) + [True]
    assert steps[-1][2] and steps[-1][4]["lang_goal"] == "the task is done" != first[1]["lang_goal"]
    assert (
        sum(step[1] for step in steps) == pytest.approx(steps[-1][4]["score"]) == pytest.approx(1, abs=0.01)
    )
    with pytest.raises(ResetNeeded):
        env.step(IDLE)


def tip_in_pybullet(simulator):
    arm = simulator.episode.world.arm
    state = pybullet.getLinkState(arm, 5, computeForwardKinematics=True, physicsClientId=simulator.client_id)
    return from_vector(state[0] + state[1]).then(kinematics.FLANGE).then(kinematics.TIP)


def test_the_home_pose_is_the_one_measured_on_upstream(states):
    tip = tip_in_pybullet(states("block_insertion").unwrapped)
    np.testing.assert_allclose(tip.vector(), [0.4869, 0.1091, 0.3119, *UPRIGHT], atol=1e-4)


def test_closed_form_kinematics_against_pybullets(states):
    simulator, generator = states("block_insertion").unwrapped, np.random.default_rng(0)
    client, arm = simulator.episode.world.client, simulator.episode.world.arm

    def put(angles):
        for joint, angle in enumerate(angles):
            client.resetJointState(arm, joint, angle)

    for _ in range(30):
        roll, pitch, yaw = generator.uniform(-1, 1, 3) * (0.4, 0.4, 3)
        place = generator.uniform((0.35, -0.3, 0), (0.6, 0.3, 0.2))
        pose = Pose(place, turn(roll, X) @ turn(pitch, Y) @ turn(yaw))
        ours = kinematics.Approach(pose).angles()
        put(ours)
        assert_same(list(tip_in_pybullet(simulator)), list(pose), 1e-6)

        # Started at home, as upstream's is, PyBullet's solver bends the arm the same way.
        put([*kinematics.HOME[:5], ours[5]])
        hand = pose.then(kinematics.FLANGE.then(kinematics.TIP).inverse())
        theirs = client.calculateInverseKinematics(
            arm, 5, hand.position, hand.quaternion, maxNumIterations=2000, residualThreshold=1e-7
        )
        np.testing.assert_allclose(np.remainder(np.subtract(theirs, ours) + 1, math.tau), 1, atol=5e-3)


@pytest.mark.parametrize("corner", [(0.25, -0.5), (0.75, -0.5), (0.75, 0.5)])
def test_a_block_is_carried_to_a_corner_and_back(states, corner):
    env = states("block_insertion_easy")
    env.reset(seed=0)
    middle, far = (0.5, 0, 0.04, *UPRIGHT), (*corner, 0.04, *UPRIGHT)
    for start, end in ((middle, far), (far, middle)):
        state, *_, info = env.step({"pose0": start, "pose1": end})
        assert math.dist(state[:2], end[:2]) < 0.005 and not info["failure"]


def test_a_fixed_object_is_not_picked_up(states):
    env = states("assembling_kits")
    before, _ = env.reset(seed=0)
    after, reward, terminated, *_ = env.step({**IDLE, "pose0": (*before[:3], *UPRIGHT)})
    assert np.array_equal(before, after) and reward == 0 and not terminated


def test_what_stood_on_an_object_falls_when_that_is_taken(states):
    env = states("stack_block_pyramid")
    env.reset(seed=0)
    table = env.unwrapped.episode.world
    for index, pose in enumerate([at(0.5, 0, 0.02), at(0.515, 0, 0.06), at(0.515, 0, 0.1)], start=1):
        table.put(index, pose)
    table.settle()
    assert table.vectors()[3, 2] == pytest.approx(0.099, abs=1e-3)
    state, *_ = env.step({"pose0": (0.485, 0, 0.04, *UPRIGHT), "pose1": (0.3, 0.4, 0.04, *UPRIGHT)})
    assert state.reshape(-1, 7)[2:4, 2].max() < 0.065


def test_an_object_that_is_moved_through_pybullet_is_simulated(states):
    env = states("block_insertion")
    env.reset(seed=0)
    pybullet.resetBasePositionAndOrientation(4, (0.6, 0.6, 0.2), UPRIGHT, env.unwrapped.client_id)
    assert env.step(IDLE)[4]["objects"]["4"]["position"][2] == pytest.approx(0.019, abs=1e-3)


def test_normalised_actions_span_the_workspace_and_are_clipped(states):
    env = states("block_insertion_easy", normalize_actions=True)
    env.reset(seed=0)
    state, *_ = env.step({"pose0": (0, 0, -1, *UPRIGHT), "pose1": (-0.4, 9, -1, *UPRIGHT)})
    assert math.dist(state[:2], (0.4, 0.5)) < 0.005
    assert env.step(envwrap.expert(env)())[1] == 1


@pytest.mark.parametrize("name", ["block_insertion", "sweeping_piles"])
@pytest.mark.parametrize("key", ["pose0", "pose1"])
def test_a_pose_out_of_reach_ends_the_episode(states, name, key):
    env = states(name)
    before, _ = env.reset(seed=0)
    after, reward, terminated, truncated, info = env.step({**IDLE, key: (2, 0, 0, *UPRIGHT)})
    assert (reward, terminated, truncated, info["success"]) == (0, True, False, False)
    assert info["failure"] == f"{key} is out of reach" and np.array_equal(before, after)


def test_a_pose_within_reach_is_clipped_and_may_be_a_pair(states):
    env, results = states("block_insertion_easy"), []
    for place in ((0.4, 0.5, 0, *UPRIGHT), (0.4, 0.6, -0.02, 0, 0, 0, 3), ((0.4, 0.5, 0), UPRIGHT)):
        env.reset(seed=0)
        results.append(env.step({"pose0": (0.5, 0, 0.04, *UPRIGHT), "pose1": place}))
        assert_same(results[-1], results[0])
    assert results[0][0][1] == pytest.approx(0.5, abs=0.005)


def test_a_blocked_motion_times_out(states):
    env = states("block_insertion")
    env.reset(seed=0)
    client = env.unwrapped.episode.world.client
    wall = client.createCollisionShape(pybullet.GEOM_BOX, halfExtents=(2, 2, 0.125))
    client.createMultiBody(0, wall, basePosition=(0, 0, 0.125))
    env.unwrapped.episode.world.feels_contact = lambda: False  # so that the wrist runs into it
    _, reward, terminated, _, info = env.step(IDLE)
    assert (reward, terminated, info["failure"]) == (0, True, "a motion timed out")


def test_settling_has_a_cap(states):
    table = states("block_insertion", hz=120).unwrapped.episode.world
    table.put(0, at(100, 0, 0))  # beyond the floor, where it falls for ever
    start = table.ticks
    table.settle()
    assert table.ticks - start == 4 * 120


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (None, "dict of pose0, pose1"),
        ({"pose0": IDLE["pose0"]}, "dict of pose0, pose1"),
        ({**IDLE, "pose1": (0.5, 0, 0)}, r"shape \(7,\)"),
        ({**IDLE, "pose1": ((0.5, 0, 0, 0), (0, 0, 1))}, "array of numbers"),
        ({**IDLE, "pose1": (math.nan, 0, 0, *UPRIGHT)}, "NaN"),
        ({**IDLE, "pose1": (0.5, 0, 0, 0, 0, 0, 0)}, "quaternion of pose1 is zero"),
    ],
)
def test_a_malformed_action_is_refused_and_the_episode_goes_on(states, action, message):
    env = states("block_insertion")
    env.reset(seed=0)
    with pytest.raises(ActionError, match=message):
        env.step(action)
    assert env.step(envwrap.expert(env)())[1] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "eval"}, "train, val, test"),
        ({"hz": 0}, "hz must be"),
        ({"heightmap": "yes"}, "fused"),
        ({"cameras": "wrist"}, "front, left, right, top"),
        ({"instructions": "move the {thing}"}, "block, bowl"),
        ({"instructions": "move the {block"}, "not a valid template"),
        ({"instructions": []}, "a template or a list"),
        ({"assets": "."}, "Unknown option"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        envwrap.make("ravens_put_block_in_bowl_full", **options)


def test_the_limit_follows_the_scene_unless_one_is_given(states):
    def flags(env, seed):
        env.reset(seed=seed)
        results = [env.step(IDLE)[2:4]]
        while not any(results[-1]):
            results.append(env.step(IDLE)[2:4])
        return results

    env = states("put_block_in_bowl_full")
    for seed in (0, 2):
        ends, blocks = flags(env, seed), len(env.unwrapped.episode.layout.goals[0].objects)
        assert ends == [(False, False)] * blocks + [(False, True)]
    assert len(flags(states("put_block_in_bowl_full", time_limit=5), 0)) == 5
    assert flags(states("packing_shapes"), 0) == [(False, True)]


def test_own_instructions_leave_the_scene_alone(states):
    state, info = states("put_block_in_bowl_full").reset(seed=0)
    _, _, block, _, _, _, bowl, _ = info["lang_goal"].split()
    env = states("put_block_in_bowl_full", instructions=["{block}>{bowl}", "{bowl}<{block}"], completion="ok")
    first, *steps = demonstrate(env, seed=0)
    assert np.array_equal(first[0], state) and first[1]["lang_goal"] in (f"{block}>{bowl}", f"{bowl}<{block}")
    assert steps[-1][4]["lang_goal"] == "ok"
    assert {">" in env.reset(seed=seed)[1]["lang_goal"] for seed in range(8)} == {True, False}


def digest(name, *seeds):
    """Of the last seed's reset and first step."""
    with envwrap.make(name, obs_type="states", time_limit=1, dtype="float64") as env:
        return hashlib.sha256(repr([demonstrate(env, seed) for seed in seeds][-1]).encode()).hexdigest()


@pytest.mark.slow
def test_a_seed_gives_one_episode_in_any_process_after_others_and_under_load():
    names = ["ravens_stack_block_pyramid_seq_full", "ravens_align_rope", "ravens_separating_piles_full"]
    code = """
        import sys, threading, numpy
        from envwrap_tests.test_ravens import digest
        def hog():
            while True:
                sum(range(500)), threading.Event().wait(0.0005)
        threading.Thread(target=hog, daemon=True).start()
        numpy.set_printoptions(floatmode="unique")
        print(*[digest(name, 3) for name in sys.argv[1:]])
    """
    elsewhere = run_python(code, *names, PYTHONHASHSEED=123).stdout.split()
    streams = pickle.dumps((random.getstate(), np.random.get_state()))
    with np.printoptions(floatmode="unique"):
        assert [digest(name, 4, 3) for name in names] == elsewhere
    assert pickle.dumps((random.getstate(), np.random.get_state())) == streams


def test_a_replay_needs_no_oracle_and_pictures_change_nothing(make, states):
    env = states("stack_block_pyramid_seq_full", time_limit=3, dtype="float64")
    env.reset()  # unseeded
    start, policy, actions, results = pack_state(env.unwrapped.state_dict()), envwrap.expert(env), [], []
    for _ in range(3):
        actions.append(policy())
        assert_same(policy(), actions[-1])
        results.append(env.step(actions[-1])[1:])
    options = {
        "renderer": "native",
        "segmentation": True,
        "img_size": 16,
        "time_limit": 3,
        "dtype": "float64",
    }
    other = make("ravens_stack_block_pyramid_seq_full", **options)
    other.reset(seed=0)
    other.unwrapped.load_state_dict(unpack_state(start))
    other.unwrapped.watcher = lambda: other.unwrapped.episode.world.vectors()
    assert_same([other.step(action)[1:] for action in actions], results)


def test_a_snapshot_and_a_copy_carry_on_exactly(states):
    env = states("towers_of_hanoi", dtype="float64")
    env.reset(seed=0)
    policy = envwrap.expert(env)
    state = env.step(policy())[0]
    saved, twin, action = envwrap.snapshot(env), pickle.loads(pickle.dumps(env)), policy()
    ahead = env.step(action)
    assert ahead[1] == pytest.approx(1 / 7)
    assert_same(envwrap.restore(env, saved), state)
    assert_same(policy(), action)
    assert_same([env.step(action), twin.step(action)], [ahead, ahead])


def test_a_recording_holds_the_demonstration_and_says_what_the_objects_were(make, tmp_path):
    env = make("ravens_packing_seen_google_objects_group", img_size=(24, 32), record=tmp_path)
    first, *steps = demonstrate(env, seed=0)
    env.close()
    (episode,) = envwrap.load(tmp_path)
    assert episode.meta["reset_info"]["assets"] == "generated" and episode.terminated
    assert_same(
        episode.observations["depth"][:], np.array([result[0]["depth"] for result in (first, *steps)])
    )
    assert_same(episode.rewards[:], np.array([step[1] for step in steps]), 1e-6)
    assert episode.actions["pose1"].shape == (len(steps), 7)


def test_workers_give_what_single_envs_do(make, states):
    envs = make("ravens_block_insertion", 2, obs_type="states", seed=0, workers=2)
    envs.reset()
    singles = [states("block_insertion", seed=seed) for seed in range(2)]
    actions = [(env.reset(), envwrap.expert(env)())[1] for env in singles]
    state, reward, *_, info = envs.step({key: np.array([each[key] for each in actions]) for key in IDLE})
    assert_same(state, np.array([env.step(action)[0] for env, action in zip(singles, actions, strict=True)]))
    assert reward.tolist() == [1, 1] and info["success"].all()


def test_memory_stays_flat_and_clients_are_given_back(make):
    env, process = make("ravens_packing_shapes", img_size=16), psutil.Process()
    usage = []
    for count in (20, 60):
        for seed in range(count):
            env.reset(seed=seed)
        usage.append((process.memory_info().rss, process.num_fds()))
    assert usage[1][0] - usage[0][0] < 5e6 and usage[1][1] == usage[0][1]
    dropped = envwrap.make("ravens_block_insertion", obs_type="states")
    numbers = [env.unwrapped.client_id, dropped.unwrapped.client_id]
    env.close()
    del dropped
    gc.collect()
    assert numbers[0] != numbers[1] and not any(map(pybullet.isConnected, numbers))


def test_the_watcher_sees_the_motion(states):
    env, frames = states("block_insertion", render_size=(48, 64)), []
    env.reset(seed=0)
    start = env.unwrapped.episode.world.ticks
    env.unwrapped.watcher = lambda: frames.append(env.render())
    env.step(envwrap.expert(env)())
    seconds = (env.unwrapped.episode.world.ticks - start) / 480
    assert abs(len(frames) - seconds * env.metadata["render_fps"]) <= 1 and world.FRAME_RATE * seconds > 20
    assert len({frame.tobytes() for frame in frames}) > 0.9 * len(frames)


def test_a_window_needs_a_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(RuntimeError, match="needs a display"):
        envwrap.make("ravens_block_insertion", render_mode="human")


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="there is no virtual display")
def test_the_window_opens(gl):
    code = """
        import envwrap, pybullet
        env = envwrap.make("ravens_block_insertion", obs_type="states", render_mode="human")
        method = pybullet.getConnectionInfo(env.unwrapped.client_id)["connectionMethod"]
        assert method == pybullet.GUI and len(env.reset(seed=0)[1]["objects"]) == 2
        env.close()
    """
    done = subprocess.run(
        ["xvfb-run", "-a", *python_command(code)], env=environment(), capture_output=True, timeout=200
    )
    assert done.returncode == 0, done.stderr


def test_joining_a_server(states):
    key = 20000 + os.getpid()
    with pytest.raises(ConnectionError, match="no running PyBullet server"):
        states("block_insertion", shared_memory=key)
    code = """
        import pybullet, select, sys
        pybullet.connect(pybullet.SHARED_MEMORY_SERVER, int(sys.argv[1]))
        print("ready", flush=True)
        while not select.select([sys.stdin], [], [], 0.0002)[0]:
            pybullet.getKeyboardEvents()  # it serves its clients during any call
        pybullet.disconnect()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python_command(code, key), **pipes) as server:
        assert any("ready" in line for line in server.stdout)
        env = states("block_insertion", shared_memory=key)
        joined = env.reset(seed=0)
        assert (
            pybullet.getConnectionInfo(env.unwrapped.client_id)["connectionMethod"] == pybullet.SHARED_MEMORY
        )
        env.close()
    assert_same(joined, states("block_insertion").reset(seed=0))
