"""LeRobot's datasets of both versions, checked with PyArrow and PyAV."""

import io
import json
import shutil

import av
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

import envwrap
from envwrap.data import Episode
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toy_datasets import assert_identical, counting, noted, record, sample, two_counts

GROOT, CAMERA = "lerobot_v2/pick_and_place", "observation.images.pixels"


def about(root, name="info"):
    return json.loads((root / f"meta/{name}.json").read_text())


def table_of(root):
    return pyarrow.parquet.read_table(min(root.glob("data/*/*.parquet")))


def theirs(tmp_path, to="lerobot", columns=None, features=None, renamed=None):
    """One episode of four steps with nothing of envwrap's in it, and with some columns changed."""
    envwrap.convert(record(tmp_path / "source", [counting(4, side=32)]), root := tmp_path / "theirs", to)
    (root / "meta/envwrap_keys.json").unlink()
    info, table, renamed = about(root), table_of(root), renamed or {}
    cells = dict(zip(table.column_names, table.columns, strict=True)) | (columns or {})
    table = pyarrow.table({renamed.get(name, name): values for name, values in cells.items()})
    pyarrow.parquet.write_table(table, min(root.glob("data/*/*.parquet")))
    described = info["features"] | (features or {})
    info["features"] = {renamed.get(name, name): feature for name, feature in described.items()}
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def written(tmp_path, observations, to="lerobot", **meta):
    steps = len(next(iter(observations.values())))
    actions = np.random.default_rng(0).normal(size=(steps, 2)).astype(np.float32)
    episode = Episode.from_arrays(observations=observations, actions=actions, meta=meta)
    return tmp_path / "out", envwrap.convert([episode], tmp_path / "out", to)


def test_a_real_v2_dataset():
    dataset, table = envwrap.load(sample(GROOT)), table_of(sample(GROOT)).to_pydict()
    with pytest.warns(UserWarning, match="egoview is missing"):  # its info.json lists a camera too many
        episode = dataset[0]
    assert (dataset.format, len(dataset)) == ("lerobot-v2", 5)
    assert_same(
        [episode.actions, episode.observations["state"]], [table["action"], table["observation.state"]]
    )
    with av.open(min(sample(GROOT).glob("videos/*/*/*.mp4"))) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert_identical(episode.slice(300, 303).observations["ego_view"], np.stack(frames[300:303]))
    assert episode.meta["robot_type"] == about(sample(GROOT))["robot_type"]


@pytest.mark.filterwarnings("ignore:.*egoview is missing")
@pytest.mark.parametrize("to", ["lerobot", "lerobot-v2"])
def test_a_real_dataset_keeps_its_columns_and_names(to, tmp_path):
    source = sample(GROOT)
    envwrap.convert(source, out := tmp_path / "out", to, keys=["state"], max_episodes=1)
    old, new = table_of(source).to_pydict(), table_of(out).to_pydict()
    for name in ("action", "observation.state", "next.reward", "next.done"):
        assert new[name] == old[name]
        assert about(out)["features"][name]["names"] == about(source)["features"][name].get("names")
    assert about(out)["robot_type"] == about(source)["robot_type"]
    assert about(out, "modality") == about(source, "modality")
    before, after = envwrap.load(source)[0], envwrap.load(out)[0]
    assert after.instructions == before.instructions
    for name in (name for name in old if name.startswith("annotation.")):
        texts = [one.meta["lerobot"]["tasks"][str(one.infos[name][0])] for one in (before, after)]
        assert texts[0] == texts[1]


def test_v2_has_the_files_of_its_version(tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), root := tmp_path / "out", "lerobot-v2-video")
    info = about(root)
    assert (info["codebase_version"], info["total_videos"], info["total_frames"]) == ("v2.1", 2, 5)
    for template in (info["data_path"], info["video_path"]):
        assert (root / template.format(episode_chunk=0, episode_index=1, video_key=CAMERA)).is_file()
    second = json.loads((root / "meta/episodes_stats.jsonl").read_text().splitlines()[1])["stats"]
    assert (second["action"]["min"], np.shape(second[CAMERA]["mean"])) == ([110, 10], (3, 1, 1))


def test_openpis_names_are_read_and_kept(tmp_path):
    root = theirs(
        tmp_path, renamed={"action": "actions", "observation.state": "state", CAMERA: "wrist_image"}
    )
    (episode,) = envwrap.load(root)
    assert episode.actions[:, 0].tolist() == [100, 101, 102, 103]
    assert set(episode.observations) == {"state", "wrist_image"}
    envwrap.convert(root, tmp_path / "copy", "lerobot")
    assert set(table_of(tmp_path / "copy").column_names) >= set(table_of(root).column_names)


def test_unknown_names_must_be_given(tmp_path):
    root = theirs(tmp_path, renamed={"action": "command"})
    with pytest.raises(ValueError, match=r"actions cannot be found.*command.*actions=\[...\]"):
        envwrap.load(root)
    assert envwrap.load(root, actions="command")[0].actions[:, 0].tolist() == [100, 101, 102, 103]


@pytest.mark.parametrize("use_log", [True, False])
def test_depth_as_video_is_in_metres(use_log, tmp_path):
    settings = {"video.depth_min": 0.1, "video.depth_max": 5.0, "video.shift": 3.5, "video.use_log": use_log}
    feature = {"dtype": "video", "shape": [32, 32, 1], "info": {"is_depth_map": True, **settings}}
    root = theirs(tmp_path, "lerobot-video", features={CAMERA: feature})
    metres = np.linspace(0.5, 4.5, 4 * 32 * 32).reshape(4, 32, 32)
    share = np.log((metres + 3.5) / 3.6) / np.log(8.5 / 3.6) if use_log else (metres - 0.1) / 4.9
    with av.open(min(root.glob("videos/*/*/*.mp4")), "w") as file:
        stream = file.add_stream("libx265", 10, options={"x265-params": "lossless=1:keyint=1:log-level=none"})
        stream.pix_fmt, stream.width, stream.height = "gray12le", 32, 32
        for codes in np.rint(4095 * share).astype(np.uint16):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(codes, format="gray12le")))
        file.mux(stream.encode())
    (episode,) = envwrap.load(root)
    assert_same(episode.observations["pixels"][..., 0], metres, 1e-3)
    assert episode.meta["depth"] == {"pixels": 1.0}


def test_depth_as_tiff_is_in_metres_and_stays_depth(tmp_path):
    millimetres = np.arange(32 * 32, dtype=np.uint16).reshape(32, 32) + 500
    Image.fromarray(millimetres).save(tiff := io.BytesIO(), "TIFF")
    feature = {"dtype": "image", "shape": [32, 32, 1], "info": {"is_depth_map": True, "depth_unit": "mm"}}
    cells = [{"bytes": tiff.getvalue(), "path": "frame.tiff"}] * 4
    root = theirs(tmp_path, columns={CAMERA: cells}, features={CAMERA: feature})
    envwrap.convert(root, copy := tmp_path / "copy", "lerobot")
    assert about(copy)["features"][CAMERA]["info"] == {"is_depth_map": True, "depth_unit": "m"}
    assert_same(
        np.asarray(Image.open(io.BytesIO(table_of(copy)[CAMERA][0]["bytes"].as_py()))),
        millimetres / 1000,
        1e-6,
    )
    for path in (root, copy):
        assert_same(envwrap.load(path)[0].observations["pixels"][3, ..., 0], millimetres / 1000, 1e-6)


def test_language_and_unknown_columns_survive(tmp_path):
    message = {"role": "user", "content": "stop", "style": "interjection", "camera": None, "tool_calls": None}
    columns = {
        "language_events": [[], [message], [], []],
        "operator": list("abcd"),
        "force": [[1.0, 2.0]] * 4,
    }
    features = {
        "language_events": {"dtype": "language", "shape": [1], "names": None},
        "operator": {"dtype": "string", "shape": [1], "names": None},
        "force": {"dtype": "float64", "shape": [2], "names": ["x", "y"]},
    }
    root = theirs(tmp_path, columns=columns, features=features)
    infos = envwrap.load(root)[0].infos
    assert json.loads(infos["language_events"][1]) == [message] and infos["operator"].tolist() == list("abcd")
    envwrap.convert(root, copy := tmp_path / "copy", "lerobot")
    assert table_of(copy).select(list(columns)).to_pydict() == columns
    assert {name: about(copy)["features"][name] for name in features} == features


def test_a_missing_video_or_episode_blocks_nothing_else(tmp_path):
    scripts = [counting(2, first) for first in (0, 10, 20)]
    envwrap.convert(record(tmp_path / "source", scripts), root := tmp_path / "theirs", "lerobot-v2-video")
    shutil.rmtree(root / "videos"), (root / "data/chunk-000/episode_000001.parquet").unlink()
    summary = envwrap.convert(root, tmp_path / "out")
    assert noted(summary, f"video of {CAMERA} is missing") and noted(summary, "are missing: 1.")
    assert [episode.observations["state"][0, 0] for episode in envwrap.load(tmp_path / "out")] == [0, 20]


def test_quantiles(tmp_path):
    root, _ = written(tmp_path, {"state": np.zeros((500, 1), np.float32)})
    figures, actions = about(root, "stats")["action"], np.array(table_of(root)["action"].to_pylist())
    for percent in (1, 10, 50, 90, 99):
        assert_same(np.array(figures[f"q{percent:02}"]), np.percentile(actions, percent, 0), 1e-6)


def test_a_state_is_added_and_depth_is_marked(tmp_path):
    observations = {
        "front_rgb": np.zeros((3, 16, 16, 3), np.uint8),
        "front_depth": np.full((3, 16, 16), 0.5, np.float32),
        "task_low_dim_state": np.full((3, 4), 9.0),
        "gripper_open": np.ones((3, 1)),
        "joint_positions": np.zeros((3, 2)),
    }
    root, _ = written(tmp_path, observations, names={"observations/joint_positions": ["hip", "knee"]})
    features = about(root)["features"]
    assert table_of(root)["observation.state"][0].as_py() == [0, 0, 1]
    assert features["observation.state"]["names"] == [
        "joint_positions.hip",
        "joint_positions.knee",
        "gripper_open.0",
    ]
    assert features["observation.front_depth"]["info"] == {"is_depth_map": True}
    assert_identical(envwrap.load(root)[0].observations, observations)


def test_every_second_frame_is_a_keyframe(tmp_path):
    root, _ = written(tmp_path, {"pixels": np.zeros((8, 32, 32, 3), np.uint8)}, "lerobot-video")
    with av.open(min(root.glob("videos/*/*/*.mp4"))) as video:
        assert [frame.key_frame for frame in video.decode(video=0)] == [True, False] * 4
