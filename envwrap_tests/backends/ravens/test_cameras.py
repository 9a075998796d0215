"""The Ravens cameras, against PyBullet's own, and scanned objects."""

import math
import shutil
from pathlib import Path

import numpy as np
import pybullet_data
import pytest
from PIL import Image
from scipy import ndimage

import envwrap
from envwrap.backends.ravens.client import pybullet
from envwrap.backends.ravens.objects.colors import COLORS
from envwrap.backends.ravens.objects.scans import ScannedObjects
from envwrap.backends.ravens.rendering.fast import RavensFastRenderer
from envwrap.core.poses import pose_from_vector
from envwrap_tests.support.helpers import assert_same

CELL_SIZE = 0.003125
# As CLIPort has them.
CAMERAS = {
    "front": ((1, 0, 0.75), (math.pi / 4, math.pi, -math.pi / 2)),
    "left": ((0, 0.5, 0.75), (math.pi / 4.5, math.pi, math.pi / 4)),
    "right": ((0, -0.5, 0.75), (math.pi / 4.5, math.pi, 3 * math.pi / 4)),
}


def pybullets_images(client, position, angles):
    axes = np.reshape(pybullet.getMatrixFromQuaternion(pybullet.getQuaternionFromEuler(angles)), (3, 3))
    view = pybullet.computeViewMatrix(position, position + axes[:, 2], -axes[:, 1])
    projection = pybullet.computeProjectionMatrixFOV(math.degrees(2 * math.atan(240 / 450)), 4 / 3, 0.01, 10)
    _, _, color, buffer, segmentation = pybullet.getCameraImage(
        640, 480, view, projection, physicsClientId=client
    )
    depth = 0.1 / (10 - np.reshape(buffer, (480, 640)).astype(float) * 9.99)
    return np.reshape(color, (480, 640, 4))[..., :3], depth, np.reshape(segmentation, (480, 640))


def away_from_edges(depth, segmentation):
    smooth = ndimage.maximum_filter(np.abs(ndimage.laplace(depth)), 3) < 0.002
    return smooth & (ndimage.maximum_filter(segmentation, 3) == ndimage.minimum_filter(segmentation, 3))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["place_red_in_green", "packing_seen_google_objects_seq"])
def test_depth_segmentation_and_colours_are_pybullets(make, name):
    fast, native = (
        make(f"ravens_{name}", segmentation=True, **more)
        for more in ({}, {"renderer": "native", "img_size": 8})
    )
    fast.reset(seed=1), native.reset(seed=1)
    seen, _ = (env.step(envwrap.expert(env)())[0] for env in (fast, native))
    assert {key: (value.shape, value.dtype.name) for key, value in seen.items()} == {
        "color": ((3, 480, 640, 3), "uint8"),
        "depth": ((3, 480, 640), "float32"),
        "segmentation": ((3, 480, 640), "int32"),
    }
    for k, camera in enumerate(CAMERAS.values()):
        color, depth, segmentation = pybullets_images(native.unwrapped.client_id, *camera)
        inner = away_from_edges(depth, segmentation)
        assert inner.mean() > 0.9 and (inner & (segmentation > 3)).sum() > 1000
        assert np.abs(seen["depth"][k] - depth)[inner].max() < 0.002
        assert np.array_equal(seen["segmentation"][k][inner], segmentation[inner])
        assert np.abs(seen["color"][k].astype(int) - color)[inner & (segmentation > 3)].mean() < 15


@pytest.mark.parametrize("renderer", ["fast", "native"])
def test_the_exposed_parameters_put_pixels_back_on_the_table(make, renderer):
    env = make(
        "ravens_block_insertion",
        img_size=(90, 130),
        cameras=[*CAMERAS, "top"],
        segmentation=True,
        renderer=renderer,
    )
    seen, _ = env.reset(seed=0)
    for k, camera in enumerate(env.unwrapped.camera_parameters().values()):
        rows, columns = np.nonzero(seen["segmentation"][k] == 1)
        points, depth = (
            np.linalg.solve(camera["intrinsics"], [columns, rows, np.ones(len(rows))]),
            seen["depth"][k],
        )
        points[2 * camera["orthographic"] :] *= depth[rows, columns]
        x, y, z = pose_from_vector([*camera["position"], *camera["rotation"]]).apply(points.T).T
        assert np.percentile(np.abs(z), 99) < 2e-4
        np.testing.assert_allclose([x.min(), x.max(), y.min(), y.max()], [0.25, 0.75, -0.5, 0.5], atol=0.02)


@pytest.mark.parametrize(
    "options", [{}, {"renderer": "native", "img_size": 8}, {"heightmap": "fused"}], ids=str
)
def test_the_heightmap_has_each_block_at_its_true_place(make, options):
    seen, info = make("ravens_stack_block_pyramid", **{"heightmap": True, **options}).reset(seed=0)
    color, height = seen["heightmap"][..., :3], seen["heightmap"][..., 3]
    assert (
        seen["heightmap"].shape == (320, 160, 6) and (seen["heightmap"][..., 3:] == height[..., None]).all()
    )
    tops, count = ndimage.label(height > 0.03)
    assert count == 6 and np.median(height) < 1e-4
    blocks = list(info["objects"].values())[1:]
    for block, name in zip(blocks, ["purple", "blue", "green", "yellow", "orange", "red"], strict=True):
        x, y, z = block["position"]
        row, column = int((y + 0.5) / CELL_SIZE), int((x - 0.25) / CELL_SIZE)
        middle = (np.argwhere(tops == tops[row, column]).mean(axis=0) + 0.5) * CELL_SIZE + (-0.5, 0.25)
        assert math.dist(middle, (y, x)) < (0.002 if "heightmap" in options else 0.0007)
        assert height[row, column] == pytest.approx(z + 0.02, abs=3e-4)
        np.testing.assert_allclose(
            color[row, column] / color[row, column].sum(),
            np.divide(COLORS[name], sum(COLORS[name])),
            atol=0.01,
        )


def test_pixels_are_the_heightmaps_colours_and_render_is_the_front(make):
    seen, _ = make("ravens_packing_shapes", heightmap=True).reset(seed=0)
    env = make("ravens_packing_shapes", obs_type="pixels")
    for seed in (5, 0):  # what was rendered before leaves no trace
        pixels, _ = env.reset(seed=seed)
    assert_same(pixels.transpose(1, 2, 0), seen["heightmap"][..., :3])
    assert_same(env.render(), seen["color"][0])


def test_only_the_frames_asked_for_are_rendered(make, monkeypatch):
    shown, show = [], RavensFastRenderer.update_scene
    monkeypatch.setattr(RavensFastRenderer, "update_scene", lambda *given: shown.append(show(*given)))
    for obs_type, frames in (("states", 0), ("dict", 2)):
        env = make("ravens_stack_block_pyramid", obs_type=obs_type, action_repeat=2, img_size=16)
        env.reset(seed=0)
        env.step(envwrap.expert(env)())
        assert len(shown) == frames


def test_only_colours_are_stacked_and_recorded_as_images(make, tmp_path):
    env = make("ravens_block_insertion", frame_stack=2, img_size=(6, 8), segmentation=True, record=tmp_path)
    seen, _ = env.reset(seed=0)
    assert [value.shape for value in seen.values()] == [(3, 6, 8, 6), (2, 3, 6, 8), (2, 3, 6, 8)]
    assert env.observation_space.contains(seen)
    env.step(envwrap.expert(env)())
    assert envwrap.load(tmp_path)[0].meta["images"] == {"color": -1}


def scans(folder, layout, count=6):
    """PyBullet's textured duck, brought to the size of a toy."""
    data = Path(pybullet_data.getDataPath())
    lines = [line.split() for line in (data / "duck.obj").read_text().splitlines()]
    scaled = [["v", *(float(x) / 9 for x in line[1:])] if line[:1] == ["v"] else line for line in lines]
    for k in range(count):
        shape, texture = (folder / path.format(f"Duck_{k}") for path in layout)
        shape.parent.mkdir(parents=True, exist_ok=True), texture.parent.mkdir(parents=True, exist_ok=True)
        shape.write_text("\n".join(" ".join(map(str, line)) for line in scaled))
        Image.open(data / "duckCM.png").resize((128, 128)).save(texture)
    return folder


CLIPORTS = "meshes_fixed/{}.obj", "textures/{}.png"
GOOGLES = "{}/meshes/model.obj", "{}/materials/textures/texture.png"


def test_scanned_objects_are_textured_and_can_be_packed(make, tmp_path):
    options = {"assets": scans(tmp_path, CLIPORTS), "cameras": "front", "segmentation": True, "mode": "test"}
    fast, native = (
        make("ravens_packing_unseen_google_objects_seq", renderer=r, **options) for r in ("fast", "native")
    )
    (ours, info), (theirs, _) = fast.reset(seed=0), native.reset(seed=0)
    assert info["assets"] == "scanned" and any(f"duck {k}" in info["lang_goal"] for k in (2, 5))
    ducks = ndimage.binary_erosion(theirs["segmentation"][0] > 4)
    hues = [
        image[ducks] / image[ducks].sum(axis=1, keepdims=True).clip(1)
        for image in (ours["color"][0], theirs["color"][0])
    ]
    beak = hues[1][:, 0] > 0.62
    assert (
        beak.sum() > 10 and (hues[0][beak, 0] > 0.6).mean() > 0.8 and np.abs(hues[0] - hues[1]).mean() < 0.02
    )
    assert fast.step(envwrap.expert(fast)())[4]["success"]


def test_googles_own_layout_and_bad_folders(tmp_path):
    with pytest.raises(ValueError, match="at least 6 scanned objects"):
        envwrap.make("ravens_packing_seen_google_objects_seq", assets=tmp_path)
    found = ScannedObjects(scans(tmp_path, GOOGLES))
    assert found.names == [f"duck {k}" for k in range(6)] and found.make("duck 0", 0.1)[0].size.max() < 0.1
    (tmp_path / "Duck_1/meshes/model.obj").write_text("v 0 0 0\nf 1 2 3")
    with pytest.raises(ValueError, match=r"Cannot read the mesh .*Duck_1"):
        found.make("duck 1", 0.1)
    shutil.rmtree(tmp_path / "Duck_2/materials")
    with pytest.raises(ValueError, match="'duck 2' lacks its texture"):
        ScannedObjects(tmp_path)
