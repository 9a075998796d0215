"""Viewpoints and their rays.

Coordinates x and y are in a viewpoint's window (see `scene.CAMERA`), to the right and upwards.
"""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.simd_math import floats
from envwrap.render.simd_types import LANES, Floats, Vectors
from envwrap.render.vectors import dot, vector, vector_at
from envwrap.render.workspace import SAMPLES, TILE

# The standard pattern of 4x multisampling, in pixels from the centre, to the right and upwards.
SAMPLE_X = np.array([-0.125, 0.375, -0.375, 0.125], np.float32)
SAMPLE_Y = np.array([-0.375, -0.125, 0.125, 0.375], np.float32)


@noinline
def set_viewpoint(
    viewpoint: Ptr, position: Vectors, right: Vectors, up: Vectors, forward: Vectors, perspective: float
) -> None:
    """Store a viewpoint's position, axes and kind of projection."""
    simd.store_first_lane(viewpoint.position, position, 0, 1)
    simd.store_first_lane(viewpoint.right, right, 0, 1)
    simd.store_first_lane(viewpoint.up, up, 0, 1)
    simd.store_first_lane(viewpoint.forward, forward, 0, 1)
    viewpoint.perspective = perspective


@inline
def rays_through(viewpoint: Ptr, x: Floats, y: Floats) -> tuple[Vectors, Vectors]:
    """Return the origins and directions of the rays through points of the window.

    Directions are scaled so that `origin + depth * direction` has that depth along the line of sight.
    """
    offset = vector_at(viewpoint.right, 0) * x + vector_at(viewpoint.up, 0) * y
    spread = offset * viewpoint.perspective
    return vector_at(viewpoint.position, 0) + (offset - spread), vector_at(viewpoint.forward, 0) + spread


@inline
def pixel_centers(work: Ptr, tile: int) -> tuple[Floats, Floats]:
    """Return the x and y of the pixels' centres in one of the block's tiles, in the camera's window."""
    x = floats((simd.lane_indices() & 3) + (work.block.left + (tile & 3) * TILE))
    y = floats((simd.lane_indices() >> 2) + (work.block.top + (tile >> 2) * TILE))
    return (x + 0.5) * work.pixel_width + work.left, work.top - (y + 0.5) * work.pixel_height


@inline
def center_rays(work: Ptr, viewpoint: Ptr, tile: int) -> tuple[Vectors, Vectors]:
    """Return the origins and directions of the rays through the centres of a tile's pixels."""
    x, y = pixel_centers(work, tile)
    return rays_through(viewpoint, x, y)


@noinline
def set_sample_offsets(viewpoint: Ptr, pixel_width: float, pixel_height: float) -> None:
    """Store the vector from a pixel's centre to each of its samples, in the world's frame."""
    for k in range(3):
        for sample in range(SAMPLES):
            x, y = SAMPLE_X[sample] * pixel_width, SAMPLE_Y[sample] * pixel_height
            viewpoint.sample_offsets[k * LANES + sample] = viewpoint.right[k] * x + viewpoint.up[k] * y


@inline
def offset_rays(
    viewpoint: Ptr, origin: Vectors, direction: Vectors, offset: Vectors
) -> tuple[Vectors, Vectors]:
    """Return rays moved across the window by `offset`, which is in the same frame as they are."""
    return (origin, direction + offset) if viewpoint.perspective else (origin + offset, direction)


@inline
def hit_points(viewpoint: Ptr, origin: Vectors, direction: Vectors, hits: Ptr, sample: int) -> Vectors:
    """Return the points in the world that one sample of each pixel has hit, given the `center_rays`."""
    offset = simd.load_lane(viewpoint.sample_offsets, sample)
    origin, direction = offset_rays(viewpoint, origin, direction, offset)
    return origin + direction * simd.load(hits.depth, sample * LANES)


@inline
def project(viewpoint: Ptr, point: Vectors) -> Vectors:
    """Return a point's x and y in the window, and its depth."""
    offset = point - vector_at(viewpoint.position, 0)
    depth = dot(offset, vector_at(viewpoint.forward, 0))
    shrink = 1.0 / depth if viewpoint.perspective else depth * 0.0 + 1.0
    x = dot(offset, vector_at(viewpoint.right, 0))
    return vector(x * shrink, dot(offset, vector_at(viewpoint.up, 0)) * shrink, depth)
