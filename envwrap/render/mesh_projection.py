"""A mesh as a viewpoint sees it. Here a SIMD lane holds one of a node's boxes or of a leaf's triangles.

A point's image is (x, y, depth). With perspective it lies at x / depth and y / depth in the window, and
without at x and y. Triangles are never clipped: a point of the window is inside one if three weights, each
linear in the point, are not negative, and that holds even for a triangle that reaches behind the viewpoint.
"""

from typing import TypeAlias

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import InlineArray, Struct
from envwrap.render import simd
from envwrap.render.mesh_tree import leaf_triangles
from envwrap.render.simd_math import floats
from envwrap.render.simd_types import LANES, Floats, Vectors
from envwrap.render.vectors import cross, dot, vector, vector_at

Planes: TypeAlias = tuple[Vectors, Vectors, Vectors, Vectors]
"""What `triangle_planes` returns."""

_OVERLAP = 2e-4  # each triangle grows by this share, so that no sample slips between two

PROJECTION = Struct(
    "MeshProjection",
    axes=InlineArray(np.float32, 9),  # the images of the mesh's x, y and z axes
    origin=InlineArray(np.float32, 3),  # and of its origin
    perspective=np.float32,  # 1 or 0
    front=np.float32,  # the sign of a `homogeneous` triangle's triple product, if its front is seen
)


@noinline
def set_projection(
    projection: Ptr, viewpoint: Ptr, geom: Ptr, window: tuple[float, float, float, float]
) -> None:
    """Fill in a projection whose window has its origin at `window[:2]`, and units of `window[2:]`."""
    axes, flat = projection.axes, 1.0 - viewpoint.perspective
    for axis in range(4):  # the last is the origin
        x = y = depth = 0.0
        for k in range(3):
            if axis < 3:
                step = float(geom.rotation[3 * k + axis]) * (geom.scale[axis] if geom.scaled else 1.0)
            else:
                step = float(geom.position[k]) - viewpoint.position[k]
            x, y = x + step * viewpoint.right[k], y + step * viewpoint.up[k]
            depth += step * viewpoint.forward[k]
        w = depth * viewpoint.perspective + (0.0 if axis < 3 else flat)
        image, at = (axes, 3 * axis) if axis < 3 else (projection.origin, 0)
        image[at], image[at + 1] = (x - window[0] * w) / window[2], (y - window[1] * w) / window[3]
        image[at + 2] = depth
    volume = 0.0
    for k in range(3):
        after, last = (k + 1) % 3, (k + 2) % 3
        volume += float(axes[k]) * (
            float(axes[3 + after]) * axes[6 + last] - float(axes[3 + last]) * axes[6 + after]
        )
    projection.perspective, projection.front = viewpoint.perspective, -1.0 if volume > 0.0 else 1.0


@inline
def project_point(projection: Ptr, point: Vectors) -> Vectors:
    """Return the image of a point in the mesh's frame."""
    axes, origin = projection.axes, vector_at(projection.origin, 0)
    return origin + vector_at(axes, 0) * point.x + vector_at(axes, 3) * point.y + vector_at(axes, 6) * point.z


@inline
def _project_step(projection: Ptr, step: Vectors) -> Vectors:
    """Return how far the image moves with a step in the mesh's frame."""
    axes = projection.axes
    return vector_at(axes, 0) * step.x + vector_at(axes, 3) * step.y + vector_at(axes, 6) * step.z


@inline
def project_leaf(projection: Ptr, mesh: Ptr, leaf: int) -> tuple[Vectors, Vectors, Vectors]:
    """Return the images of a corner of each of a leaf's triangles, and of the two edges from it."""
    corner, edge1, edge2 = leaf_triangles(mesh.triangles, leaf)
    return (
        project_point(projection, corner),
        _project_step(projection, edge1),
        _project_step(projection, edge2),
    )


@inline
def homogeneous(
    projection: Ptr, corner: Vectors, edge1: Vectors, edge2: Vectors
) -> tuple[Vectors, Vectors, Vectors]:
    """Return triangles from `project_leaf` with each depth replaced by what divides x and y."""
    perspective = floats(projection.perspective)
    return (
        vector(corner.x, corner.y, corner.z * perspective + (1.0 - perspective)),
        vector(edge1.x, edge1.y, edge1.z * perspective),
        vector(edge2.x, edge2.y, edge2.z * perspective),
    )


@inline
def triangle_planes(projection: Ptr, corner: Vectors, edge1: Vectors, edge2: Vectors) -> Planes:
    """Return the three weights and the nearness of triangles from `project_leaf`, each as a plane.

    A plane's value at a point of the window is given by `value_at`. Nearness is 1 / depth with perspective,
    and -depth without. A triangle that is seen exactly from its side has NaN for its last weight.
    """
    a, u, v = homogeneous(projection, corner, edge1, edge2)
    normal = cross(u, v)
    scale = 1.0 / dot(normal, a)
    total, first, second = normal * scale, cross(v, a) * scale, cross(a, u) * scale
    nearness = total
    if not projection.perspective:
        nearness = -(total * corner.z + first * edge1.z + second * edge2.z)
    return (
        first + total * _OVERLAP,
        second + total * _OVERLAP,
        total * (1.0 + _OVERLAP) - first - second,
        nearness,
    )


@inline
def store_planes(pointer: Ptr, planes: Planes) -> None:
    """Write the planes of 16 triangles, as four `Vectors`."""
    simd.store_three(pointer, planes[0], planes[1], planes[2])
    simd.store_vectors(pointer, 3, planes[3])


@inline
def load_planes(pointer: Ptr, lane: int) -> Planes:
    """Return the stored planes of one triangle, in every lane."""
    u, v = simd.load_lane(pointer, lane), simd.load_lane(pointer, 3 * LANES + lane)
    return u, v, simd.load_lane(pointer, 6 * LANES + lane), simd.load_lane(pointer, 9 * LANES + lane)


@inline
def value_at(plane: Vectors, x: Floats, y: Floats) -> Floats:
    """Return a plane's value at a point of the window."""
    return plane.x * x + (plane.y * y + plane.z)


@inline
def nearness_of(projection: Ptr, depth: Floats) -> Floats:
    """Turn a depth into a nearness, or the reverse."""
    return 1.0 / depth if projection.perspective else -depth
