"""Finding what every sample sees of the opaque meshes, in one pass over their triangles.

It gives what rays would. It is quicker when dense meshes move, for then few tiles can be kept and each
sample would walk the same trees again. Here a SIMD lane holds a triangle, in the camera's frame: x to the
right, y down and z ahead.
"""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import as_words
from envwrap.render.mesh_rays import OVERLAP
from envwrap.render.preparation import GEOM_WORDS, update
from envwrap.render.projection import SAMPLE_X, SAMPLE_Y
from envwrap.render.scene import CAMERA
from envwrap.render.shapes import MESH, MISS, to_local
from envwrap.render.simd import (
    Floats,
    Mask,
    Vectors,
    bits,
    cross,
    dot,
    first_bit,
    floats,
    floor,
    ints,
    lane_numbers,
    load_vectors,
    maximum,
    minimum,
    sqrt,
    store,
    store_vectors,
    vector,
    vector_at,
    where,
)
from envwrap.render.workspace import CAMERA_VIEW, LANES, SAMPLES, TILE

_CAMERA_WORDS = CAMERA.record.itemsize // 4
_SPREAD = 0.38  # of a pixel's samples about its centre, and a little for rounding


@inline
def _turned(axes: tuple[Vectors, Vectors, Vectors], direction: Vectors) -> Vectors:
    return vector(dot(axes[0], direction), dot(axes[1], direction), dot(axes[2], direction))


@inline
def _margins(work: Ptr, point: Vectors) -> tuple[Floats, Floats, Floats, Floats]:
    """How far inside the picture's left, right, top and bottom a point is, at its own depth."""
    left, top = point.x - point.z * work.left, point.y + point.z * work.top
    width, height = work.pixel_width * work.width, work.pixel_height * work.height
    return left, point.z * floats(width) - left, top, point.z * floats(height) - top


@inline
def _greatest(a: Floats, b: Floats, c: Floats) -> Floats:
    return maximum(maximum(a, b), c)


@inline
def _span(a: Floats, b: Floats, c: Floats, ahead: Mask, count: int) -> tuple[Floats, Floats]:
    """The first and last pixel that three corners may cover. With one behind the camera, any may be."""
    first = where(ahead, -floor(_greatest(-a, -b, -c) + (0.5 + _SPREAD)), 0.0)
    last = where(ahead, floor(_greatest(a, b, c) - (0.5 - _SPREAD)), MISS)
    return maximum(first, 0.0), minimum(last, floats(count - 1))


@inline
def _enter(work: Ptr, met: int, first_sample: int, geom: int, leaf: int) -> None:
    """Keep the hits whose bits are set, 16 for each sample, where they are the nearest so far."""
    raster = work.raster
    while met:
        bit = first_bit(met) + first_sample * LANES
        met &= met - 1
        lane = bit % LANES
        depth, place = raster.heights[lane] / raster.facings[bit], raster.places[lane]
        patch = raster.patches[place // LANES]
        if not raster.used[place // LANES]:
            raster.used[place // LANES] = 1
            for sample in range(SAMPLES + 1):
                store(patch.depth, sample * LANES, floats(MISS))
                store(patch.geom, sample * LANES, ints(-1))
        at = bit - lane + place % LANES
        if work.scene.camera.near <= depth <= patch.depth[at]:
            patch.depth[at], patch.geom[at], patch.triangle[at] = depth, geom, leaf * LANES + lane


@inline
def _inside(raster: Ptr, sides: Vectors, sample: int) -> int:
    """`sides` are a ray's weights for the three corners, which add up to how squarely it faces them."""
    store(raster.facings, sample * LANES, sides.x + sides.y + sides.z)
    return bits(minimum(minimum(sides.x, sides.y), sides.z) >= 0.0)  # type: ignore[no-any-return]


@inline
def _fill(work: Ptr, a: Vectors, first: Vectors, second: Vectors, geom: int, leaf: int) -> None:
    normal = cross(second, first)
    height = dot(normal, a)
    if not bits(height > 0.0):
        return
    b, c, raster, near = a + first, a + second, work.raster, work.scene.camera.near
    at_a, at_b, at_c = _margins(work, a), _margins(work, b), _margins(work, c)
    across = minimum(_greatest(at_a[0], at_b[0], at_c[0]), _greatest(at_a[1], at_b[1], at_c[1]))
    down = minimum(_greatest(at_a[2], at_b[2], at_c[2]), _greatest(at_a[3], at_b[3], at_c[3]))
    live = (height > 0.0) & (minimum(across, down) >= 0.0) & (_greatest(a.z, b.z, c.z) >= near)
    ahead, shrink = minimum(minimum(a.z, b.z), c.z) > 1e-5, 1.0 / vector(a.z, b.z, c.z)
    x = vector(at_a[0], at_b[0], at_c[0]) * shrink * (1.0 / work.pixel_width)
    y = vector(at_a[2], at_b[2], at_c[2]) * shrink * (1.0 / work.pixel_height)
    left, right = _span(x.x, x.y, x.z, ahead, work.width)
    row, bottom = _span(y.x, y.y, y.z, ahead, work.height)
    live &= (left <= right) & (row <= bottom)

    u, v = cross(a, second), cross(first, a)
    u, v, w = u + normal * OVERLAP, v + normal * OVERLAP, normal * (1.0 + OVERLAP) - u - v
    per_x, per_y, origin = vector(u.x, v.x, w.x), vector(u.y, v.y, w.y), vector(u.z, v.z, w.z)
    store(raster.heights, 0, height * (1.0 + 3.0 * OVERLAP))
    for sample in range(SAMPLES):
        shift = per_x * (SAMPLE_X[sample] * work.pixel_width) - per_y * (SAMPLE_Y[sample] * work.pixel_height)
        store_vectors(raster.shifts, sample, shift)
    column = left
    while bits(live):  # each lane goes through its own triangle's pixels
        sides = origin + per_x * ((column + 0.5) * work.pixel_width + work.left)
        sides += per_y * ((row + 0.5) * work.pixel_height - work.top)
        met, centers = 0, _inside(raster, sides, SAMPLES) & bits(live)
        for sample in range(SAMPLES):
            inside = _inside(raster, sides + load_vectors(raster.shifts, sample), sample)
            met |= (inside & bits(live)) << (sample * LANES)
        if met | centers:
            i, j = ints(column), ints(row)
            tile = (j >> 2) * ints(work.columns) + (i >> 2)
            store(raster.places, 0, tile * LANES + (j & 3) * TILE + (i & 3))
            _enter(work, met, 0, geom, leaf)
            _enter(work, centers, SAMPLES, geom, leaf)
        wraps = column >= right
        column, row = where(wraps, left, column + 1.0), where(wraps, row + 1.0, row)
        live &= row <= bottom


@noinline
def _fill_mesh(work: Ptr, index: int) -> None:
    geom, camera = work.scene.geoms[index], work.projectors[CAMERA_VIEW]
    right, down = to_local(geom, vector_at(camera.right, 0)), to_local(geom, -vector_at(camera.up, 0))
    axes = right, down, to_local(geom, vector_at(camera.forward, 0))
    mesh, eye = geom.mesh, to_local(geom, vector_at(camera.position, 0) - vector_at(geom.position, 0))
    widest = max(
        abs(work.left) + work.pixel_width * work.width, abs(work.top) + work.pixel_height * work.height
    )
    for start in range(0, mesh.leaf_count, LANES):
        node = (mesh.first_leaf + start - 1) // LANES
        low, high = load_vectors(mesh.boxes, 2 * node), load_vectors(mesh.boxes, 2 * node + 1)
        margins = _margins(work, _turned(axes, (low + high) * 0.5 - eye))
        reach = sqrt(dot(high - low, high - low)) * (0.5 * np.sqrt(1.0 + widest * widest))
        in_view = minimum(minimum(margins[0], margins[1]), minimum(margins[2], margins[3])) >= -reach
        leaves = bits(in_view & (lane_numbers() + start < mesh.leaf_count))
        while leaves:
            leaf = start + first_bit(leaves)
            leaves &= leaves - 1
            corner = _turned(axes, load_vectors(mesh.triangles, 3 * leaf) - eye)
            first = _turned(axes, load_vectors(mesh.triangles, 3 * leaf + 1))
            _fill(work, corner, first, _turned(axes, load_vectors(mesh.triangles, 3 * leaf + 2)), index, leaf)


@inline
def rasterized(work: Ptr, index: int) -> bool:
    """Whether the raster holds a geom, so that the camera's rays need not look for it."""
    solid = work.scene.geoms[index].shape == MESH and not work.transparent[index]
    return solid and work.raster.wanted != 0 and not work.scene.camera.orthographic


@inline
def update_raster(work: Ptr) -> None:
    """Colour and depth share it, while the scene stays as it is."""
    raster, scene = work.raster, work.scene
    if not raster.wanted:
        return
    changed = update(as_words(scene.camera), as_words(raster.camera), _CAMERA_WORDS)
    changed |= update(as_words(scene.geoms), as_words(raster.geoms), GEOM_WORDS * scene.geom_count)
    if changed or raster.geom_count != scene.geom_count:
        raster.geom_count = scene.geom_count
        for tile in range(work.rows * work.columns):
            raster.used[tile] = 0
        for index in range(scene.geom_count):
            if rasterized(work, index):
                _fill_mesh(work, index)
