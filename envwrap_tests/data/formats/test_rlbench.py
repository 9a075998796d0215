"""RLBench's and PerAct's folders, read and written with plain libraries."""

import pickle
import shutil
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import envwrap
from envwrap.data.episode import Episode
from envwrap.data.errors import Notes
from envwrap.data.formats.base import Output
from envwrap.data.formats.rlbench import layout
from envwrap.data.formats.rlbench import writer as rlbench_writer
from envwrap.data.formats.rlbench.format import FORMAT
from envwrap.data.lazy import LazyEpisode
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toy_datasets import (
    Script,
    assert_identical,
    contents,
    record,
    unpickled,
)


@pytest.fixture
def rlbench_classes(monkeypatch):
    """Empty classes under RLBench's names, so that plain pickle reads and writes its demos."""
    classes = []
    for module, name in (("rlbench.demo", "Demo"), ("rlbench.backend.observation", "Observation")):
        classes.append(type(name, (), {"__module__": module}))
        monkeypatch.setitem(sys.modules, module, types.SimpleNamespace(**{name: classes[-1]}))
    monkeypatch.setitem(sys.modules, "rlbench", types.SimpleNamespace())
    return classes


def reaching(variation):
    steps = np.arange(3)
    observations = {
        "front_rgb": np.full((3, 4, 4, 3), 9, np.uint8),
        "front_depth": np.full((3, 4, 4), 0x010203 / (2**24 - 1), np.float32),
        "front_mask": np.full((3, 4, 4), 0x010203, np.int32),
        "front_point_cloud": np.zeros((3, 4, 4, 3), np.float32),
        "joint_positions": np.outer(steps, np.ones(7)),
        "gripper_open": np.ones((3, 1)),
        "mesh_points": {"red block": steps[:, None, None] * np.ones((3, 5, 3))},
    }
    infos = {"front_camera_intrinsics": np.stack([np.eye(3)] * 3), "front_camera_near": np.full(3, 0.01)}
    at_reset = {"variation_index": variation, "descriptions": [f"reach {variation}", "go"], "scene_seed": 7}
    return Script(
        observations, np.outer(steps[1:] + 100, np.ones(8)), np.ones(2), infos=infos, reset_info=at_reset
    )


def record_reaching(folder, name="tabletop_reach", **recipe):
    return record(folder, [reaching(2), reaching(0), reaching(2)], {"name": name, **recipe})


@pytest.mark.usefixtures("rlbench_classes")
def test_rlbench_folders(tmp_path):
    source = record_reaching(tmp_path / "source", action_mode="joint_position")
    before = contents(source)
    envwrap.convert(source, tmp_path / "out", "rlbench")
    assert contents(source) == before
    home = tmp_path / "out/reach/variation2"
    folder = home / "episodes/episode1"
    assert unpickled(home / "variation_descriptions.pkl") == ["reach 2", "go"]
    assert {path.name for path in folder.glob("*/")} >= {"front_rgb", "mesh_points"} and not list(
        folder.glob("wrist*")
    )
    colors = [Image.open(folder / f"front_{kind}/2.png").getpixel((0, 0)) for kind in ("depth", "mask")]
    assert colors == [(1, 2, 3), (3, 2, 1)]
    assert unpickled(folder / "mesh_points/2.pkl")["red block"].tolist() == [[2, 2, 2]] * 5
    demo = unpickled(folder / "low_dim_obs.pkl")
    assert_same(demo.random_seed, np.random.RandomState(7).get_state())  # for RLBench's `reset_to_demo`
    frames = demo._observations
    assert [frame.joint_positions[0] for frame in frames] == [0, 1, 2]
    assert [frame.misc.get("joint_position_action", [None])[0] for frame in frames] == [None, 101, 102]
    assert (frames[0].front_rgb, frames[0].joint_forces, frames[0].misc["variation_index"]) == (None, None, 2)
    assert frames[0].misc["front_camera_intrinsics"].shape == (3, 3) and type(frames[0].gripper_open) is float

    expected = reaching(0).observations
    del expected["front_point_cloud"]
    episodes = envwrap.load(tmp_path / "out")
    assert [episode.meta["reset_info"]["variation_index"] for episode in episodes] == [0, 2, 2]
    assert_identical(episodes[0].observations, expected)


@pytest.mark.usefixtures("rlbench_classes")
def test_peract_folders_and_actions_that_are_no_joint_targets(tmp_path):
    envwrap.convert(record_reaching(tmp_path / "source", "rlbench_reach"), tmp_path / "out", "peract")
    folders = sorted(tmp_path.glob("out/reach/all_variations/episodes/episode*"))
    assert [unpickled(folder / "variation_number.pkl") for folder in folders] == [2, 0, 2]
    assert unpickled(folders[1] / "variation_descriptions.pkl") == ["reach 0", "go"]
    last = unpickled(folders[0] / "low_dim_obs.pkl")._observations[-1]
    assert "joint_position_action" not in last.misc and (last.misc["action"][0], last.ignore_collisions) == (
        102,
        0,
    )


def test_writing_an_rlbench_demo_leaves_the_episode_in_memory_alone(tmp_path):
    script, expected = reaching(0), reaching(0)
    meta = {"images": {"front_rgb": -1}, "reset_info": script.reset_info}
    fields = {"observations": script.observations, "actions": script.actions}
    episode = LazyEpisode(2, fields.get, True, False, meta)
    FORMAT.write([Episode(FORMAT.arrange(episode, Notes()))], Output(tmp_path / "out", Notes()))
    assert_same(vars(script), vars(expected))
    assert_identical(Episode(episode).observations, expected.observations)
    assert len(list(tmp_path.glob("out/*/*/*/episode0/mesh_points/*.pkl"))) == 3


def test_one_rlbench_writer_does_not_wait_for_another(tmp_path, monkeypatch):
    both_encoding, encode = threading.Barrier(2, timeout=60), rlbench_writer.encode_png
    monkeypatch.setattr(
        rlbench_writer, "encode_png", lambda colors: (both_encoding.wait(), encode(colors))[1]
    )
    sources = [record_reaching(tmp_path / name, f"rlbench_{name}") for name in ("reach", "push")]
    (tmp_path / "out").mkdir()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda source: envwrap.convert(source, tmp_path / "out", "rlbench"), sources))
    tasks = [episode.meta["task"] for episode in envwrap.load(tmp_path / "out")]
    assert tasks == ["push"] * 3 + ["reach"] * 3


def test_tasks_share_an_rlbench_folder(tmp_path):
    for name in ("reach", "push"):
        envwrap.convert(record_reaching(tmp_path / name, f"rlbench_{name}"), tmp_path / "out", "rlbench")
    envwrap.convert(tmp_path / "reach", tmp_path / "out", "peract", max_episodes=1, overwrite=True)
    assert [episode.meta["task"] for episode in envwrap.load(tmp_path / "out")] == ["push"] * 3 + ["reach"]


def test_old_rlbench_demos_take_their_actions_from_the_next_frame(rlbench_classes, tmp_path):
    demo_class, frame_class = rlbench_classes
    folder, demo = tmp_path / "task/variation3/episodes/episode0", demo_class()
    (folder / "mesh_points").mkdir(parents=True)
    demo._observations, demo.random_seed = (
        [frame_class() for _ in range(3)],
        np.random.RandomState(0).get_state(),
    )
    for step, frame in enumerate(demo._observations):
        vars(frame).update(
            joint_positions=np.full(7, float(step)), gripper_open=step % 2.0, front_rgb=None, misc={}
        )
        (folder / f"mesh_points/{step}.pkl").write_bytes(
            pickle.dumps({f"lamp_[{step}.0, 0.0]": np.ones((2, 3))})
        )
    (folder / "low_dim_obs.pkl").write_bytes(pickle.dumps(demo))
    (folder.parent.parent / "variation_descriptions.pkl").write_bytes(pickle.dumps(["light it"]))
    (episode,) = envwrap.load(tmp_path / "task")
    assert episode.actions[:, -2:].tolist() == [[1, 1], [2, 0]] and episode.rewards is None
    assert episode.meta["reset_info"] == {
        "lang_goal": "light it",
        "descriptions": ["light it"],
        "variation_index": 3,
    }
    assert episode.observations["mesh_points"]["lamp"].shape == (3, 2, 3)

    before = contents(tmp_path / "task")
    envwrap.convert(tmp_path / "task", tmp_path / "out", "rlbench")
    assert contents(tmp_path / "task") == before
    again = tmp_path / "out" / folder.relative_to(tmp_path)
    assert list(unpickled(again / "mesh_points/2.pkl")) == ["lamp_[2.0, 0.0]"]
    assert_same(unpickled(again / "low_dim_obs.pkl").random_seed, demo.random_seed)
    shutil.copytree(again / "mesh_points", again.with_name("episode1") / "mesh_points")
    with pytest.raises(ValueError, match=r"episode1/low_dim_obs\.pkl"):  # what a crashed generator leaves
        list(envwrap.load(tmp_path / "out"))


def test_rlbench_depth_and_masks_keep_all_24_bits():
    numbers = np.concatenate(
        [np.arange(0, 1 << 24, 37), np.arange(1 << 23, (1 << 23) + 999), [(1 << 24) - 1]]
    )
    colors = np.stack([numbers >> 16, numbers >> 8, numbers], -1).astype(np.uint8)[None]
    assert_same(layout.from_colors("mask", colors[..., ::-1])[0], numbers)
    for kind in ("depth", "mask"):
        assert_same(layout.to_colors(f"front_{kind}", layout.from_colors(kind, colors)), colors)
    with pytest.raises(ValueError, match="not in metres"):
        layout.to_colors("front_depth", np.full((2, 2), 2.5))
