"""Merging datasets, choosing and changing episodes, and joining observations."""

import copy
import pickle

import h5py
import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap.data import Episode, Windows
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toy_datasets import TARGETS, counting, noted, record, two_counts, write_robomimic


def firsts(path):
    return [int(episode.observations["state"][0, 0]) for episode in envwrap.load(path)]


def made(observations=None, **meta):
    return Episode.from_arrays(observations or {"state": np.ones((3, 2))}, np.ones((2, 2)), meta=meta)


@pytest.fixture
def two(tmp_path):
    return two_counts(tmp_path / "a"), record(tmp_path / "b", [counting(4, 20)], {"name": "toy"})


def test_paths_datasets_and_episodes_are_merged_in_order(two, tmp_path):
    a, b = two
    envwrap.convert(b, other := tmp_path / "b.hdf5", "robomimic")
    summary = envwrap.convert([other, envwrap.load(a)[1:], envwrap.load(a)[0], str(b)], tmp_path / "out")
    assert firsts(tmp_path / "out") == [20, 10, 0, 20] and summary["steps"] == 13
    assert (
        summary["source"] == [str(other), str(a), str(b)] and summary["source_format"] == "robomimic, envwrap"
    )
    envwrap.convert((episode for episode in envwrap.load(a) if episode.truncated), tmp_path / "cut")
    assert firsts(tmp_path / "cut") == [10]
    windows = pickle.loads(pickle.dumps(Windows([a, b], 3)))
    assert [(w["episode"].item(), w["actions"][0, 0].item()) for w in windows] == [
        (0, 100),
        (2, 120),
        (2, 121),
    ]


@pytest.mark.parametrize("to", TARGETS)
@pytest.mark.parametrize("order", [1, -1])
def test_a_recording_merges_with_data_that_has_less_and_wider_floats(order, to, tmp_path):
    script = counting(3, 50)
    observations = {"state": script.observations["state"][:-1] + np.float64(0.1)}
    observations["pixels"] = script.observations["pixels"][:-1]
    foreign = Episode.from_arrays(observations, script.actions, script.rewards.astype(np.float32))
    recording = record(tmp_path / "recorded", [counting(3, terminated=True)], {"name": "toy"})
    foreign.meta["task"] = "toy"
    summary = envwrap.convert([recording, foreign][::order], tmp_path / "out", to, final_obs="repeat")
    ours, theirs = list(envwrap.load(tmp_path / "out"))[::order]
    assert (ours.actions[:, 0].tolist(), theirs.actions[:, 0].tolist()) == ([100, 101, 102], [150, 151, 152])
    assert ours.observations["state"][:3, 0].tolist() == [0, 1, 2] and not theirs.terminated
    assert theirs.observations["state"][:3, 0].tolist() == pytest.approx([50.1, 51.1, 52.1])
    assert noted(summary, "theirs are marked as truncated")
    if to == "envwrap":
        assert theirs.observations["state"][0, 0] == 50.1 and theirs.discounts.tolist() == [1, 1, 1]
        with pytest.warns(UserWarning, match="marked as truncated"):
            windows = Windows([recording, foreign][::order], 3)
        assert [window["terminated"][-1] for window in windows] == [True, False][::order]


def test_no_source_is_ever_overwritten(two):
    a, b = two
    for source in ([a, b], envwrap.load(b), list(envwrap.load(b))):
        with pytest.raises(FileExistsError, match="is the source"):
            envwrap.convert(source, b, overwrite=True)
    assert firsts(b) == [20]


def test_masks_are_joined_and_a_source_without_a_split_is_for_training(tmp_path):
    write_robomimic(a := tmp_path / "a.hdf5", [2, 3], masks={"train": [1], "valid": [0], "good": [1]})
    write_robomimic(b := tmp_path / "b.hdf5", [4, 5], masks={"good": [0]})
    envwrap.convert([b, a], tmp_path / "out")
    assert envwrap.load(tmp_path / "out").masks == {"good": [0, 3], "train": [0, 1, 3], "valid": [2]}


def test_keys_in_another_order_are_merged_by_name(tmp_path):
    parts = {"a": np.zeros((3, 1)), "b": np.ones((3, 1))}
    envwrap.convert([made(parts), made(dict(reversed(parts.items())))], tmp_path / "out", "dppo")
    assert [episode.observations["state"][0].tolist() for episode in envwrap.load(tmp_path / "out")] == [
        [0, 1]
    ] * 2


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({}, {"observations": {"state": np.ones((3, 5))}}, r"float64 \(5,\), not float64 \(2,\)"),
        ({}, {"observations": {"other": np.ones((3, 2))}}, "observations/state is missing"),
        ({"names": {"actions": ["x", "y"]}}, {"names": {"actions": ["y", "x"]}}, "dimensions of actions"),
        ({"depth": {"state": 1.0}}, {"depth": {"state": 0.001}}, "unit of state is 0.001 m"),
    ],
)
def test_episodes_that_do_not_fit_are_refused_by_name(first, second, words, tmp_path):
    episodes = [made(**first), made(**second)]
    for attempt in (lambda: envwrap.convert(episodes, tmp_path / "out"), lambda: Windows(episodes)):
        with pytest.raises(ValueError, match=f"Episode 1 of those given.*{words}"):
            attempt()
    assert not list(tmp_path.iterdir())


def test_other_rates_robots_and_settings_are_refused_or_told(tmp_path):
    episodes = [made(fps=10, robot_type="panda"), made(fps=20, robot_type="ur5")]
    with pytest.raises(ValueError, match="20 steps a second"):
        envwrap.convert(episodes, tmp_path / "out", "robomimic")
    assert noted(envwrap.convert(episodes, tmp_path / "out", "robomimic", fps=10), "robot_type: panda, ur5")
    with pytest.warns(UserWarning, match="differ in (fps: 10, 20|robot_type)"):
        Windows(episodes)
    write_robomimic(a := tmp_path / "a.hdf5", [2]), write_robomimic(b := tmp_path / "b.hdf5", [2])
    with h5py.File(b, "r+") as file:
        file["data"].attrs["env_args"] = file["data"].attrs["env_args"].replace("Can", "Lift")
    assert noted(envwrap.convert([a, b], tmp_path / "both.hdf5", "robomimic"), "it is the first's: env_args")


def test_a_normalised_dataset_is_not_merged_with_a_plain_one(two, tmp_path):
    envwrap.convert(two[0], scaled := tmp_path / "scaled", normalize=True)
    for attempt in (lambda both: envwrap.convert(both, tmp_path / "out"), Windows):
        with pytest.raises(ValueError, match="not normalised alike"):
            attempt([scaled, two[1]])


def test_episodes_are_chosen_by_index(two, tmp_path):
    summary = envwrap.convert(two, tmp_path / "out", episodes=np.array([2, 0]))
    assert firsts(tmp_path / "out") == [20, 0] and summary["splits"]["train"]["episodes"] == [2, 0]
    for bad, words in (
        ([3], "none has the index 3"),
        ([1, 1], "each once"),
        (2, "max_episodes"),
        ([-1], "index"),
    ):
        with pytest.raises(ValueError, match=words):
            envwrap.convert(two, tmp_path / "bad", episodes=bad)
    for bad in ([], [3], {"a": 1}):
        with pytest.raises(ValueError, match=r"No dataset|Expected paths"):
            envwrap.convert(bad, tmp_path / "bad")


def test_what_a_user_changed_in_an_episode_is_written(two, tmp_path):
    (episode,) = envwrap.load(two[1])
    assert episode.observations and episode.rewards.all() and episode.meta and episode.infos
    envwrap.convert([episode], tmp_path / "same")
    assert envwrap.load(tmp_path / "same")[0].meta["recipe"] == {"name": "toy"}
    episode.rewards[1], episode.instructions, episode.terminated, episode.truncated = -1, "go", True, False
    episode.observations["speed"] = np.arange(5.0)
    del episode.observations["pixels"]
    assert noted(envwrap.convert([episode], tmp_path / "out"), "recipe would not give")
    for written in (envwrap.load(tmp_path / "out")[0], copy.deepcopy(episode), episode.slice(0, 4)):
        assert (written.rewards.tolist(), written.instructions) == ([220, -1, 222, 223], ["go"] * 4)
        assert list(written.observations) == ["state", "speed"] and written.terminated
        assert written.meta["recipe"] is None and not written.meta["images"]
    assert Windows([episode])[1]["rewards"].item() == -1
    episode.rewards = episode.rewards[:2]
    with pytest.raises(ValueError, match="rewards has 2 rows"):
        envwrap.convert([episode], tmp_path / "bad")


def test_observations_are_joined_in_the_order_given(tmp_path):
    (demo,) = write_robomimic(source := tmp_path / "demo.hdf5", [3], cameras=["front"])
    join = {"state": ["robot0_gripper_qpos", "robot0_eef_pos"]}
    envwrap.convert(source, tmp_path / "out", join=join, keys=["front_image", "state"])
    (episode,) = envwrap.load(tmp_path / "out")
    state = np.hstack([demo[key] for key in join["state"]])
    assert_same(episode.observations, {"front_image": demo["front_image"], "state": state})
    assert episode.meta["names"]["observations/state"][1:3] == ["robot0_gripper_qpos_1", "robot0_eef_pos_0"]
    envwrap.convert(source, tmp_path / "dppo", "dppo", join=join)
    assert_same(np.load(tmp_path / "dppo/train.npz")["states"], state[:-1])
    for bad, words in [
        ({"state": ["front_image"]}, "is an image"),
        ({"state": ["absent"]}, "no observation 'absent'"),
        ({"object": ["robot0_eef_pos"]}, "'object' already"),
        (["object"], "join must map"),
    ]:
        with pytest.raises(ValueError, match=words):
            envwrap.convert(source, tmp_path / "bad", join=bad)


def test_the_command_line_merges_chooses_joins_and_resizes(two, tmp_path, capsys):
    command = ["convert", *map(str, two), str(tmp_path / "out")]
    assert main([*command, "--episodes", "2,0-1", "--join", "place=state", "--resize", "4x5"]) == 0
    observations = [episode.observations for episode in envwrap.load(tmp_path / "out")]
    assert [each["place"][0].tolist() for each in observations] == [[t, -t] for t in (20, 0, 10)]
    assert observations[0]["pixels"].shape == (5, 3, 4, 5)
    for flag, value in (("--episodes", "3-1"), ("--join", "state"), ("--resize", "big")):
        assert main([*command, flag, value]) == 1 and f"{flag} takes" in capsys.readouterr().err
