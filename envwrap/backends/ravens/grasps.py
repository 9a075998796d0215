"""Finding where the suction cup can hold an object, with rays instead of a rendered heightmap."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from envwrap.backends.ravens.workspace import CEILING, CELL_SIZE, GROUND, HEIGHTMAP_SIZE, LOW
from envwrap.backends.ravens.world import RavensWorld
from envwrap.core.arrays import Floats

_MARGIN = 2  # heightmap pixels between a grasp and the object's edge, if it is wide enough


def _erode(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a mask without its outermost pixels."""
    padded = np.pad(mask, 1)
    return mask & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]


def _silhouette(triangles: Floats, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Return the mask that some triangles cover. Their corners are (column, row)."""
    image = Image.new("1", (shape[1], shape[0]))
    pen = ImageDraw.Draw(image)
    for corners in np.rint(triangles).reshape(-1, 6).tolist():
        pen.polygon(corners, fill=1)
    return np.array(image, bool)


def grasp_points(world: RavensWorld, index: int) -> Floats:
    """Return the points of an object that are visible from above, away from its edges, as (n, 3).

    There are none if the object is covered or outside the workspace.
    """
    body_id = world.body_ids[index]
    low, high = (np.array(world.client.getAABB(body_id))[:, :2] - LOW[:2]) / CELL_SIZE
    first, last = np.maximum(np.ceil(low), 0), np.minimum(np.floor(high), np.array(HEIGHTMAP_SIZE[::-1]) - 1)
    if (first > last).any():
        return np.empty((0, 3))
    cells = LOW[:2] + CELL_SIZE * np.stack(np.meshgrid(*map(np.arange, first, last + 1)), axis=-1)
    starts, ends = (np.insert(cells.reshape(-1, 2), 2, z, axis=1).tolist() for z in (CEILING, GROUND))
    hits = world.client.rayTestBatch(starts, ends)
    mask = np.reshape([hit[0] == body_id for hit in hits], cells.shape[:2])
    geom = world.bodies[index].model.visuals[0]
    if geom.mesh:  # rays hit a mesh's convex hull, which covers its holes
        pixels = (world.pose(body_id).apply(geom.corners())[:, :2] - cells[0, 0]) / CELL_SIZE
        mask &= _silhouette(pixels[geom.mesh.faces], mask.shape)
    for _ in range(_MARGIN):
        mask = inner if (inner := _erode(mask)).any() else mask
    heights = np.reshape([hit[3][2] for hit in hits], mask.shape)
    return np.column_stack([cells[mask], heights[mask]])
