"""Relabelling PushT's rewards in `convert`."""

import json

import numpy as np
import shapely
import zarr

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support.helpers import assert_same, play
from envwrap_tests.support.toy_datasets import (
    assert_identical,
    noted,
)


def covered(pose, goal):
    def shape(x, y, angle):
        block = shapely.box(-60, 0, 60, 30) | shapely.box(-15, 30, 15, 120)
        return shapely.affinity.translate(
            shapely.affinity.rotate(block, angle, (0, 0), use_radians=True), x, y
        )

    return (shape(*pose) & shape(*goal)).area / 6300


def test_relabelling_gives_early_lerobots_tree(tmp_path, monkeypatch):
    monkeypatch.delattr("pymunk.Space")  # geometry is enough
    goal = (300, 200, 1.0)
    poses = np.float32(
        [
            [90, 90, 0],
            [100, 100, 0],
            [280, 200, 1.2],
            [295, 200, 1.0],
            goal,
            [290, 205, 1 + 4 * np.pi],
            goal,
            [300, 190, 1],
        ]
    )
    images = np.random.default_rng(0).integers(0, 256, (8, 96, 96, 3))
    root = zarr.open_group(tmp_path / "source", mode="w", zarr_format=2)
    arrays = {"img": images, "state": np.hstack([poses[:, :2] + 7, poses]), "action": poses[:, :2] + 1}
    for name, values in arrays.items():
        root.create_array(f"data/{name}", data=values.astype(np.float32))
    root.create_array("meta/episode_ends", data=np.array([1, 5, 8]))
    flags = "--to tensordict --relabel pusht --goal 300,200,1"
    assert main(["convert", str(tmp_path / "source"), str(tmp_path / "out"), *flags.split()]) == 0

    def leaf(name):
        path = tmp_path / "out" / f"{name}.memmap"
        about = json.loads(path.with_name("meta.json").read_text())[path.stem]
        return np.fromfile(path, about["dtype"].removeprefix("torch.")).reshape(about["shape"])

    now = np.array([1, 2, 3, 5, 6])
    for home, steps in (("observation", now), ("next/observation", now + 1)):
        assert_identical(leaf(f"{home}/image"), images[steps].transpose(0, 3, 1, 2).astype(np.uint8))
        assert_identical(leaf(f"{home}/state"), poses[steps, :2] + 7)
        assert_identical(leaf(f"{home}/block_pose"), poses[steps])
    assert_identical(leaf("action"), poses[now, :2] + 1)
    assert (leaf("episode").tolist(), leaf("frame_id").tolist()) == ([0, 0, 0, 1, 1], [0, 1, 2, 0, 1])
    rewards = np.float32([[min(covered(pose, goal) / 0.95, 1)] for pose in poses[now + 1].tolist()])
    assert_same(leaf("next/reward"), rewards, 1e-6)
    assert leaf("next/reward").dtype == np.float32 and leaf("next/reward")[2] == 1
    flags = {
        name: leaf(f"next/{name}")[:, 0].tolist() for name in ("success", "done", "terminated", "truncated")
    }
    assert list(flags.values()) == [[0, 0, 1, 1, 0], [0, 0, 1, 0, 1], [0, 0, 1, 0, 0], [0, 0, 0, 0, 1]]


def test_relabelling_a_recording_gives_the_envs_own_rewards(make, tmp_path):
    env = make("pusht", goal=(200, 300, 0.5), dtype="float64", record=tmp_path / "source")
    (
        env.reset(options={"state": [150, 250, 205, 300, 0.4]}),
        play(env, [np.array([260.0, 340])] * 6),
        env.close(),
    )
    envwrap.convert(tmp_path / "source", tmp_path / "out", relabel="pusht")
    recorded, relabelled = (envwrap.load(tmp_path / name)[0] for name in ("source", "out"))
    assert len(set(recorded.rewards)) > 2
    assert_same(relabelled.rewards, recorded.rewards, 1e-9)
    assert noted(
        envwrap.convert(tmp_path / "source", tmp_path / "far", relabel="pusht", goal=(400, 90, 0)),
        "check the goal",
    )
