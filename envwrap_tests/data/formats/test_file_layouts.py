"""The files themselves, read and written with plain libraries: a round trip hides a shift made both ways."""

import json
import pickle
import re

import h5py
import numpy as np
import pyarrow.parquet
import pytest

import envwrap
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toy_datasets import (
    Script,
    assert_identical,
    counting,
    record,
    two_counts,
    unpickled,
    write_robomimic,
)


@pytest.fixture
def written(tmp_path):
    def write(to, **options):
        envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "out", to, **options)
        return tmp_path / "out"

    return write


def test_robomimic_rows(written):
    with h5py.File(written("robomimic", val_split=0.5)) as file:
        demo = file["data/demo_0"]
        assert (file["data"].attrs["total"], demo.attrs["num_samples"]) == (5, 3)
        assert {"env_name", "type", "env_kwargs"} <= set(json.loads(file["data"].attrs["env_args"]))
        assert (demo["obs/state"][:, 0].tolist(), demo["next_obs/state"][:, 0].tolist()) == (
            [0, 1, 2],
            [1, 2, 3],
        )
        assert (demo["actions"][:, 0].tolist(), demo["rewards"][:].tolist()) == (
            [100, 101, 102],
            [200, 201, 202],
        )
        assert (demo["dones"][:].tolist(), file["data/demo_1/dones"][:].tolist()) == ([0, 0, 1], [0, 0])
        assert demo["obs/pixels"].shape == (3, 8, 10, 3) and demo["obs/pixels"][1, 0, -1].tolist() == [
            1,
            255,
            1,
        ]
        assert sorted([*file["mask/train"], *file["mask/valid"]]) == [b"demo_0", b"demo_1"]


def test_robomimic_as_its_scripts_write_it(tmp_path):
    path = tmp_path / "demo.hdf5"
    demos = write_robomimic(path, [4, 3, 5], cameras=["agentview"], masks={"best": [10, 99]}, first=8)
    with pytest.warns(UserWarning, match="best names demos that are not in the file: demo_99"):
        dataset = envwrap.load(path)
    assert (dataset.format, dataset.masks, len(dataset.masked("best")[0])) == ("robomimic", {"best": [2]}, 5)
    for episode, demo in zip(dataset, demos, strict=True):
        assert_identical(
            episode.observations | {"actions": episode.actions, "rewards": episode.rewards}, demo
        )
        assert episode.terminated is None and episode.infos["dones"][-2:].tolist() == [1, 1]
        assert (episode.meta["images"], episode.meta["fps"]) == ({"agentview_image": -1}, 20)


def test_robomimic_without_next_obs_or_any_obs(tmp_path):
    write_robomimic(path := tmp_path / "demo.hdf5", [4, 3])
    with h5py.File(path, "r+") as file:
        del file["data/demo_0/next_obs"], file["data/demo_1/next_obs"], file["data/demo_1/obs"]
    plain, raw = envwrap.load(path)
    assert (len(plain.observations["object"]), raw.observations["state"].shape) == (4, (3, 9))


def test_dppo_rows(written):
    with np.load(written("dppo") / "train.npz", allow_pickle=False) as file:
        assert file["states"][:, 0].tolist() == [0, 1, 2, 10, 11] and file["states"].dtype == np.float32
        assert file["actions"][:, 0].tolist() == [100, 101, 102, 110, 111]
        assert file["rewards"].tolist() == [200, 201, 202, 210, 211]
        assert (file["terminals"].tolist(), file["traj_lengths"].tolist()) == ([0, 0, 1, 0, 0], [3, 2])
        assert file["images"].shape == (5, 3, 8, 10)


def test_padded_dppo_rows(written):
    file = unpickled(written("dppo-padded") / "train.npz")
    assert file["observations"][..., 0].tolist() == [[0, 1, 2], [10, 11, 0]] and file["traj_length"] == [3, 2]
    assert file["rewards"].tolist() == [[200, 201, 202], [210, 211, 0]]
    assert file["images"].shape == (2, 3, 8, 10, 3)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_dppo_pickles_with_arrays_too_large_to_hold(protocol, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (2, 30, 96, 96, 3), np.uint8)
    states = np.asfortranarray(np.arange(120.0).reshape(2, 30, 2))
    content = {
        "observations": states,
        "images": images,
        "actions": states,
        "traj_length": [np.int64(30), np.int64(7)],
    }
    (tmp_path / "a.npz").write_bytes(pickle.dumps(content, protocol))
    dataset = envwrap.load(tmp_path / "a.npz")
    assert dataset.format == "dppo-padded" and dataset[1].rewards is None
    assert_identical(dataset[1].observations, {"state": states[1, :7], "pixels": images[1, :7]})
    assert_identical(dataset[1].actions, states[1, :7])


def test_stitched_dppo_as_numpy_and_pickle_write_it(tmp_path):
    steps = np.arange(5.0)[:, None]
    content = {
        "states": steps,
        "actions": -steps,
        "terminals": steps[:, 0] == 1,
        "traj_lengths": np.array([2, 3]),
    }
    np.savez_compressed(tmp_path / "train.npz", **content)
    np.savez_compressed(tmp_path / "val.npz", **{name: [] for name in content})
    (tmp_path / "other.pkl").write_bytes(pickle.dumps(content))
    for path in (tmp_path, tmp_path / "other.pkl"):
        second, first = envwrap.load(path)[::-1]
        assert (second.actions.ravel().tolist(), first.terminated, second.truncated) == (
            [-2, -3, -4],
            True,
            True,
        )


@pytest.mark.parametrize(
    ("to", "name", "key", "shape"),
    [
        ("npz", r"0-\d{8}T\d{6}-[0-9a-f]{32}-4", "observation", (4, 3, 8, 10)),
        ("dreamerv2", r"\d{8}T\d{6}-[0-9a-f]{32}-3", "image", (4, 8, 10, 3)),
        ("drqv2", r"\d{8}T\d{6}_0_3", "observation", (4, 9, 8, 10)),
    ],
)
def test_npz_rows(written, to, name, key, shape):
    first, second = sorted(written(to).glob("*.npz"))
    assert re.fullmatch(name, first.stem)
    with np.load(first) as file, np.load(second) as truncated:
        assert file[key].shape == shape and file["action"][:, 0].tolist() == [0, 100, 101, 102]
        assert file["reward"].ravel().tolist() == [0, 200, 201, 202] and file["reward"].dtype == np.float32
        if to != "dreamerv2":
            assert (file["discount"].tolist(), truncated["discount"][-1]) == ([[1], [1], [1], [0]], 1)
        if to == "drqv2":
            assert file[key][:, ::3, 0, 0].tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3]]
        else:
            assert (file["is_first"].tolist(), file["is_terminal"].tolist()) == ([1, 0, 0, 0], [0, 0, 0, 1])
            assert truncated["is_last"][-1] and not truncated["is_terminal"].any()


def test_drqv2_frames_are_unstacked(written):
    (folder := written("drqv2")).joinpath("envwrap_keys.json").unlink()
    assert_identical(envwrap.load(folder)[0].observations["pixels"], counting(3).observations["pixels"])


def test_lerobot_rows(written):
    folder = written("lerobot")
    table = pyarrow.parquet.read_table(folder / "data/chunk-000/file-000.parquet").to_pydict()
    assert [row[0] for row in table["observation.state"]] == [0, 1, 2, 10, 11]
    assert (table["next.reward"], table["next.done"]) == ([200, 201, 202, 210, 211], [0, 0, 1, 0, 1])
    assert (table["frame_index"], table["episode_index"]) == ([0, 1, 2, 0, 1], [0, 0, 0, 1, 1])
    statistics = json.loads((folder / "meta/stats.json").read_text())["action"]
    assert (statistics["min"], statistics["max"]) == ([100, 0], [111, 11])
    assert_same(statistics["std"], np.std(table["action"], 0), 1e-9)


def test_lerobot_video_keeps_frames_in_step(tmp_path):
    script = counting(30, side=32)
    script.observations["pixels"][:] = 8 * np.arange(31)[:, None, None, None]
    summary = envwrap.convert(record(tmp_path / "source", [script]), tmp_path / "out", "lerobot-video")
    assert any("lossy" in note for note in summary["notes"])
    late = envwrap.data.Windows(tmp_path / "out", 3)[20]["observations"]["pixels"]
    assert_same(late.float().mean((1, 2, 3)).numpy(), np.array([160.0, 168, 176]), 3)


def cliport_episode():
    """The five lists, with poses as tuples and integer quaternions, as CLIPort's collector keeps them."""
    random = np.random.default_rng(0)
    infos = [
        {5: ((0.5, step / 8, 0.0), (0.0, 0.0, 0.0, 1.0), (0.1, 0.1, 0.1)), "lang_goal": f"goal {step}"}
        for step in range(3)
    ]
    actions = [
        {"pose0": (np.float32([step, 0, 0]), np.array([0, 0, 0, 1])), "pose1": (np.ones(3), np.eye(4)[step])}
        for step in range(2)
    ]
    return {
        "color": random.integers(0, 256, (3, 3, 240, 320, 3), np.uint8),
        "depth": random.random((3, 3, 240, 320), np.float32),
        "action": [*actions, None],
        "reward": [0, 0.25, 0.75],
        "info": infos,
    }


def write_cliport(folder, lists):
    for field, values in lists.items():
        (folder / field).mkdir(parents=True)
        (folder / field / "000000-10001.pkl").write_bytes(pickle.dumps(values))
    return folder


def test_cliport_files_load_with_the_envs_keys_and_return_to_theirs(tmp_path):
    lists = cliport_episode()
    (episode,) = envwrap.load(write_cliport(tmp_path / "theirs", lists))
    assert_identical(episode.observations, {name: lists[name] for name in ("color", "depth")})
    assert episode.actions["pose0"].tolist() == [[0, 0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 1]]
    assert (episode.rewards.tolist(), episode.meta["seed"]) == ([0.25, 0.75], 10001)
    assert episode.infos["objects"]["5"]["position"][:, 1].tolist() == [0.125, 0.25]
    assert (episode.infos["success"].tolist(), episode.infos["lang_goal"][0]) == ([False, True], "goal 1")
    body = {"position": [0.5, 0, 0], "rotation": [0, 0, 0, 1], "dimensions": [0.1, 0.1, 0.1]}
    assert episode.meta["reset_info"] == {"success": False, "lang_goal": "goal 0", "objects": {"5": body}}

    envwrap.convert(tmp_path / "theirs", tmp_path / "ours")
    envwrap.convert(tmp_path / "ours", tmp_path / "again", "ravens")
    again = {field: unpickled(tmp_path / "again" / field / "000000-10001.pkl") for field in lists}
    assert again.pop("info") == lists.pop("info")
    assert type(again["action"][0]["pose0"]) is tuple
    assert_same(again, lists)


def test_a_ravens_recording_goes_to_cliport_and_to_formats_with_one_camera_an_image(tmp_path):
    lists = cliport_episode()
    observations = {name: lists[name][:, :, :16, :20] for name in ("color", "depth")}
    body = {"position": np.eye(3), "rotation": np.eye(4)[:3], "dimensions": np.ones((3, 3))}
    infos = {"success": np.zeros(3, bool), "objects": {"10": body, "9": body}}
    poses = dict.fromkeys(("pose0", "pose1"), np.arange(14, dtype=np.float32).reshape(2, 7))
    source = record(tmp_path / "source", [Script(observations, poses, np.ones(2), infos=infos, seed=3)])
    for to in ("ravens", "lerobot"):
        envwrap.convert(source, tmp_path / to, to)
        (episode,) = envwrap.load(tmp_path / to)
        assert_identical(episode.actions, poses)
        assert_identical(episode.observations["color"][:2], observations["color"][:2])
        assert not episode.infos["success"].any()  # whatever the return is
    info = unpickled(tmp_path / "ravens/info/000000-3.pkl")[1]
    assert (list(info), info[9]) == ([9, 10, "success"], ((0, 1, 0), (0, 1, 0, 0), (1, 1, 1)))
    pose = unpickled(tmp_path / "ravens/action/000000-3.pkl")[1]["pose1"]
    assert_same(pose, ([7, 8, 9], [10, 11, 12, 13]))
    assert pose[0].dtype == pose[1].dtype == np.float64  # on NumPy 2, CLIPort fails on float32
    assert envwrap.convert(source, tmp_path / "dppo", "dppo", normalize=True)["steps"] == 2


def test_ravens_steps_without_an_action(tmp_path):
    lists = cliport_episode()
    lists["action"][0] = None
    summary = envwrap.convert(write_cliport(tmp_path / "theirs", lists), tmp_path / "again", "ravens")
    assert any("None read as zeros" in note for note in summary["notes"])
    actions = unpickled(tmp_path / "again/action/000000-10001.pkl")
    assert [action is None for action in actions] == [True, False, True]


def test_ravens_cameras_are_chosen_by_name(tmp_path):
    lists = cliport_episode()
    envwrap.convert(write_cliport(tmp_path / "theirs", lists), tmp_path / "out", cameras=["right", "front"])
    expected = {name: lists[name][:, [2, 0]] for name in ("color", "depth")}
    assert_identical(envwrap.load(tmp_path / "out")[0].observations, expected)
