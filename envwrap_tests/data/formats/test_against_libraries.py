"""Formats against their own libraries, each way, and against real files."""

import json
import shutil

import gymnasium
import minari
import numpy as np
import pytest
import torch
import zarr
from minari.data_collector import EpisodeBuffer
from tensordict import TensorDict
from torchrl.data import SliceSampler, TensorDictReplayBuffer, TensorStorage
from torchrl.envs import GymWrapper

import envwrap
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toy_datasets import (
    TARGETS,
    assert_identical,
    counting,
    noted,
    record,
    sample,
    two_counts,
)

PUSHT = "pusht_zarr/pusht_cchi_v7_replay.zarr"


@pytest.mark.parametrize("name", ["out.zarr", "out.zarr.zip"])
def test_zarr_opens_ours(name, tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), path := tmp_path / name, "zarr")
    root = zarr.open_group(zarr.storage.ZipStore(path, mode="r") if path.is_file() else path, mode="r")
    assert root.metadata.zarr_format == 2
    assert_identical(root["meta/episode_ends"][:], np.array([3, 5]))
    assert root["data/state"][:, 0].tolist() == root["data/img"][:, 0, 0, 0].tolist() == [0, 1, 2, 10, 11]
    assert (
        (root["data/action"][:, 0] + 100).tolist()
        == root["data/reward"][:].tolist()
        == [200, 201, 202, 210, 211]
    )
    assert root["data/img"].shape[1:] == root["data/img"].chunks[1:] == (8, 10, 3)


@pytest.mark.parametrize(("version", "zipped"), [(2, False), (3, False), (2, True)])
def test_we_open_zarrs(version, zipped, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (5, 8, 8, 3), np.uint8)
    root = zarr.open_group(path := tmp_path / "buffer.zarr", mode="w", zarr_format=version)
    root.create_array("data/camera", data=images, chunks=(2, 8, 8, 3))
    root.create_array("data/action", data=np.arange(1.0, 6)[:, None])
    root.create_array("meta/episode_ends", data=np.array([3, 5]))
    _, episode = envwrap.load(shutil.make_archive(path, "zip", tmp_path, path.name) if zipped else path)
    assert_identical(episode.observations, {"camera": images[3:]})
    assert (episode.actions.tolist(), episode.rewards, episode.terminated) == ([[4], [5]], None, None)


def test_tensordict_and_torchrl_open_ours(tmp_path):
    scripts = [counting(3, terminated=True), counting(2, 10)]
    for script in scripts:
        script.observations["arm"] = {"a/b é.c": script.observations["state"] + 1}
    envwrap.convert(record(tmp_path / "source", scripts), tmp_path / "out", "tensordict")
    data = TensorDict.load_memmap(tmp_path / "out")
    assert data["observation", "state"][:, 0].tolist() == [0, 1, 2, 10, 11]
    assert data["observation", "arm", "a/b é.c"][:, 0].tolist() == [1, 2, 3, 11, 12]
    assert data["next", "observation", "pixels"][:, 0, 0, 0].tolist() == [1, 2, 3, 11, 12]
    assert (data["action"][:, :1] + 100 == data["next", "reward"]).all()
    flags = [data["next", name].ravel().tolist() for name in ("done", "terminated", "truncated")]
    assert flags == [[0, 0, 1, 0, 1], [0, 0, 1, 0, 0], [0, 0, 0, 0, 1]]
    buffer = TensorDictReplayBuffer(
        storage=TensorStorage(data), sampler=SliceSampler(slice_len=2), batch_size=200
    )
    slices = buffer.sample()["observation", "state"][:, 0].reshape(-1, 2).tolist()
    assert set(map(tuple, slices)) == {(0, 1), (1, 2), (10, 11)}


def test_we_open_torchrls_rollouts(tmp_path):
    env = GymWrapper(gymnasium.make("CartPole-v1", max_episode_steps=14), categorical_action_encoding=True)
    torch.manual_seed(0), env.set_seed(0)
    data = env.rollout(80, break_when_any_done=False)
    data.memmap(tmp_path / "theirs")
    start, endings = 0, set()
    for episode in envwrap.load(tmp_path / "theirs"):
        part, start = data[start : start + len(episode)], start + len(episode)
        assert_identical(episode.observations["state"][:-1], part["observation"].numpy())
        assert_identical(episode.observations["state"][1:], part["next", "observation"].numpy())
        assert_identical(episode.actions, part["action"].numpy())
        assert_identical(episode.rewards, part["next", "reward"].numpy()[:, 0])
        assert episode.terminated == part["next", "terminated"][-1].item()
        endings.add(episode.terminated)
    assert start == 80 and endings == {True, False}


@pytest.mark.parametrize("episodes", [[0, 0, 0], [0, 0, 1]])
def test_early_lerobots_blank_rows_and_unlisted_folders(episodes, tmp_path):
    steps, done = torch.arange(3.0)[:, None], torch.tensor([[False], [episodes[-1] == 1], [True]])
    later = {"observation": {"state": steps + 1}, "done": done, "reward": steps}
    counters = {"episode": torch.tensor(episodes), "frame_id": torch.tensor([0, 1, 2 - 2 * episodes[-1]])}
    data = TensorDict({"observation": {"state": steps}, "action": steps, "next": later, **counters}, [3])
    torch.cat([data, torch.zeros_like(data[:2])]).memmap(tmp_path)
    for path in tmp_path.rglob("meta.json"):
        entries = json.loads(path.read_text())
        path.write_text(
            json.dumps({name: entry for name, entry in entries.items() if not (path.parent / name).is_dir()})
        )
    with pytest.warns(UserWarning, match="last 2 rows were never written"):
        dataset = envwrap.load(tmp_path)
    assert list(map(len, dataset)) == np.bincount(episodes).tolist()
    assert dataset[-1].observations["state"][-1] == 3 and dataset[0].terminated is None
    assert len(envwrap.data.ReplayBuffer(tmp_path)) == 3


@pytest.fixture
def minari_home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def test_minari_opens_ours(minari_home):
    scripts = [counting(3, 5, terminated=True, side=32), counting(2, 10, side=32)]
    for script in scripts:  # of the shape that Minari would store as JPEG
        script.observations["pixels"] = np.random.default_rng(0).integers(
            0, 256, (len(script.rewards) + 1, 32, 32, 3), np.uint8
        )
    envwrap.convert(record(minari_home / "source", scripts), minari_home / "toys/count-v0", "minari")
    dataset = minari.load_dataset("toys/count-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (2, 5)
    assert [about["seed"] for about in dataset.storage.get_episode_metadata([0, 1])] == [5, 10]
    for episode, script in zip(dataset.iterate_episodes(), scripts, strict=True):
        assert_identical(episode.observations, script.observations)
        assert_identical(episode.infos, script.infos)
        assert_same([episode.actions, episode.rewards], [script.actions, script.rewards])
        assert (episode.terminations.sum(), episode.truncations[-1]) == (script.terminated, script.truncated)
        assert dataset.action_space.contains(episode.actions[0])


@pytest.mark.filterwarnings("ignore:.*set to None", "ignore:.*env_spec")
@pytest.mark.parametrize(("storage", "jpeg"), [("hdf5", False), ("hdf5", True), ("arrow", False)])
def test_we_open_minaris(storage, jpeg, minari_home):
    spaces = gymnasium.spaces
    observed = spaces.Dict(
        image=spaces.Box(0, 255, (32, 32, 3), np.uint8), pair=spaces.Tuple([spaces.Discrete(9)] * 2)
    )
    images = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    buffer = EpisodeBuffer(
        seed=4,
        observations={"image": images, "pair": (np.arange(3), np.arange(3) + 5)},
        actions=np.array([1, 0]),
        rewards=[0.5, 2.0],
        terminations=[False, True],
        truncations=[False, False],
        infos={"depth": [7, 8, 9]},
    )
    options = {"observation_space": observed, "action_space": spaces.Discrete(2), "data_format": storage}
    theirs = minari.create_dataset_from_buffers("toy-v0", [buffer], jpeg_encoding=jpeg, **options)
    (episode,) = envwrap.load(minari_home / "toy-v0")
    assert_identical(episode.observations["image"], theirs[0].observations["image"] if jpeg else images)
    assert (episode.observations["pair"]["1"].tolist(), episode.actions.tolist()) == ([5, 6, 7], [1, 0])
    assert (episode.rewards.tolist(), episode.terminated, episode.truncated) == ([0.5, 2], True, False)
    assert (episode.infos["depth"].tolist(), episode.meta["reset_info"], episode.meta["seed"]) == (
        [8, 9],
        {"depth": 7},
        4,
    )


def test_genrls_episode(tmp_path):
    (episode,), (path,) = envwrap.load(sample("episode_npz")), sample("episode_npz").glob("*.npz")
    envwrap.convert(path, tmp_path / "ours")
    envwrap.convert(tmp_path / "ours", tmp_path / "again", "npz")
    with np.load(path) as file, np.load(next(tmp_path.glob("again/*.npz"))) as again:
        assert_identical(episode.observations["pixels"], file["observation"])
        assert_same([episode.actions, episode.rewards], [file["action"][1:], file["reward"][1:, 0]])
        assert_identical(dict(again), dict(file))
    assert (len(episode), episode.terminated, episode.truncated) == (500, False, True)


def test_a_users_pusht_recording(tmp_path):
    with pytest.warns(UserWarning, match="img lacks 328 of its 338 chunks"):
        dataset = envwrap.load(sample(PUSHT))
    assert (len(dataset), sum(map(len, dataset)), len(dataset[1])) == (151, 24644, 282 - 137)
    options = {"relabel": "pusht", "goal": (356, 356, np.pi / 4), "max_episodes": 1}
    assert not noted(
        envwrap.convert(sample(PUSHT), tmp_path / "out", "tensordict", **options), "check the goal"
    )
    data = TensorDict.load_memmap(tmp_path / "out")
    assert len(data) == 136 and data["next", "reward"][-1].item() * 0.95 == pytest.approx(0.9415, abs=1e-4)
    assert_same(
        data["next", "observation", "image"][-1].permute(1, 2, 0).numpy(),
        zarr.open_array(sample(PUSHT) / "data/img", mode="r")[136],
    )


def test_ravens_demonstrations_go_to_every_format(tmp_path):
    source = sample("ravens/block-insertion-train")
    dataset = envwrap.load(source)
    for episode in dataset:
        block, fixture = (episode.infos["objects"][body]["position"][-1] for body in "56")
        assert episode.rewards.tolist() == [1] and np.linalg.norm((block - fixture)[:2]) < 0.01
    assert len(dataset) == 10 and all(episode.meta["seed"] % 2 == 0 for episode in dataset)
    for to in TARGETS:
        envwrap.convert(source, tmp_path / to, to, max_episodes=2)
        actions = envwrap.load(tmp_path / to)[1].actions
        assert_same(
            actions[:, 7:] if to.startswith("dppo") else actions["pose1"], dataset[1].actions["pose1"], 1e-7
        )
