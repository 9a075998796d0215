"""The Ravens arm: its kinematics, its reach, and what its motions do to objects."""

import math

import numpy as np
import pytest

import envwrap
from envwrap.backends.ravens import kinematics, world
from envwrap.backends.ravens.client import pybullet
from envwrap.core.poses import Pose, X, Y, axis_rotation, pose_at, pose_from_vector
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.ravens_actions import IDLE, UPRIGHT

# The tool's tip, in the flange's frame.
TIP = Pose(np.array([0, 0, 0.12]), axis_rotation(-math.pi / 2) @ axis_rotation(math.pi, X))


def tip_in_pybullet(simulator):
    arm = simulator.episode.world.arm
    state = pybullet.getLinkState(arm, 5, computeForwardKinematics=True, physicsClientId=simulator.client_id)
    return pose_from_vector(state[0] + state[1]).compose(kinematics.FLANGE).compose(TIP)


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
        pose = Pose(place, axis_rotation(roll, X) @ axis_rotation(pitch, Y) @ axis_rotation(yaw))
        ours = kinematics.ApproachIK(pose).angles()
        put(ours)
        assert_same(tip_in_pybullet(simulator).matrix(), pose.matrix(), 1e-6)

        # Started at home, as upstream's is, PyBullet's solver bends the arm the same way.
        put([*kinematics.HOME[:5], ours[5]])
        hand = pose.compose(kinematics.FLANGE.compose(TIP).inverse())
        theirs = client.calculateInverseKinematics(
            arm, 5, hand.position, hand.xyzw, maxNumIterations=2000, residualThreshold=1e-7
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
    for index, pose in enumerate(
        [pose_at(0.5, 0, 0.02), pose_at(0.515, 0, 0.06), pose_at(0.515, 0, 0.1)], start=1
    ):
        table.move_object(index, pose)
    table.settle()
    assert table.pose_vectors()[3, 2] == pytest.approx(0.099, abs=1e-3)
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
    env.unwrapped.episode.world.has_contact = lambda: False  # so that the wrist runs into it
    _, reward, terminated, _, info = env.step(IDLE)
    assert (reward, terminated, info["failure"]) == (0, True, "a motion timed out")


def test_settling_has_a_cap(states):
    table = states("block_insertion", hz=120).unwrapped.episode.world
    table.move_object(0, pose_at(100, 0, 0))  # beyond the floor, where it falls for ever
    start = table.ticks
    table.settle()
    assert table.ticks - start == 4 * 120


def test_the_frame_callback_sees_the_motion(states):
    env, frames = states("block_insertion", render_size=(48, 64)), []
    env.reset(seed=0)
    start = env.unwrapped.episode.world.ticks
    env.unwrapped.frame_callback = lambda: frames.append(env.render())
    env.step(envwrap.expert(env)())
    seconds = (env.unwrapped.episode.world.ticks - start) / 480
    assert abs(len(frames) - seconds * env.metadata["render_fps"]) <= 1 and world.FRAME_RATE * seconds > 20
    assert len({frame.tobytes() for frame in frames}) > 0.9 * len(frames)
