"""Minari's metadata, spaces and envs, checked with Minari itself."""

import gymnasium
import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

import envwrap
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toy_datasets import noted

pytestmark = pytest.mark.filterwarnings("ignore:.*set to None", "ignore:.*env_spec")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def cartpole(storage="hdf5", episodes=1):
    buffer = EpisodeBuffer(
        seed=3,
        options={"low": -0.01},
        observations=np.zeros((4, 4), np.float32),
        actions=np.array([0, 1, 0]),
        rewards=[1.0, 1.0, 1.0],
        terminations=[False, True, False],
        truncations=[False, False, True],
    )
    env = gymnasium.make("CartPole-v1", max_episode_steps=3, sutton_barto_reward=True)
    about = {"author": "lab", "algorithm_name": "random", "requirements": ["numpy"], "data_format": storage}
    return minari.create_dataset_from_buffers("pole-v0", [buffer] * episodes, env, env, **about)


@pytest.mark.parametrize(
    ("name", "options"),
    [("pusht", {"obs_type": "dict", "img_size": 32}), ("dmc_cartpole_balance", {"action_repeat": 3})],
)
def test_the_recovered_env_repeats_the_episode(name, options, home):
    with envwrap.make(name, time_limit=6, record=home / "source", **options) as env:
        env.reset(seed=5), env.action_space.seed(0)
        while not env.step(env.action_space.sample())[3]:
            pass
    envwrap.convert(home / "source", home / "ours-v0", "minari")
    dataset = minari.load_dataset("ours-v0")
    with dataset.recover_environment() as env:
        assert (env.observation_space, env.action_space) == (dataset.observation_space, dataset.action_space)
        env.reset(seed=5)
        steps = [env.step(action) for action in dataset[0].actions]
    assert_same(np.array([step[1] for step in steps]), dataset[0].rewards)
    assert [step[3] for step in steps] == dataset[0].truncations.tolist()
    assert noted(
        envwrap.convert(home / "ours-v0", home / "b", "minari", normalize=True), "cannot make the env"
    )


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_minari_to_minari_loses_nothing(storage, home):
    theirs = cartpole(storage)
    envwrap.convert(home / "pole-v0", home / "copy-v0", "minari")
    copy = minari.load_dataset("copy-v0")
    for name in theirs.storage.metadata.keys() - {
        "dataset_id",
        "dataset_size",
        "data_format",
        "jpeg_encoding",
    }:
        assert copy.storage.metadata[name] == theirs.storage.metadata[name], name
    assert next(iter(copy.storage.get_episode_metadata([0])))["options"] == {"low": -0.01}
    assert copy[0].terminations.tolist() == [False, True, False] and not copy[0].infos
    spec = copy.recover_environment().spec
    assert (spec.max_episode_steps, spec.kwargs) == (3, {"sutton_barto_reward": True})


def test_tuples_and_dicts_stay_what_they_were(home):
    pair, ones = spaces.Tuple([spaces.Discrete(3), spaces.Discrete(4)]), np.ones(3, int)
    observed = spaces.Dict(state=spaces.Discrete(2))
    flags = {"terminations": [False, True], "truncations": [False, False]}
    buffer = EpisodeBuffer(
        observations={"state": ones}, actions=(ones[1:], 2 * ones[1:]), rewards=[0, 1], **flags
    )
    minari.create_dataset_from_buffers("toy-v0", [buffer], observation_space=observed, action_space=pair)
    envwrap.convert(home / "toy-v0", home / "copy-v0", "minari")
    copy = minari.load_dataset("copy-v0")
    assert (copy.observation_space, copy.action_space) == (observed, pair)
    assert [part.tolist() for part in copy[0].actions] == [[1, 1], [2, 2]]


def test_further_arrays_are_carried_and_a_gap_is_reported(home):
    cartpole(episodes=3)
    with h5py.File(home / "pole-v0/data/main_data.hdf5", "r+") as file:
        del file["episode_1"]
        file["notes"], file["episode_0/infos/goal"], file["episode_0/weights"] = [1], [1, 2], [4, 5, 6]
        file["episode_0/actions"].attrs["unit"] = "push"
    summary = envwrap.convert(home / "pole-v0", home / "copy-v0", "minari")
    assert noted(summary, "are missing: 1.") and noted(summary, "no part of an episode: notes")
    first, _ = envwrap.load(home / "copy-v0")
    assert (first.extras["infos"]["goal"].tolist(), first.infos["weights"].tolist()) == ([1, 2], [4, 5, 6])
    assert first.meta["attributes"] == {"options/low": -0.01, "actions/unit": "push"}
    assert len(minari.load_dataset("copy-v0")[0]) == 3
