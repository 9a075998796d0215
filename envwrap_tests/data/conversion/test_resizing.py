"""Resizing in `convert`: colours are filtered, depths and masks are not, and intrinsics follow."""

import json

import numpy as np
import pytest
from PIL import Image

import envwrap
from envwrap.data import Episode
from envwrap_tests.support.helpers import assert_same
from envwrap_tests.support.toy_datasets import noted

FOCAL = np.array([[50.0, 0, 31.5], [0, 50, 23.5], [0, 0, 1]])  # of a 48x64 camera, centred


def resized(tmp_path, size, observations, **more):
    episode = Episode.from_arrays(observations, np.zeros((1, 2)), **more)
    summary = envwrap.convert(episode, tmp_path / "out", resize=size)
    return envwrap.load(tmp_path / "out")[0], summary


def twice(row):
    return np.stack([row, row])


def test_colours_equal_pillows_whatever_the_layout(tmp_path):
    frame = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    small = np.asarray(Image.fromarray(frame).resize((32, 24), Image.Resampling.BILINEAR))
    layouts = {"last": lambda x: x, "first": lambda x: np.moveaxis(x, -1, 0), "cameras": twice}
    episode, _ = resized(tmp_path, (24, 32), {key: twice(lay(frame)) for key, lay in layouts.items()})
    assert_same(episode.observations, {key: twice(lay(small)) for key, lay in layouts.items()})


@pytest.mark.parametrize("size", [(16, 16), (21, 33), (96, 128)])
def test_a_pixel_still_shows_the_point_that_the_intrinsics_say(size, tmp_path):
    rows, columns = np.mgrid[:48, :64]
    rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(FOCAL).T
    depth = np.where(columns < 30, 1.0, 3.0).astype(np.float32)
    mask = np.where(rows < 20, 10, 200).astype(np.uint8)[..., None]
    observations = {"rgb": np.zeros((48, 64, 3), np.uint8), "depth": depth, "mask": mask}
    observations |= {"point_cloud": rays * depth[..., None], "intrinsics": FOCAL}
    episode, _ = resized(tmp_path, size, {key: twice(row) for key, row in observations.items()})
    new = {key: values[0] for key, values in episode.observations.items()}
    assert set(new["depth"].flat) == {1, 3} and set(new["mask"].flat) == {10, 200}
    assert_same(new["point_cloud"][..., 2], new["depth"])
    projected = new["point_cloud"] @ new["intrinsics"].T
    error = projected[..., 1::-1] / projected[..., 2:] - np.moveaxis(np.mgrid[: size[0], : size[1]], 0, -1)
    assert (abs(error) <= np.divide(size, (48, 64)) / 2 + 1e-9).all()  # half of an old pixel
    assert_same(new["intrinsics"][:2, 2], (np.array(size[::-1]) - 1) / 2, 1e-9)


def test_each_cameras_intrinsics_follow_wherever_they_are_kept(tmp_path):
    cameras = {
        "front_rgb": np.zeros((2, 48, 64, 3), np.uint8),
        "wrist_rgb": np.zeros((2, 96, 128, 3), np.uint8),
    }
    meta = {
        "camera_info": json.dumps({"front": {"intrinsics": FOCAL.tolist()}}),
        "env_args": {"env_kwargs": {"camera_heights": [48, 96], "camera_widths": 64}},
    }
    infos = {"wrist_camera_intrinsics": FOCAL[None], "side_intrinsics": FOCAL[None]}
    extras = {"front_intrinsics": FOCAL}
    episode, summary = resized(tmp_path, (24, 32), cameras, infos=infos, extras=extras, meta=meta)
    assert json.loads(episode.meta["camera_info"])["front"]["intrinsics"][0] == [25, 0, 15.5]
    assert (
        episode.extras["front_intrinsics"][0, 0] == 25
        and episode.infos["wrist_camera_intrinsics"][0, 0, 0] == 12.5
    )
    assert episode.meta["env_args"]["env_kwargs"] == {"camera_heights": [24, 24], "camera_widths": 32}
    assert noted(summary, "their camera is unknown: side_intrinsics")


def test_stretching_and_other_planes_are_told_and_bad_sizes_refused(tmp_path):
    observations = {"rgb": np.zeros((2, 48, 64, 3), np.uint8), "tokens": np.zeros((2, 77, 32))}
    episode, summary = resized(tmp_path, 32, observations)
    assert episode.observations["tokens"].shape == (2, 77, 32) and noted(summary, "keep their size: tokens")
    assert noted(summary, "are stretched: rgb")
    for size in (0, (1, 2, 3), 10**6, 2.5):
        with pytest.raises(ValueError, match="resize"):
            resized(tmp_path, size, observations)
    with pytest.raises(ValueError, match="no images to resize"):
        resized(tmp_path / "other", 8, {"state": np.ones((2, 3))})


@pytest.mark.slow
def test_a_tabletop_recordings_depth_still_gives_its_points(make, tmp_path):
    options = {"cameras": ["front"], "point_cloud": True, "img_size": 96, "record": tmp_path / "recorded"}
    env = make("tabletop_open_drawer", **options)
    expert = envwrap.expert(env)
    env.step(expert(*env.reset(seed=0))), env.close()
    envwrap.convert(tmp_path / "recorded", tmp_path / "out", resize=32)  # new centres are old ones too
    (episode,) = envwrap.load(tmp_path / "out")
    first_step = {name: values[0] for name, values in episode.infos.items()}
    for row, info in enumerate((episode.meta["reset_info"], first_step)):
        pose, intrinsics, near, far = (
            np.array(info[f"front_camera_{name}"]) for name in ("extrinsics", "intrinsics", "near", "far")
        )
        rows, columns = np.mgrid[:32, :32]
        rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(intrinsics).T
        metres = near + (far - near) * episode.observations["front_depth"][row]
        points = rays * metres[..., None] @ pose[:3, :3].T + pose[:3, 3]
        assert_same(points, episode.observations["front_point_cloud"][row], 1e-4)
