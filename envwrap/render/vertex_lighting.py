"""Where to light a surface so that it looks as it does when OpenGL lights its vertices."""

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.render.projection import shifted
from envwrap.render.shapes import ELLIPSOID, MISS, TOP, axis, flat_face, outward
from envwrap.render.simd import (
    Floats,
    Vectors,
    dot,
    floats,
    floor,
    lane_of,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    store_vectors,
    unit,
    vector,
    where,
)
from envwrap.render.workspace import LANES, SAMPLES

_MIRRORED = 0b100110  # the faces of a box whose cells are cut along the other diagonal


@inline
def _add_corner(work: Ptr, weight: Floats, point: Vectors) -> None:
    store(work.spot_weights, work.spot_count * LANES, weight)
    store_vectors(work.spot_points, work.spot_count, point)
    work.spot_count += 1


@inline
def _cell_edges(position: Floats, cell: float, size: float) -> tuple[Floats, Floats, Floats]:
    """The grid lines either side of a position on a plane, and how far across the cell it is."""
    limit = floats(size if size > 0.0 else MISS)
    position = minimum(maximum(position, -limit), limit * 0.999999)
    before = floor(position * (1.0 / cell)) * cell
    after = minimum(before + cell, limit)
    before = maximum(before, -limit)
    return before, after, (position - before) / (after - before)


@inline
def spots_on_flat_face(
    work: Ptr, surface: int, origin: Vectors, direction: Vectors
) -> tuple[Vectors, Vectors]:
    """Returns the point and normal at each pixel's centre, even if only a corner of the pixel shows the face.

    On a plane or a box the spots are the corners of the triangle that holds the point: a spot light is
    visibly coarser for it.
    """
    geom, far = work.scene.geoms[surface >> 3], work.scene.camera.far
    center, normal = flat_face(geom, surface & 7)
    depth = dot(center - origin, normal) / dot(direction, normal)
    point = origin + direction * where(depth > 0.0, minimum(depth, far), far)
    work.spot_count = 0
    if geom.cell[0] > 0.0:
        face = surface & 7
        first, second = (1 if face < 2 else 0), (2 if face < TOP else 1)
        across, along = axis(geom, first), axis(geom, second) * (-1.0 if (_MIRRORED >> face) & 1 else 1.0)
        left, right, u = _cell_edges(dot(point - center, across), geom.cell[first], geom.size[first])
        low, high, v = _cell_edges(dot(point - center, along), geom.cell[second], geom.size[second])
        upper = u + v > 1.0
        _add_corner(
            work,
            abs(u + v - 1.0),
            center + across * where(upper, right, left) + along * where(upper, high, low),
        )
        _add_corner(work, where(upper, 1.0 - v, u), center + across * right + along * low)
        _add_corner(work, where(upper, 1.0 - u, v), center + across * left + along * high)
    return point, normal


@inline
def spots_on_round_face(
    work: Ptr, projector: Ptr, hits: Ptr, surface: int, origin: Vectors, direction: Vectors, share: Floats
) -> tuple[Vectors, Vectors]:
    """One spot a sample. Returns their mean point and normal.

    OpenGL carries the colour of each sample's facet on to the pixel's centre. On a limb a few pixels wide
    that is far off the facet, and it gives bodies their bright middles and dark rims.
    """
    geom = work.scene.geoms[surface >> 3]
    points = normals = vector(0.0, 0.0, 0.0)
    weight = (1.0 / SAMPLES) / share
    work.spot_count = SAMPLES
    for sample in range(SAMPLES):
        covered = load(hits.surface, sample * LANES) == surface
        own_origin, own_direction = shifted(projector, origin, direction, lane_of(projector.offsets, sample))
        point = own_origin + own_direction * load(hits.depth, sample * LANES)
        normal = outward(geom, point)
        scale = 1.0 / sqrt(dot(normal, normal)) if geom.shape == ELLIPSOID else floats(1.0 / geom.size[0])
        normal = where(covered, normal * scale, 0.0)
        depth = dot(point - origin, normal) / minimum(dot(direction, normal), -1e-3)
        carried = outward(geom, origin + direction * depth) * scale
        if geom.shape == ELLIPSOID:
            carried += normal * (1.0 - dot(carried, normal))
        store(work.spot_weights, sample * LANES, where(covered, weight, 0.0))
        store_vectors(work.spot_colors, sample, vector(0.0, 0.0, 0.0))
        store_vectors(work.spot_normals, sample, normal)
        store_vectors(work.spot_carried, sample, carried)
        points += where(covered, point, 0.0)
        normals += normal
    return points * weight, unit(normals)
