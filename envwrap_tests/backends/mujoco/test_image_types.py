"""Depth and segmentation as observations, and the cameras' matrices."""

import base64
import io
import json
import re

import gymnasium
import mujoco
import numpy as np
import pytest
from dm_control import suite
from PIL import Image

import envwrap
from envwrap.cli.main import main
from envwrap_tests.support.helpers import assert_same, random_actions
from envwrap_tests.support.vector_checks import assert_like_singles

TYPES = ["rgb", "depth", "segmentation"]
GEOM = int(mujoco.mjtObj.mjOBJ_GEOM)


def points_of(depth, intrinsics, pose):
    rows, columns = np.indices(depth.shape)
    rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(intrinsics).T
    return (rays * depth[..., None]) @ pose[:3, :3].T + pose[:3, 3]


@pytest.mark.parametrize("distractions", [None, "hard"])
@pytest.mark.parametrize(
    ("name", "camera"),
    [
        ("dmc_walker_walk", None),
        ("dmc_cartpole_swingup", -1),
        ("dmc_quadruped_walk", None),
        ("gym:Ant-v5", None),
        ("gym:Hopper-v5", "track"),
        ("tabletop_push_button", "left_shoulder"),
        ("kitchen_kettle", -1),
    ],
)
def test_depth_unprojects_onto_the_floor(make, name, camera, distractions):
    options = {"cameras": camera, "img_size": (48, 64), "image_types": TYPES, "distractions": distractions}
    env = make(name, seed=1, **options)
    env.reset()
    seen, base = env.step(np.zeros(env.action_space.shape))[0], env.unwrapped
    model, data = (base.mj_model, base.mj_data) if hasattr(base, "mj_model") else (base.model, base.data)
    floor = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)[0]
    on_floor = (
        (seen["segmentation"][0] == floor) & (seen["segmentation"][1] == GEOM) & (seen["depth"][0] < 20)
    )
    points = points_of(seen["depth"][0], *base.camera_matrices(camera, (48, 64)))[on_floor]
    assert len(points) > 30
    assert np.abs(points[:, 2] - data.geom_xpos[floor, 2]).max() < 1e-4


def test_the_matrices_and_images_are_dm_controls(make, gl):
    from dm_control.mujoco import Camera

    ours = make(
        "dmc_walker_walk", seed=0, image_types=TYPES, cameras=[0, 1], img_size=(60, 80), channels_last=True
    )
    theirs = suite.load("walker", "walk", {"random": 0})
    seen, _ = ours.reset()[0], theirs.reset()
    for camera in range(2):
        intrinsics, pose = ours.unwrapped.camera_matrices(camera, (60, 80))
        projection = intrinsics @ np.linalg.inv(pose)[:3]
        np.testing.assert_allclose(projection, -Camera(theirs.physics, 60, 80, camera).matrix, atol=1e-3)
        segmentation = theirs.physics.render(60, 80, camera, segmentation=True)
        assert (seen["segmentation"][..., 2 * camera : 2 * camera + 2] != segmentation).mean() < 0.005
        depth = theirs.physics.render(60, 80, camera, depth=True)
        assert np.median(np.abs(seen["depth"][..., camera] / depth - 1)) < 0.01
    theirs.physics.free()


def test_an_orthographic_camera_is_refused(make):
    env = make("dmc_walker_walk")
    env.physics.model.cam_projection[0] = mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC
    with pytest.raises(ValueError, match="orthographic"):
        env.unwrapped.camera_matrices(0, 64)


@pytest.mark.parametrize("channels_last", [False, True])
def test_cameras_and_frames_join_along_channels(make, channels_last):
    options = {"cameras": [1, 0], "img_size": (12, 20), "channels_last": channels_last, "frame_stack": 2}
    env, frames = make("dmc_walker_walk", seed=0, obs_type="both", image_types=TYPES[::-1], **options), []
    for act in (env.reset, lambda: env.step(np.ones(6))):
        seen = act()[0]
        frames += [[env.unwrapped.draw(camera, (12, 20), kind) for kind in TYPES] for camera in (1, 0)]
    assert list(seen) == ["state", "pixels", "depth", "segmentation"] and seen in env.observation_space
    for key, images in zip(list(seen)[1:], zip(*frames, strict=True), strict=True):
        assert_same(seen[key] if channels_last else seen[key].transpose(1, 2, 0), np.dstack(images))


def test_which_entries_there_are(make):
    def entries(**options):
        return list(make("dmc_cartpole_swingup", **options).reset()[0])

    assert entries(image_types="depth") == ["depth"]
    assert entries(image_types=["rgb", "depth"], obs_type="dict") == [
        "position",
        "velocity",
        "pixels",
        "depth",
    ]
    assert make("dmc_cartpole_swingup", image_types=["rgb"], obs_type="pixels").reset()[0].shape == (
        3,
        64,
        64,
    )
    env = make("dmc_cartpole_swingup", image_types="depth", obs_type="both", normalize_obs=True)
    assert_same(env.reset()[0]["depth"][0], env.unwrapped.draw(kind="depth"))


def test_threads_equal_single_envs(make):
    options = {
        "image_types": TYPES,
        "cameras": [0, 1],
        "img_size": (12, 20),
        "time_limit": 3,
        "frame_stack": 2,
    }
    envs = make("dmc_walker_walk", 3, seed=3, workers=2, channels_last=True, **options)
    assert "on threads" in repr(envs)
    assert_like_singles(envs, "dmc_walker_walk", 5, channels_last=True, **options)


def test_refusals(make):
    with pytest.raises(ValueError, match="Choose from: rgb, depth, segmentation"):
        make("dmc_walker_walk", image_types=["normal"])
    with pytest.raises(ValueError, match="image_types needs a task on MuJoCo"):
        make("pusht", image_types=TYPES)
    with pytest.raises(ValueError, match="options of its own"):
        make("tabletop_push_button", obs_type="dict", image_types=TYPES)

    class Flipped(gymnasium.Wrapper):
        def render(self):
            return self.env.render()[::-1]

    flipped = Flipped(gymnasium.make("Reacher-v5", render_mode="rgb_array", width=32, height=32))
    with pytest.raises(ValueError, match="changes its images"):
        envwrap.wrap(flipped, image_types=TYPES).reset()


@pytest.fixture
def recording(make, tmp_path):
    options = {"image_types": TYPES, "cameras": [0, 1], "img_size": (32, 48), "time_limit": 4}
    env = make("dmc_walker_walk", seed=0, obs_type="both", record=tmp_path / "run", **options)
    seen = [env.reset()[0], *(env.step(action)[0] for action in random_actions(env.action_space, 4))]
    env.close()
    return tmp_path / "run", {key: np.stack([each[key] for each in seen]) for key in seen[0]}


def test_a_recording_replays(recording, in_process):
    folder, seen = recording
    assert main(["replay", str(folder), "--check"]) == 0
    assert_same({key: envwrap.load(folder)[0].observations[key][:] for key in seen}, seen)


@pytest.mark.parametrize(
    "format", ["robomimic", "minari", "lerobot", "rlds", "zarr", "npz", "tensordict", "d4rl"]
)
def test_a_conversion_keeps_them(recording, tmp_path, format):
    folder, seen = recording
    envwrap.convert(folder, tmp_path / "out", format)
    converted = envwrap.load(tmp_path / "out")[0].observations
    for key in ("depth", "segmentation"):
        assert_same(converted[key][:4], seen[key][:4])


def test_resizing_invents_no_depths_or_ids(recording, tmp_path):
    folder, seen = recording
    envwrap.convert(folder, tmp_path / "out", "envwrap", resize=(16, 24))
    resized = envwrap.load(tmp_path / "out")[0].observations
    for key, channels in (("depth", 2), ("segmentation", 4)):
        assert resized[key].shape == (5, channels, 16, 24) and np.isin(resized[key][:], seen[key]).all()


def test_view_shows_a_picture_of_each_for_each_camera(recording, tmp_path):
    folder, seen = recording
    assert main(["view", str(folder), "--out", str(tmp_path / "page.html")]) == 0
    text = (tmp_path / "page.html").read_text()
    cameras = dict(json.JSONDecoder().raw_decode(text, re.search('"cameras":', text).end())[0])
    shown = {
        name: np.asarray(Image.open(io.BytesIO(base64.b64decode(each[0])))) for name, each in cameras.items()
    }
    assert list(shown) == [
        f"{key} {camera}" for key in ("pixels", "depth", "segmentation") for camera in (0, 1)
    ]
    assert np.corrcoef(shown["depth 1"].ravel(), 1 / seen["depth"][0, 1].ravel())[0, 1] > 0.99
    is_sky = seen["segmentation"][0, 0] < 0
    assert (
        np.median(shown["segmentation 0"][is_sky]) < 10 and np.median(shown["segmentation 0"][~is_sky]) > 60
    )
