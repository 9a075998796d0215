"""Pictures of a scene."""

import numpy as np
from numpy.typing import NDArray

from envwrap.jit.structs import aligned_zeros
from envwrap.render.kernels import STRIDES, render_colors, render_geometry
from envwrap.render.scene import GEOM, MAX_LIGHTS, Scene
from envwrap.render.workspace import (
    BOUND_COLUMNS,
    FIRST_LIGHT_VIEW,
    LANES,
    OUTLINE_COLUMNS,
    PATCH,
    TILE,
    WORKSPACE,
)


class View:
    """Draws one scene at one size.

    It redraws only the tiles that a change can touch, so keep one view for each camera. The result never
    depends on what was drawn before. Different views may draw on different threads.
    """

    def __init__(self, scene: Scene, height: int, width: int, rasterize: bool = False) -> None:
        """`rasterize` is quicker if most of the triangles move between pictures, and slower if few do."""
        self.scene = scene
        self._size = (height, width)
        rows, columns = -(-height // TILE), -(-width // TILE)
        self._memory: list[np.ndarray] = []
        slots = -(-len(scene.geoms) // LANES) * LANES
        self._workspace = WORKSPACE.new(
            scene=scene.header,
            width=width,
            height=height,
            columns=columns,
            rows=rows,
            transparent=self._allocate(slots),
            met=self._allocate(slots),
            blend_order=self._allocate(slots),
            bounds=self._allocate(slots * BOUND_COLUMNS),
            changed_bounds=self._allocate(2 * slots * BOUND_COLUMNS),
            last_geoms=self._allocate(slots * GEOM.record.itemsize // 4),
            picture=self._allocate(rows * columns * LANES),
            sky=self._allocate(rows * columns * LANES),
            shaded_areas=self._allocate(rows * columns * MAX_LIGHTS * 4),
        )
        for projector in self._workspace["projectors"][0, : FIRST_LIGHT_VIEW + MAX_LIGHTS]:
            projector["outlines"] = self._allocate(slots * OUTLINE_COLUMNS)
            projector["changes"] = self._allocate(2 * slots * OUTLINE_COLUMNS)
            projector["near"] = self._allocate(slots)
        if rasterize:
            raster = self._workspace["raster"]
            raster["wanted"], raster["used"] = 1, self._allocate(rows * columns)
            raster["patches"] = self._allocate(rows * columns * PATCH.record.itemsize // 4)
            raster["geoms"] = self._allocate(slots * GEOM.record.itemsize // 4)
        self.address = self._workspace.ctypes.data
        """The first argument of `draw_colors`, for compiled callers."""

    def _allocate(self, words: int) -> int:
        self._memory.append(aligned_zeros(words, np.int32))
        return self._memory[-1].ctypes.data

    def rgb(self) -> NDArray[np.uint8]:
        """(height, width, 3)."""
        picture = np.empty((*self._size, 3), np.uint8)
        strides = STRIDES.new(channel=1, row=picture.strides[0], pixel=3)
        render_colors.call(self.address, picture.ctypes.data, strides.ctypes.data)
        return picture

    def depth_and_segmentation(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Distances along the line of sight, (height, width), and each pixel's geom's label or (-1, -1)."""
        depths, labels = np.empty(self._size, np.float32), np.empty((*self._size, 2), np.int32)
        render_geometry.call(self.address, depths.ctypes.data, labels.ctypes.data)
        return depths, labels
