"""Where rays hit a mesh. They walk its tree one at a time, since most triangles are smaller than a pixel."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.meshes import leaf_triangles
from envwrap.render.shapes import MISS, safe_inverse
from envwrap.render.simd_math import floats, ints, maximum, minimum, where
from envwrap.render.simd_types import LANES, Floats, Vectors
from envwrap.render.vectors import cross, dot, vector, vector_at

OVERLAP = 2e-4  # each triangle grows by this share, so that no ray slips between two


@inline
def intersect_planes(
    corner: Vectors, edge1: Vectors, edge2: Vectors, origin: Vectors, direction: Vectors
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return (u, v, depth, facing) where rays cross the planes of triangles, by Möller-Trumbore.

    The point is `corner + u * edge1 + v * edge2`, and `facing` is positive for a ray from the front.
    """
    across, offset = cross(direction, edge2), origin - corner
    facing, along = dot(edge1, across), cross(offset, edge1)
    scale = 1.0 / facing
    return dot(offset, across) * scale, dot(direction, along) * scale, dot(edge2, along) * scale, facing


@inline
def _clip_to_box(enters: Vectors, leaves: Vectors, near: Floats, far: Floats) -> tuple[Floats, int]:
    """Return the depths at which rays enter boxes, and a bit for each that does so from `near` to `far`.

    `enters` and `leaves` are the depths at which they cross the two sides along each axis.
    """
    entry = maximum(maximum(enters.x, enters.y), maximum(enters.z, near))
    return entry, simd.bits(entry <= minimum(minimum(leaves.x, leaves.y), minimum(leaves.z, far)))


@inline
def _push_children(rays: Ptr, top: int, node: int, entered: int) -> int:
    """Push the children whose bits are set in `entered`, the nearest on top, and return the new top."""
    bottom = top
    while entered:
        child = simd.lowest_bit(entered)
        entered &= entered - 1
        entry, place = rays.box_depths[child], top
        while place > bottom and rays.stack_depths[place - 1] < entry:
            rays.stack[place] = rays.stack[place - 1]
            rays.stack_depths[place] = rays.stack_depths[place - 1]
            place -= 1
        rays.stack[place], rays.stack_depths[place] = LANES * node + 1 + child, entry
        top += 1
    return top


@inline
def _sides(boxes: Ptr, at: int, x: int, y: int, z: int) -> Vectors:
    """Load a corner of 16 boxes, with each component moved on by its own offset."""
    at_x, at_y, at_z = at + x, at + LANES + y, at + 2 * LANES + z
    return vector(simd.load(boxes, at_x), simd.load(boxes, at_y), simd.load(boxes, at_z))


@inline
def _walk_tree(mesh: Ptr, rays: Ptr, lane: int, for_shadow: bool, two_sided: bool) -> None:
    """Find the nearest triangle that one lane's ray hits, and store it in `rays.triangle` and `rays.far`."""
    origin, direction = simd.load_lane(rays.origins, lane), simd.load_lane(rays.directions, lane)
    inverse, near, far = simd.load_lane(rays.inverses, lane), floats(rays.near[lane]), floats(rays.far[lane])
    # Along each axis, the ray enters a box by its least side, or by its greatest if the ray points backwards.
    x = 3 * LANES * (rays.inverses[lane] < 0)
    y = 3 * LANES * (rays.inverses[lane + LANES] < 0)
    z = 3 * LANES * (rays.inverses[lane + 2 * LANES] < 0)
    boxes, triangles, first_leaf = mesh.boxes, mesh.triangles, mesh.first_leaf
    leaf_end = first_leaf + mesh.leaf_count
    rays.stack[0], rays.stack_depths[0], top = 0, -MISS, 1
    while top:
        top -= 1
        item = rays.stack[top]
        if rays.stack_depths[top] > simd.first_lane(far):
            continue
        if item < first_leaf:
            if LANES * item + 1 >= leaf_end:  # only overflow can lead a ray into an empty box
                continue
            at = 6 * LANES * item
            front, back = _sides(boxes, at, x, y, z), _sides(boxes, at + 3 * LANES, -x, -y, -z)
            entry, entered = _clip_to_box((front - origin) * inverse, (back - origin) * inverse, near, far)
            simd.store(rays.box_depths, 0, entry)
            top = _push_children(rays, top, item, entered)
            continue
        if item >= leaf_end:
            continue
        leaf = item - first_leaf
        corner, edge1, edge2 = leaf_triangles(triangles, leaf)
        u, v, depth, facing = intersect_planes(corner, edge1, edge2, origin, direction)
        inside = (u >= -OVERLAP) & (v >= -OVERLAP) & (u + v <= 1.0 + OVERLAP)
        hit = inside & (depth >= near) & (depth <= far) & (facing > floats(-MISS if two_sided else 0.0))
        if simd.any_lane(hit):
            depth = where(hit, depth, MISS)
            far = simd.min_of_lanes(depth)
            rays.far[lane] = simd.first_lane(far)
            rays.triangle[lane] = leaf * LANES + simd.lowest_bit(simd.bits(depth == far))
            if for_shadow:
                return


@noinline
def intersect_mesh(
    rays: Ptr, geom: Ptr, origin: Vectors, direction: Vectors, near: Floats, far: Floats, for_shadow: bool
) -> Floats:
    """Return the depth, from `near` to `far`, at which each ray first hits the front of a triangle.

    Rays are in the geom's frame. `rays.triangle` then holds the triangles, and a ray that hits none gives
    MISS. A two-sided geom is also hit from the back. With `for_shadow` any triangle will do, from
    either side.
    """
    inverse = safe_inverse(direction)
    middle, half = (vector_at(geom.center, 0) - origin) * inverse, vector_at(geom.size, 0) * abs(inverse)
    _, remaining = _clip_to_box(middle - half, middle + half, near, far)
    if not remaining:
        return floats(MISS)
    remaining &= simd.bits(
        dot(origin, origin) + dot(direction, direction) < MISS
    )  # NaN would enter every box
    if geom.scaled:
        shrink = 1.0 / vector_at(geom.scale, 0)
        origin, direction = origin * shrink, direction * shrink
        inverse = safe_inverse(direction)
    simd.store_vectors(rays.origins, 0, origin)
    simd.store_vectors(rays.directions, 0, direction)
    simd.store_vectors(rays.inverses, 0, inverse)
    simd.store(rays.near, 0, near)
    simd.store(rays.far, 0, far)
    simd.store(rays.triangle, 0, ints(-1))
    while remaining:
        _walk_tree(geom.mesh, rays, simd.lowest_bit(remaining), for_shadow, for_shadow or geom.two_sided != 0)
        remaining &= remaining - 1
    return where(simd.load(rays.triangle, 0) >= 0, simd.load(rays.far, 0), MISS)
