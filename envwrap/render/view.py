"""The renderer's interface for Python: images of a scene."""

import ctypes
import math

import numpy as np
from numpy.typing import NDArray

from envwrap.jit.structs import aligned_zeros
from envwrap.render.kernels import render_depth_and_segmentation, render_rgb
from envwrap.render.scene import GEOM, MAX_LIGHTS, Scene
from envwrap.render.simd_types import LANES
from envwrap.render.workspace import BLOCK, BOUND_COLUMNS, EXTENT_COLUMNS, OUTLINE_COLUMNS, WORKSPACE


class View:
    """Renders one scene at one size.

    It renders again only the tiles that a change can touch, so keep one view for each camera. The result
    never depends on what was rendered before. Different views may render on different threads.

    With `part` = (i, n), `rgb` fills only every nth block of each row, so that n views on n threads can share
    one image.
    """

    def __init__(self, scene: Scene, height: int, width: int, part: tuple[int, int] = (0, 1)) -> None:
        self.scene = scene
        self._size = (height, width)
        self._strides = (ctypes.c_int64 * 3)()  # a `STRIDES`
        rows, columns = math.ceil(height / BLOCK), math.ceil(width / BLOCK)
        self._memory: list[NDArray[np.int32]] = []
        slots = math.ceil(len(scene.geoms) / LANES) * LANES  # tables hold geoms in whole groups
        self._workspace = WORKSPACE.new(
            scene=scene.header,
            width=width,
            height=height,
            columns=columns,
            rows=rows,
            part=part[0],
            part_count=part[1],
            transparency=self._allocate(slots),
            candidates=self._allocate(slots),
            distances=self._allocate(slots),
            blend_order=self._allocate(slots),
            bounds=self._allocate(slots * BOUND_COLUMNS),
            changed_bounds=self._allocate(2 * slots * BOUND_COLUMNS),
            last_geoms=self._allocate(slots * GEOM.word_count),
            image=self._allocate(rows * columns * BLOCK * BLOCK),
            sky=self._allocate(rows * columns * BLOCK * BLOCK),
            mirror_tiles=self._allocate(rows * columns),
            receivers=self._allocate(rows * columns * MAX_LIGHTS * EXTENT_COLUMNS * LANES),
        )
        for viewpoint in self._workspace["viewpoints"][0]:
            viewpoint["outlines"] = self._allocate(slots * OUTLINE_COLUMNS)
            viewpoint["changed_outlines"] = self._allocate(2 * slots * OUTLINE_COLUMNS)
        self.address = self._workspace.ctypes.data
        """The first argument of `render_rgb`, for compiled callers."""

    def _allocate(self, words: int) -> int:
        """Return the address of zeroed 32-bit words, which last as long as this view."""
        self._memory.append(aligned_zeros(words, np.int32))
        return self._memory[-1].ctypes.data

    def rgb(self, out: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
        """Return a colour image of shape (height, width, 3). `out`, which is unchecked, has any strides."""
        image = np.empty((*self._size, 3), np.uint8) if out is None else out
        self._strides[1], self._strides[2], self._strides[0] = image.strides
        render_rgb.call(self.address, image.ctypes.data, self._strides)
        return image

    def depth_and_segmentation(
        self, id_count: int = 2, segments_only: bool = False
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return a depth image (height, width) and a segmentation (height, width, `id_count`).

        The segmentation has each geom's `segmentation_id`, then its `segment` if `id_count` is 3, or -1.
        Depths are along the line of sight, to the opaque geoms and the sky. With `segments_only` they are to
        the geoms of the segmentation, which include the transparent ones.
        """
        depths, ids = np.empty(self._size, np.float32), np.empty((*self._size, id_count), np.int32)
        outputs = depths.ctypes.data, ids.ctypes.data
        render_depth_and_segmentation.call(self.address, *outputs, id_count, int(segments_only))
        return depths, ids
