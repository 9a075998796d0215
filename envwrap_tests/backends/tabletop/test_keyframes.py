"""Keyframes in the tabletop's demonstrations, and collections from before the expert rested."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import envwrap
from benchmarks.keyframes import demonstrate, peract_keyframes, visit
from envwrap_tests.support.helpers import assert_same, play
from envwrap_tests.support.rlbench_fixtures import peract_labels

BLIND = {"rgb": False, "depth": False, "mask": False}
RELEASED = Path(__file__).parent / "collected_by_0_1"  # written by that release, so never write it again
COLLECTED = {"variations": "random", "obs_type": "states", "workers": 0}
CUP = "tabletop_pick_up_cup"


def found_and_marked(env, seed):
    """An expert's observations, the frames that PerAct's rule finds, and those that the info marks."""
    seen, infos = demonstrate(env, seed, 0)
    found = peract_keyframes(seen["joint_velocities"], seen["gripper_open"][:, 0])
    return seen, found, [frame for frame, info in enumerate(infos) if info["keyframe"]]


@pytest.mark.parametrize("name", envwrap.names("tabletop_"))
def test_visiting_the_keyframes_solves_the_task(make, name):
    seen, found, marked = found_and_marked(make(name, **BLIND), seed=1)
    visitor = make(name, action_mode="ee_pose_planning", **BLIND)
    assert visit(visitor, 1, 0, seen, found)
    assert visit(visitor, 1, 0, seen, [*marked, -1])


@pytest.mark.parametrize("options", [{}, {"action_mode": "joint_position"}, {"action_repeat": 3}], ids=str)
def test_the_keyframes_are_the_waypoints(make, options):
    env = make("tabletop_put_rubbish_in_bin", **options, **BLIND)
    seen, found, marked = found_and_marked(env, seed=0)
    assert marked == found
    paper = seen["task_low_dim_state"][0, :3]
    over_bin = np.add(env.unwrapped.world.position("bin"), (0, 0, 0.17))
    waypoints = [np.add(paper, (0, 0, 0.1)), paper, [*paper[:2], over_bin[2]], over_bin]
    assert_same(seen["gripper_pose"][found, :3], np.array(waypoints), 5e-3)
    assert seen["gripper_open"][found, 0].tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize("repeat", [1, 3])
def test_a_keyframe_is_one_step_at_which_the_arm_stops_or_the_gripper_changes(make, repeat):
    env = make("tabletop_reach_target", obs_type="states", action_repeat=repeat, time_limit=7 * repeat)
    assert env.reset(seed=0)[1]["keyframe"] is False
    speeds_and_grippers = [(0, 1), (0.5, 1), (0, 1), (0, 1), (0.5, 1), (0.5, 0), (0.5, 0)]
    results = [env.step([speed, *[0] * 6, gripper]) for speed, gripper in speeds_and_grippers]
    assert [result[4]["keyframe"] for result in results] == [False, False, True, False, False, True, False]
    assert [result[3] for result in results] == [False] * 6 + [True]


def test_each_planned_motion_ends_in_a_keyframe(make):
    env = make("tabletop_reach_target", obs_type="states", action_mode="ee_pose_planning")
    env.reset(seed=0)
    results = play(env, [[x, 0, 1.3, 0, 1, 0, 0, 1] for x in (0.2, 0.3, 0.3, 0.84)])
    assert [result[4]["keyframe"] for result in results] == [True, True, False, False]


@pytest.mark.parametrize("options", [{}, {"keyframes": False}])
def test_a_released_collection_goes_on_with_the_expert_that_began_it(tmp_path, options):
    folder = shutil.copytree(RELEASED, tmp_path / "collected")
    (folder / "episode0000001.h5").unlink()
    envwrap.collect(CUP, folder, 3, **COLLECTED, **options)
    episodes, released = envwrap.load(folder), envwrap.load(RELEASED)[1]
    assert_same(episodes[1].actions[:], released.actions[:], 1e-3)
    assert [set(episode.infos) for episode in episodes] == [set(released.infos)] * 3
    assert (folder / "collect.json").read_bytes() == (RELEASED / "collect.json").read_bytes()


def test_two_experts_never_share_a_collection(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "collected")
    with pytest.raises(ValueError, match=r"An earlier envwrap began.*cannot go on with keyframes=True"):
        envwrap.collect(CUP, folder, 3, keyframes=True, **COLLECTED)
    envwrap.collect(CUP, folder, 1, overwrite=True, **COLLECTED)
    envwrap.collect(CUP, folder, 2, **COLLECTED)
    assert [episode.infos["keyframe"].sum() for episode in envwrap.load(folder)] == [2, 2]
    assert json.loads((folder / "collect.json").read_text())["keyframes"] is True
    with pytest.raises(ValueError, match="keyframes was true, and is now false"):
        envwrap.collect(CUP, folder, 3, keyframes=False, **COLLECTED)


@pytest.mark.parametrize(
    ("options", "ninths", "labels"),
    [
        ({}, [[], []], [0, 1, 1]),
        ({"collision_checking": True}, [[], []], [0, 0, 0]),
        ({"collision_checking": "action"}, [[0.3], [0.7]], [0, 0, 1]),
        ({"collision_checking": "action", "normalize_actions": True}, [[0.3], [-0.3]], [0, 1, 0]),
    ],
)
def test_peract_is_told_whether_the_arm_ignored_collisions(make, tmp_path, options, ninths, labels):
    env = make(CUP, action_mode="ee_pose_planning", record=tmp_path / "in", time_limit=2, **options, **BLIND)
    env.reset(seed=0)
    play(env, [[0.2, 0, 1, 0, 1, 0, 0, 1, *ninth] for ninth in ninths])
    env.close()
    envwrap.convert(tmp_path / "in", tmp_path / "out", "peract")
    assert peract_labels(tmp_path / "out") == [labels]
