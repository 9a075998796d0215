"""Where to light a convex surface so that it looks as it does in OpenGL.

OpenGL cuts every shape into triangles, lights their vertices, and blends between them. These functions choose
a few such vertices for each pixel, and store them in `work.vertex_*` for `lighting.py`. `origin` and
`direction` are the rays through the pixels' centres.
"""

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.projection import hit_points
from envwrap.render.shapes import ELLIPSOID, MISS, TOP, axis, face_plane, round_normal
from envwrap.render.simd_math import clip, floats, floor, maximum, minimum, sqrt, where
from envwrap.render.simd_types import LANES, Floats, Vectors
from envwrap.render.vectors import dot, normalize, vector
from envwrap.render.workspace import SAMPLES

_MIRRORED = 0b100110  # a bit for each face of a box whose cells are cut along the other diagonal


@inline
def _add_vertex(work: Ptr, weight: Floats, point: Vectors) -> None:
    """Append a vertex for each pixel, with its weight in the pixel's colour."""
    simd.store(work.vertex_weights, work.vertex_count * LANES, weight)
    simd.store_vectors(work.vertex_points, work.vertex_count, point)
    work.vertex_count += 1


@inline
def _cell_edges(position: Floats, lighting_cell: float, size: float) -> tuple[Floats, Floats, Floats]:
    """Return the grid lines either side of a position on a face, and how far across the cell it is."""
    limit = floats(size if size > 0.0 else MISS)
    position = clip(position, -limit, limit * 0.999999)
    before = floor(position * (1.0 / lighting_cell)) * lighting_cell
    after = minimum(before + lighting_cell, limit)
    before = maximum(before, -limit)
    return before, after, (position - before) / (after - before)


@inline
def flat_face_vertices(
    work: Ptr, surface: int, origin: Vectors, direction: Vectors
) -> tuple[Vectors, Vectors]:
    """Store the vertices of a flat face, and return its point and normal at each pixel's centre.

    The face is extended to the centre even if only a corner of the pixel shows it. On a plane or a box, the
    vertices are those of the grid's triangle that holds the point, which makes a spot light visibly coarser.
    """
    geom, face, far = work.scene.geoms[surface >> 3], surface & 7, work.scene.camera.far
    center, normal = face_plane(geom, face)
    depth = dot(center - origin, normal) / dot(direction, normal)
    point = origin + direction * where(depth > 0.0, minimum(depth, far), far)
    work.vertex_count = 0
    if geom.lighting_cell[0] > 0.0:
        first, second = (1 if face < 2 else 0), (2 if face < TOP else 1)
        across, along = axis(geom, first), axis(geom, second) * (-1.0 if (_MIRRORED >> face) & 1 else 1.0)
        left, right, u = _cell_edges(dot(point - center, across), geom.lighting_cell[first], geom.size[first])
        low, high, v = _cell_edges(dot(point - center, along), geom.lighting_cell[second], geom.size[second])
        upper = u + v > 1.0
        right_angle = center + across * where(upper, right, left) + along * where(upper, high, low)
        _add_vertex(work, abs(u + v - 1.0), right_angle)
        _add_vertex(work, where(upper, 1.0 - v, u), center + across * right + along * low)
        _add_vertex(work, where(upper, 1.0 - u, v), center + across * left + along * high)
    return point, normal


@inline
def round_face_vertices(
    work: Ptr, viewpoint: Ptr, hits: Ptr, surface: int, origin: Vectors, direction: Vectors, share: Floats
) -> tuple[Vectors, Vectors]:
    """Store one vertex for each sample on a round face, and return their mean point and normal.

    OpenGL extrapolates the colour of each sample's triangle to the pixel's centre. On a limb a few pixels
    wide that is far off the triangle, and it gives bodies their bright middles and dark rims.
    """
    geom = work.scene.geoms[surface >> 3]
    points = normals = vector(0.0, 0.0, 0.0)
    weight = (1.0 / SAMPLES) / share
    work.vertex_count = SAMPLES
    for sample in range(SAMPLES):
        covered = simd.load(hits.surface, sample * LANES) == surface
        point = hit_points(viewpoint, origin, direction, hits, sample)
        normal = round_normal(geom, point)
        scale = 1.0 / sqrt(dot(normal, normal)) if geom.shape == ELLIPSOID else floats(1.0 / geom.size[0])
        normal = where(covered, normal * scale, 0.0)
        depth = dot(point - origin, normal) / minimum(dot(direction, normal), -1e-3)
        at_center = round_normal(geom, origin + direction * depth) * scale
        if geom.shape == ELLIPSOID:
            at_center += normal * (1.0 - dot(at_center, normal))
        simd.store(work.vertex_weights, sample * LANES, where(covered, weight, 0.0))
        simd.store_vectors(work.sample_colors, sample, vector(0.0, 0.0, 0.0))
        simd.store_vectors(work.vertex_normals, sample, normal)
        simd.store_vectors(work.center_normals, sample, at_center)
        points += where(covered, point, 0.0)
        normals += normal
    return points * weight, normalize(normals)
