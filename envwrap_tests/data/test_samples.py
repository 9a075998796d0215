"""Each public sample gives its own library's values in `info`, `view`, `Windows` and `convert`."""

import io
import json
import pickle
import struct
from typing import NamedTuple

import av
import h5py
import numpy as np
import pyarrow.parquet
import pytest
import zarr
from google.protobuf import empty_pb2, unknown_fields
from PIL import Image

import envwrap
from envwrap.cli.main import main
from envwrap.core.tree import flatten_dict
from envwrap.data import Windows
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toy_datasets import sample


class Expected(NamedTuple):
    """The number of episodes, and the first one's values."""

    episodes: int
    actions: object
    observations: dict
    rewards: object = None
    instruction: str | None = None


def robomimic(path):
    with h5py.File(path) as file:
        demo = file["data"][min(file["data"], key=lambda name: int(name[5:]))]
        observations = demo["obs"] if "obs" in demo else {"state": demo["states"]}
        return Expected(len(file["data"]), demo["actions"][()], {k: v[()] for k, v in observations.items()})


def d4rl(path):
    with h5py.File(path) as file:
        ends = file["terminals"][()].astype(bool)
        rows = slice(ends.argmax() + 1)
        values = file["actions"][rows], {"state": file["observations"][rows]}, file["rewards"][rows]
        return Expected(ends[:-1].sum() + 1, *values)


def lerobot(path):
    table = pyarrow.parquet.read_table(min(path.glob("data/*/*.parquet"))).to_pydict()
    with av.open(min(path.glob("videos/*/*/*.mp4"))) as video:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
    tasks = [json.loads(line)["task"] for line in (path / "meta/tasks.jsonl").read_text().splitlines()]
    observations = {"state": np.array(table["observation.state"]), "ego_view": frames}
    values = np.array(table["action"]), observations, np.array(table["next.reward"])
    return Expected(len(list(path.glob("data/*/*.parquet"))), *values, tasks[table["task_index"][0]])


def fields(content):
    """The values in a protocol buffer, by Google's own parser."""
    return [field.data for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(content))]


def rlds(path):
    content, records = next(path.glob("*/*.tfrecord*")).read_bytes(), []
    while content:
        (size,) = struct.unpack("<Q", content[:8])
        records.append(content[12 : 12 + size])
        content = content[16 + size :]
    entries = map(fields, fields(fields(records[0])[0]))
    lists = {key.decode().removeprefix("steps/"): fields(fields(value)[0]) for key, value in entries}
    texts = lists["language_instruction"]

    def floats(key):
        return np.frombuffer(lists[key][0], "<f4").reshape(len(texts), -1)

    frames = np.stack([Image.open(io.BytesIO(image)) for image in lists["observation/image_0"]])
    observations = {"state": floats("observation/state"), "image_0": frames}
    return Expected(len(records), floats("action"), observations, floats("reward")[:, 0], texts[0].decode())


def pusht(path):
    group = zarr.open_group(path, mode="r")
    ends = group["meta/episode_ends"][:]
    observations = {"state": group["data/state"][: ends[0]], "img": group["data/img"][: ends[0]]}
    return Expected(len(ends), group["data/action"][: ends[0]], observations)


def genrl(path):
    with np.load(next(path.glob("*.npz"))) as file:
        observations = {"pixels": file["observation"], "clip_video": file["clip_video"]}
        return Expected(1, file["action"][1:], observations, file["reward"][1:, 0])


class ArraysOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype", "scalar")
        return super().find_class(module, name)


def ravens(path):
    actions, rewards = (
        ArraysOnly(io.BytesIO(min(path.glob(f"{name}/*")).read_bytes())).load()
        for name in ("action", "reward")
    )
    poses = {key: np.array([np.concatenate(action[key]) for action in actions[:-1]]) for key in actions[0]}
    return Expected(len(list(path.glob("action/*"))), poses, {}, np.array(rewards[1:]))


SAMPLES = {
    "d4rl/maze2d-umaze-v1.hdf5": d4rl,
    "episode_npz": genrl,
    "isaac_lab/generated_dataset_small.hdf5": robomimic,
    "lerobot_v2/pick_and_place": lerobot,
    "pusht_zarr/pusht_cchi_v7_replay.zarr": pusht,
    "ravens/block-insertion-train": ravens,
    "rlds/bridge_dataset": rlds,
    "robosuite/lift_panda_demo.hdf5": robomimic,
}


def test_no_sample_is_left_out():
    assert {name.split("/")[0] for name in SAMPLES} == {p.name for p in sample("").iterdir() if p.is_dir()}


def assert_equal(actual, expected, steps):
    """Compare the first `steps` rows of all that is expected."""
    found = flatten_dict(actual)
    for key, values in flatten_dict(expected).items():
        assert_same(np.asarray(found[key])[:steps], values[:steps])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_gives_its_own_librarys_values(name, tmp_path, capsys):
    path = sample(name)
    expected = SAMPLES[name](path)
    steps = len(next(iter(flatten_dict(expected.actions).values())))
    arrays = {name: getattr(expected, name) for name in ("observations", "actions", "rewards")}

    assert main(["info", str(path), "--json"]) == 0
    about = json.loads(capsys.readouterr().out)
    assert (
        about["episodes"] == expected.episodes and about["lengths"]["min"] <= steps <= about["lengths"]["max"]
    )
    assert expected.instruction in (None, *about["instructions"])
    for key, values in flatten_dict(arrays).items():
        described = about["keys"]["/".join(key)]
        assert described["min"] <= values.min() and values.max() <= described["max"]
        assert key == ("rewards",) or described["shape"] == list(values.shape[1:])

    assert main(["view", str(path), "--out", str(tmp_path / "page.html"), "--max-episodes", "1"]) == 0
    page = (tmp_path / "page.html").read_text()
    (shown,) = json.JSONDecoder().raw_decode(page, page.index('{"episodes":['))[0]["episodes"]
    plotted = np.array([line["values"] for line in shown["actions"]]).T
    np.testing.assert_allclose(plotted, np.hstack(list(flatten_dict(expected.actions).values())), rtol=1e-5)
    assert bool(shown["cameras"]) == any(values.ndim == 4 for values in expected.observations.values())

    window = Windows(path, steps)[0]
    assert_equal(window, arrays, steps)
    assert window["episode"] == 0 and window.get("instruction", [None])[0] == expected.instruction

    envwrap.convert(path, tmp_path / "out", episodes=[0])
    (episode,) = envwrap.load(tmp_path / "out")
    assert len(episode) == steps and (episode.instructions or [None])[-1] == expected.instruction
    assert_equal({name: getattr(episode, name) for name in arrays}, arrays, steps + 1)
