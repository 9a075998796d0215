"""Where the cup can take hold of an object: the heightmap's pixels that show it, found with a few rays."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from envwrap.backends.arrays import Floats
from envwrap.backends.ravens.poses import CEILING, CELL, GRID, GROUND, LOW
from envwrap.backends.ravens.world import World

_MARGIN = 2  # pixels from an edge, where the object has room for that


def _eroded(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    padded = np.pad(mask, 1)
    return mask & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]


def _silhouette(triangles: Floats, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    image = Image.new("1", (shape[1], shape[0]))
    pen = ImageDraw.Draw(image)
    for corners in np.rint(triangles).reshape(-1, 6).tolist():
        pen.polygon(corners, fill=1)
    return np.array(image, bool)


def grasp_points(world: World, index: int) -> Floats:
    """(n, 3). There are none if the object is covered or outside the workspace."""
    number = world.ids[index]
    low, high = (np.array(world.client.getAABB(number))[:, :2] - LOW[:2]) / CELL
    first, last = np.maximum(np.ceil(low), 0), np.minimum(np.floor(high), np.array(GRID[::-1]) - 1)
    if (first > last).any():
        return np.empty((0, 3))
    spots = LOW[:2] + CELL * np.stack(np.meshgrid(*map(np.arange, first, last + 1)), axis=-1)
    starts, ends = (np.insert(spots.reshape(-1, 2), 2, z, axis=1).tolist() for z in (CEILING, GROUND))
    hits = world.client.rayTestBatch(starts, ends)
    mask = np.reshape([hit[0] == number for hit in hits], spots.shape[:2])
    part = world.bodies[index].model.looks[0]
    if part.surface:  # rays meet its hull, which covers its hollows
        pixels = (world.pose(number).apply(part.corners())[:, :2] - spots[0, 0]) / CELL
        mask &= _silhouette(pixels[part.surface.faces], mask.shape)
    for _ in range(_MARGIN):
        mask = inner if (inner := _eroded(mask)).any() else mask
    heights = np.reshape([hit[3][2] for hit in hits], mask.shape)
    return np.column_stack([spots[mask], heights[mask]])
