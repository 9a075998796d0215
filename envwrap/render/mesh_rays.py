"""Where rays meet a mesh. They walk its tree one at a time: triangles are mostly smaller than a pixel."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.shapes import MISS, inverse_of
from envwrap.render.simd import (
    Floats,
    Vectors,
    bits,
    cross,
    dot,
    first_bit,
    first_lane,
    floats,
    lane_of,
    least,
    load,
    load_vectors,
    maximum,
    minimum,
    store,
    store_vectors,
    vector,
    vector_at,
    where,
)
from envwrap.render.workspace import LANES

OVERLAP = 2e-4  # of each triangle, so that no ray slips between two


@inline
def meet_planes(
    corner: Vectors, first: Vectors, second: Vectors, origin: Vectors, direction: Vectors
) -> tuple[Floats, Floats, Floats, Floats]:
    """Where lines meet triangles' planes: the two edges' shares, the depth, and > 0 if from the front."""
    across, offset = cross(direction, second), origin - corner
    facing, along = dot(first, across), cross(offset, first)
    scale = 1.0 / facing
    return dot(offset, across) * scale, dot(direction, along) * scale, dot(second, along) * scale, facing


@inline
def _push_children(rays: Ptr, top: int, node: int, entered: int) -> int:
    """The nearest ends on top."""
    bottom = top
    while entered:
        child = first_bit(entered)
        entered &= entered - 1
        entry, place = rays.entries[child], top
        while place > bottom and rays.stack_entries[place - 1] < entry:
            rays.stack[place], rays.stack_entries[place] = (
                rays.stack[place - 1],
                rays.stack_entries[place - 1],
            )
            place -= 1
        rays.stack[place], rays.stack_entries[place] = LANES * node + 1 + child, entry
        top += 1
    return top


@inline
def _walk(mesh: Ptr, rays: Ptr, lane: int, for_shadow: bool) -> None:
    origin, direction = lane_of(rays.origins, lane), lane_of(rays.directions, lane)
    inverse, near, far = lane_of(rays.inverses, lane), floats(rays.near[lane]), floats(rays.far[lane])
    # Where a node keeps the sides by which this ray enters its boxes, and leaves them.
    x = 3 * LANES * (rays.inverses[lane] < 0)
    y = 3 * LANES * (rays.inverses[lane + LANES] < 0)
    z = 3 * LANES * (rays.inverses[lane + 2 * LANES] < 0)
    boxes, triangles, first_leaf = mesh.boxes, mesh.triangles, mesh.first_leaf
    rays.stack[0], rays.stack_entries[0], top = 0, -MISS, 1
    while top:
        top -= 1
        item = rays.stack[top]
        if rays.stack_entries[top] > first_lane(far):
            continue
        if item < first_leaf:
            at = 6 * LANES * item
            front = vector(load(boxes, at + x), load(boxes, at + LANES + y), load(boxes, at + 2 * LANES + z))
            at += 3 * LANES
            back = vector(load(boxes, at - x), load(boxes, at + LANES - y), load(boxes, at + 2 * LANES - z))
            enters, leaves = (front - origin) * inverse, (back - origin) * inverse
            entry = maximum(maximum(enters.x, enters.y), maximum(enters.z, near))
            store(rays.entries, 0, entry)
            entered = bits(entry <= minimum(minimum(leaves.x, leaves.y), minimum(leaves.z, far)))
            top = _push_children(rays, top, item, entered)
            continue
        leaf = item - first_leaf
        first, second = load_vectors(triangles, 3 * leaf + 1), load_vectors(triangles, 3 * leaf + 2)
        u, v, depth, facing = meet_planes(load_vectors(triangles, 3 * leaf), first, second, origin, direction)
        inside = (u >= -OVERLAP) & (v >= -OVERLAP) & (u + v <= 1.0 + OVERLAP)
        met = inside & (depth >= near) & (depth <= far) & (facing > floats(-MISS if for_shadow else 0.0))
        if bits(met):
            depth = where(met, depth, MISS)
            far = least(depth)
            rays.far[lane] = first_lane(far)
            rays.found[lane] = leaf * LANES + first_bit(bits(depth == far))
            if for_shadow:
                return


@noinline
def cast(
    rays: Ptr, geom: Ptr, origin: Vectors, direction: Vectors, near: Floats, far: Floats, for_shadow: bool
) -> Floats:
    """The depths, from `near` to `far`, at which rays in the geom's frame first meet the front of a triangle.

    `rays.found` then holds the triangles. For a shadow any triangle will do, from either side.
    """
    inverse = inverse_of(direction)
    middle, half = (vector_at(geom.center, 0) - origin) * inverse, vector_at(geom.size, 0) * abs(inverse)
    enters, leaves = middle - half, middle + half
    entry = maximum(maximum(enters.x, enters.y), maximum(enters.z, near))
    wanted = bits(entry <= minimum(minimum(leaves.x, leaves.y), minimum(leaves.z, far)))
    if not wanted:
        return floats(MISS)
    store_vectors(rays.origins, 0, origin)
    store_vectors(rays.directions, 0, direction)
    store_vectors(rays.inverses, 0, inverse)
    store(rays.near, 0, near)
    store(rays.far, 0, far)
    store(rays.found, 0, load(rays.found, 0) | -1)
    while wanted:
        _walk(geom.mesh, rays, first_bit(wanted), for_shadow)
        wanted &= wanted - 1
    return where(load(rays.found, 0) >= 0, load(rays.far, 0), MISS)
