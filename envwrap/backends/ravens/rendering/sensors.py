"""The entries of `obs_type="dict"`."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envwrap.backends.ravens.poses import CELL, GRID, HIGH, LOW, Z
from envwrap.backends.ravens.rendering.cameras import TOP_HEIGHT, Lens
from envwrap.backends.ravens.rendering.fast import FastRenderer
from envwrap.backends.ravens.rendering.native import NativeRenderer
from envwrap.backends.ravens.settings import Settings
from envwrap.core.spaces import with_channel_axis

Renderer: TypeAlias = FastRenderer | NativeRenderer


def sensor_spaces(lenses: Sequence[Lens], settings: Settings) -> dict[str, spaces.Space[Any]]:
    shape = (len(lenses), *lenses[0].size)
    entries: dict[str, spaces.Space[Any]] = {
        "color": with_channel_axis(spaces.Box(0, 255, (*shape, 3), np.uint8), -1),
        "depth": spaces.Box(0, 20, shape, np.float32),
    }
    if settings.segmentation:
        # Not bytes: those of three cameras would pass for one RGB picture.
        entries["segmentation"] = spaces.Box(-1, 255, shape, np.int32)
    if settings.heightmap:
        entries["heightmap"] = with_channel_axis(spaces.Box(0, 255, (*GRID, 6), np.float32), -1)
    return entries


def read_sensors(renderer: Renderer, lenses: Sequence[Lens], settings: Settings) -> dict[str, Any]:
    depths, labels = zip(*map(renderer.geometry, lenses), strict=True)
    entries = {"color": np.array([renderer.color(lens) for lens in lenses]), "depth": np.array(depths)}
    if settings.segmentation:
        entries["segmentation"] = np.array(labels)
    if settings.heightmap:
        fused = settings.heightmap == "fused"
        color, height = _fused(lenses, entries["color"], entries["depth"]) if fused else _from_above(renderer)
        entries["heightmap"] = np.dstack([color, height, height, height]).astype(np.float32)
    return entries


def _from_above(renderer: Renderer) -> tuple[NDArray[Any], NDArray[Any]]:
    lens = Lens("top", GRID)
    return renderer.color(lens), np.maximum(TOP_HEIGHT - renderer.geometry(lens)[0], 0)


def _fused(
    lenses: Sequence[Lens], colors: NDArray[Any], depths: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each view gives a cell its highest point. The cell takes their greatest height and mean colour."""
    cell_count = GRID[0] * GRID[1]
    heights, total, views = np.zeros(cell_count), np.zeros((cell_count, 3)), np.zeros(cell_count)
    for lens, color, depth in zip(lenses, colors, depths, strict=True):
        points = lens.points(depth).reshape(-1, 3)
        # The mat is at the very bottom of the bounds, where rounding would leave holes in it.
        inside = np.flatnonzero(((points >= LOW - (0, 0, 5e-4)) & (points < HIGH)).all(axis=1))
        inside = inside[np.argsort(-points[inside, Z], kind="stable")]
        columns, rows = ((points[inside, :2] - LOW[:2]) // CELL).astype(int).T
        cells, highest = np.unique(rows * GRID[1] + columns, return_index=True)
        heights[cells] = np.maximum(heights[cells], points[inside[highest], Z])
        total[cells] += color.reshape(-1, 3)[inside[highest]]
        views[cells] += 1
    return np.rint(total / np.maximum(views, 1)[:, None]).reshape(*GRID, 3), heights.reshape(GRID)
