"""The entries of `obs_type="dict"`: colour, depth, segmentation and the heightmap."""

from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envwrap.backends.ravens.options import RavensOptions
from envwrap.backends.ravens.rendering.cameras import TOP_HEIGHT, get_camera
from envwrap.backends.ravens.rendering.fast import RavensFastRenderer
from envwrap.backends.ravens.rendering.native import BulletRenderer
from envwrap.backends.ravens.workspace import CELL_SIZE, HEIGHTMAP_SIZE, HIGH, LOW
from envwrap.core.cameras import Camera
from envwrap.core.poses import Z
from envwrap.core.spaces import Space, with_channel_axis

RavensRenderer: TypeAlias = RavensFastRenderer | BulletRenderer
_Heightmap: TypeAlias = tuple[NDArray[Any], NDArray[np.floating]]  # colours and heights


def sensor_spaces(shape: tuple[int, ...], options: RavensOptions) -> dict[str, Space]:
    """Return the space of each entry. `shape` is (cameras, height, width)."""
    entries: dict[str, Space] = {
        "color": with_channel_axis(spaces.Box(0, 255, (*shape, 3), np.uint8), -1),
        "depth": spaces.Box(0, 20, shape, np.float32),
    }
    if options.segmentation:
        # Not uint8, or the images of three cameras would be taken for one RGB image.
        entries["segmentation"] = spaces.Box(-1, 255, shape, np.int32)
    if options.heightmap:
        entries["heightmap"] = with_channel_axis(spaces.Box(0, 255, (*HEIGHTMAP_SIZE, 6), np.float32), -1)
    return entries


def read_sensors(renderer: RavensRenderer, cameras: list[Camera], options: RavensOptions) -> dict[str, Any]:
    """Render each entry."""
    depths, segmentation = zip(*map(renderer.render_depth_and_segmentation, cameras), strict=True)
    colors = [renderer.render_rgb(camera) for camera in cameras]
    entries = {"color": np.array(colors), "depth": np.array(depths)}
    if options.segmentation:
        entries["segmentation"] = np.array(segmentation)
    if options.heightmap:
        fused = options.heightmap == "fused"
        color, height = _fuse(cameras, entries["color"], entries["depth"]) if fused else _from_above(renderer)
        entries["heightmap"] = np.dstack([color, height, height, height]).astype(np.float32)
    return entries


def _from_above(renderer: RavensRenderer) -> _Heightmap:
    """Return the heightmap that the camera `top` sees."""
    camera = get_camera("top", HEIGHTMAP_SIZE)
    color, (depth, _) = renderer.render_rgb(camera), renderer.render_depth_and_segmentation(camera)
    return color, np.maximum(TOP_HEIGHT - depth, 0)


def _fuse(cameras: list[Camera], colors: NDArray[np.uint8], depths: NDArray[np.float32]) -> _Heightmap:
    """Return the heightmap that is built from the cameras' point clouds, as in CLIPort.

    Each camera gives a cell its highest point. The cell takes the greatest of these heights, and their mean
    colour.
    """
    cell_count = HEIGHTMAP_SIZE[0] * HEIGHTMAP_SIZE[1]
    heights, total, views = np.zeros(cell_count), np.zeros((cell_count, 3)), np.zeros(cell_count)
    for camera, color, depth in zip(cameras, colors, depths, strict=True):
        points = camera.unproject(depth).reshape(-1, 3)
        # The mat is at the very bottom of the bounds, where rounding would leave holes in it.
        inside = np.flatnonzero(((points >= LOW - (0, 0, 5e-4)) & (points < HIGH)).all(axis=1))
        inside = inside[np.argsort(-points[inside, Z], kind="stable")]
        columns, rows = ((points[inside, :2] - LOW[:2]) // CELL_SIZE).astype(int).T
        cells, highest = np.unique(rows * HEIGHTMAP_SIZE[1] + columns, return_index=True)
        heights[cells] = np.maximum(heights[cells], points[inside[highest], Z])
        total[cells] += color.reshape(-1, 3)[inside[highest]]
        views[cells] += 1
    mean_color = np.rint(total / np.maximum(views, 1)[:, None])
    return mean_color.reshape(*HEIGHTMAP_SIZE, 3), heights.reshape(HEIGHTMAP_SIZE)
