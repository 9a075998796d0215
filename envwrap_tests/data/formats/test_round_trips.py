"""Generated episodes, through each format and back."""

import os
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import envwrap
from envwrap.data import lazy_arrays
from envwrap.data.formats.envwrap_hdf5 import episode_writer
from envwrap_tests.support.helpers import assert_same, play, random_actions
from envwrap_tests.support.toy_datasets import TARGETS, Script, assert_identical, each, record, two_counts
from envwrap_tests.support.toys import Counter

NPZ = ("npz", "dreamerv2", "drqv2")
NO_FINAL = ("dppo", "dppo-padded", "zarr", "lerobot", "aloha")
NO_REWARDS = ("rlbench", "peract")
NO_ENDINGS = ("dppo-padded", "zarr", "ravens", *NO_REWARDS)
ONE_FLAG = ("dppo", *NPZ)
INFOS = ("envwrap", "robomimic", "minari", "ravens", *NO_REWARDS, "rlds", "d4rl", "aloha")
SUCCESS = (*INFOS, "tensordict", "lerobot")

ENTRIES = {
    "state": ((3,), np.float32),
    "pixels": ((3, 4, 6), np.uint8),
    "wrist view": ((5, 4, 3), np.uint8),
    "z/pose": ((2, 2), np.float64),
    "height": ((), np.float32),
    "count": ((1,), np.int64),
}
ENDINGS = st.sampled_from([(True, False), (False, True), (True, True)])


def generated(episodes, keys, dict_actions, seed):
    random = np.random.default_rng(seed)

    def values(length, shape, dtype):
        if np.issubdtype(dtype, np.integer):
            return random.integers(0, 256, (length, *shape)).astype(dtype)
        return random.normal(size=(length, *shape)).astype(dtype)

    def script(index, length, ends):
        observations = {key: values(length + 1, *ENTRIES[key]) for key in keys}
        if "height" in observations:
            observations["arm"] = {"height": observations.pop("height")}
        actions = values(length, (2,), np.float32)
        if dict_actions:
            actions = {"move": actions, "hand": {"tool": values(length, (), np.int64)}}
        infos = {
            "success": random.random(length + 1) < 0.5,
            "contact": {"force": values(length + 1, (2,), np.float64)},
            "lang_goal": np.array([f"gö {index} {step // 2}" for step in range(length + 1)], object),
        }
        return Script(observations, actions, values(length, (), np.float64), *ends, infos, seed=7 * index)

    return [script(index, *episode) for index, episode in enumerate(episodes)]


def _leaves(tree):
    return [leaf for part in tree.values() for leaf in _leaves(part)] if isinstance(tree, dict) else [tree]


def _joined(tree):
    return np.concatenate([leaf.reshape(len(leaf), -1) for leaf in _leaves(tree)], 1)


def _as_dppo(observations, channels_last):
    images = [leaf for leaf in _leaves(observations) if leaf.dtype == np.uint8]
    vectors = {key: part for key, part in observations.items() if _leaves(part)[0].dtype != np.uint8}
    expected = {"state": _joined(vectors)} if vectors else {}
    for image in images:
        image = image if image.shape[-1] == 3 else np.moveaxis(image, 1, -1)
        expected["pixels"] = image if channels_last else np.moveaxis(image, -1, 1)
    return expected


def _single(values):
    return values.astype(np.float32) if values.dtype == np.float64 else values


def check(episode, script, to):
    length, observations, actions, rewards = (
        len(script.rewards),
        script.observations,
        script.actions,
        script.rewards,
    )
    observations = each(lambda values: values[: length + (to not in NO_FINAL)], observations)
    if to.startswith("dppo"):
        observations, actions = _as_dppo(observations, to == "dppo-padded"), _joined(actions)
    if to == "aloha":  # the joined vector is float32, and its parts get their types back
        observations = each(lambda values: _single(values).astype(values.dtype), observations)
    if to in (*NPZ, "rlds"):
        observations, rewards = each(_single, observations), _single(rewards)
    assert len(episode) == length
    assert_identical(episode.observations, observations)
    assert_identical(episode.actions, actions)
    if to in NO_REWARDS:
        assert episode.rewards is None
    else:
        assert_identical(episode.rewards, rewards)
    ends = script.terminated, not script.terminated if to in ONE_FLAG else script.truncated
    assert (episode.terminated, episode.truncated) == ((None, None) if to in NO_ENDINGS else ends)
    later = each(lambda values: values[1:], script.infos)
    if to == "rlds":
        later = each(_single, later)
        if length == 1:  # an instruction that never changes needs no info
            del later["lang_goal"]
    if to in INFOS:
        assert episode.instructions == script.infos["lang_goal"][:-1].tolist()
        assert_identical(episode.infos, later)
        assert episode.meta["reset_info"] == each(lambda values: values.tolist()[0], script.infos)
        assert episode.meta["seed"] == script.seed
    elif to in SUCCESS:
        assert_identical(episode.infos["success"], later["success"])
    if to == "lerobot":  # its task is the instruction under which each action was taken
        said = [episode.meta["reset_info"]["lang_goal"], *episode.infos.get("lang_goal", ())]
        assert (said * length)[:length] == script.infos["lang_goal"][:-1].tolist()


@pytest.mark.parametrize("to", TARGETS)
@settings(
    max_examples=4, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    episodes=st.lists(st.tuples(st.integers(1, 5), ENDINGS), min_size=1, max_size=3),
    keys=st.lists(st.sampled_from(list(ENTRIES)), min_size=1, unique=True),
    dict_actions=st.booleans(),
    block_bytes=st.sampled_from([1, 200, 1 << 24]),
    seed=st.integers(0, 99),
)
@example([(1, (True, False)), (4, (False, True))], list(ENTRIES), True, 200, 0)
def test_all_that_a_format_holds_returns_exactly(to, episodes, keys, dict_actions, block_bytes, seed):
    if to.startswith("dppo") and "pixels" in keys:  # its images have one size
        keys = [key for key in keys if key != "wrist view"]
    scripts = generated(episodes, keys, dict_actions, seed)
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy_arrays, "BLOCK_BYTES", block_bytes)
        source, there, back = (Path(scratch, name) for name in ("source", "there", "back"))
        envwrap.convert(record(source, scripts), there, to)
        envwrap.convert(there, back, "envwrap")
        for path in (there, back):
            for episode, script in zip(envwrap.load(path), scripts, strict=True):
                check(episode, script, to)


@pytest.mark.parametrize("first", ["dppo", "rlbench", "ravens"])
def test_any_format_converts_to_any_other_in_step(first, tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "first", first)
    for to in TARGETS:
        envwrap.convert(tmp_path / "first", tmp_path / to, to)
        for episode, start in zip(envwrap.load(tmp_path / to), (0, 10), strict=True):
            steps = start + np.arange(len(episode))
            dropped = first in NO_FINAL and to not in (*NO_FINAL, "envwrap", "robomimic", "rlds", "d4rl")
            assert len(episode) == {0: 3, 10: 2}[start] - dropped
            assert_same(episode.observations["state"][: len(episode), 0], steps)
            assert_same(episode.actions[:, 0], steps + 100)
            if first not in NO_REWARDS and to not in NO_REWARDS:
                assert_same(episode.rewards, steps + 200)


@pytest.mark.parametrize("to", ["envwrap", "minari", "rlbench"])
def test_text_and_discrete_entries_return(to, make, tmp_path):
    env = make("assorted", record=tmp_path / "source", seed=1, time_limit=3)
    env.reset(), play(env, random_actions(env.action_space, 3)), env.close()
    envwrap.convert(tmp_path / "source", tmp_path / "out", to)
    for ours, theirs in zip(envwrap.load(tmp_path / "source"), envwrap.load(tmp_path / "out"), strict=True):
        assert_identical(theirs.observations, ours.observations)
        assert_identical(theirs.actions, ours.actions)


@pytest.mark.parametrize("to", ["envwrap", "tensordict", "npz", "drqv2", "lerobot"])
def test_discounts_return(to, tmp_path):
    discounts = np.array([1, 0.5, 0.25, 0.75])
    script = Script(
        {"state": np.zeros((4, 1), np.float32)}, np.zeros((3, 1)), np.ones(3), infos={"discount": discounts}
    )
    envwrap.convert(record(tmp_path / "source", [script]), tmp_path / "out", to)
    (episode,) = envwrap.load(tmp_path / "out")
    assert episode.discounts.tolist() == [0.5, 0.25, 0.75] and not episode.terminated


@pytest.mark.parametrize("to", [to for to in TARGETS if to not in ("peract", "dreamerv2", "drqv2")])
def test_episodes_hold_no_file_open_and_can_be_sent(to, tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "out", to)
    dataset = envwrap.load(tmp_path / "out")
    held = [dataset[1]]
    expected, descriptors = held[0].observations, len(os.listdir("/dev/fd"))
    held += [dataset[1] for _ in range(3)]
    for episode in (*held, pickle.loads(pickle.dumps(dataset[1]))):
        assert_identical(episode.observations, expected)
    assert len(os.listdir("/dev/fd")) <= descriptors
    assert set(held[0].meta) >= {"seed", "recipe", "versions", "fps", "images", "reset_info"}
    held[0].meta["images"].clear()
    assert dataset[1].meta["images"]


@pytest.mark.parametrize("held", [0, 1 << 20])
def test_no_info_costs_a_recording_its_episode(held, tmp_path, monkeypatch):
    class OnDevice:
        def __array__(self, *arguments, **options):
            raise TypeError("It is on another device.")

        def __repr__(self):
            return "tensor"

    class Reporter(Counter):
        def step(self, action):
            return *super().step(action)[:4], infos[int(self.count[0]) - 1]

    monkeypatch.setattr(episode_writer, "_HELD_BYTES", held)
    # A vector env's info has such pairs of its own.
    infos = [{}, {"hit": 5}, {"hit": 7, "_hit": "own"}]
    infos = [info | {"loss": OnDevice(), "file": "bad \udcff"} for info in infos]
    env = envwrap.wrappers.Recorder(Reporter(end=3), tmp_path)
    env.reset(), play(env, [np.zeros(2)] * 3)
    assert {key: values.tolist() for key, values in envwrap.load(tmp_path)[0].infos.items()} == {
        "hit": [0, 5, 7],
        "_hit": ["", "", "own"],
        "__hit": [False, False, True],
        "loss": ["tensor"] * 3,
        "file": ["bad \udcff"] * 3,
    }


def test_a_copy_in_our_own_format_still_replays(make, tmp_path):
    env = make("drift", record=tmp_path / "source", seed=3, time_limit=4)
    env.reset(), play(env, random_actions(env.action_space, 4)), env.close()
    assert envwrap.convert(tmp_path / "source", tmp_path / "copy")["notes"] == []
    episode = envwrap.load(tmp_path / "copy")[0]
    replay = make(**episode.meta["recipe"], record=tmp_path / "copy")  # which checks the header's spaces
    envwrap.restore(replay, episode.start)
    assert [replay.step(action)[1] for action in episode.actions] == episode.rewards.tolist()
