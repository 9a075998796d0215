"""Shading meshes as OpenGL does: lit at the corners of a sample's triangle, blended at the pixel's centre."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.lighting import light_flat_face
from envwrap.render.mesh_rays import meet_planes
from envwrap.render.projection import center_rays, shifted
from envwrap.render.sampling import sample_cube, sample_repeating
from envwrap.render.shapes import to_local, to_world
from envwrap.render.simd import (
    Floats,
    Vectors,
    bits,
    cross,
    dot,
    first_bit,
    lane_of,
    load,
    load_vectors,
    maximum,
    minimum,
    store,
    store_vectors,
    unit,
    vector,
    vector_at,
    where,
)
from envwrap.render.workspace import LANES, SAMPLES


@inline
def _gather(values: Ptr, corners: Ptr, width: int, triangles: Ptr, at: int, lanes: int, out: Ptr) -> None:
    """Into three vectors: the values at the corners of each lane's triangle."""
    while lanes:
        lane = first_bit(lanes)
        lanes &= lanes - 1
        triangle = 3 * triangles[at + lane]
        for corner in range(3):
            start = width * corners[triangle + corner]
            for k in range(width):
                out[(3 * corner + k) * LANES + lane] = values[start + k]


@inline
def _corner_weights(corners: Ptr, origin: Vectors, direction: Vectors) -> Vectors:
    first = load_vectors(corners, 0)
    edges = load_vectors(corners, 1) - first, load_vectors(corners, 2) - first
    u, v, _, _ = meet_planes(first, edges[0], edges[1], origin, direction)
    return minimum(maximum(vector(1.0 - u - v, u, v), -1e4), 1e4)


@inline
def _blend(corners: Ptr, weights: Vectors) -> Vectors:
    first = load_vectors(corners, 0)
    return (
        first
        + (load_vectors(corners, 1) - first) * weights.y
        + (load_vectors(corners, 2) - first) * weights.z
    )


@noinline
def spots_on_mesh(
    work: Ptr, projector: Ptr, hits: Ptr, surface: int, share: Floats
) -> tuple[Vectors, Vectors]:
    """Fills `work.facets`. Returns the point and normal of one sample a pixel, which settles its shadows."""
    geom = work.scene.geoms[surface >> 3]
    mesh, position = geom.mesh, vector_at(geom.position, 0)
    origin, direction = center_rays(projector)
    point = normal = vector(0.0, 0.0, 0.0)
    work.spot_count = 0
    for sample in range(SAMPLES):
        facet, at = work.facets[sample], sample * LANES
        covered = load(hits.surface, at) == surface
        facet.lanes = bits(covered)
        store(work.spot_weights, at, where(covered, (1.0 / SAMPLES) / share, 0.0))
        store_vectors(work.spot_colors, sample, vector(0.0, 0.0, 0.0))
        if not facet.lanes:
            continue
        store(work.chosen, 0, where(covered, load(hits.triangle, at), load(work.chosen, 0)))
        _gather(mesh.vertices, mesh.vertex_corners, 3, hits.triangle, at, facet.lanes, facet.points)
        if mesh.smooth:
            _gather(mesh.normals, mesh.normal_corners, 3, hits.triangle, at, facet.lanes, facet.normals)
        for corner in range(3):
            # Lanes left from other triangles must not grow without limit.
            local = where(covered, load_vectors(facet.points, corner), 0.0)
            store_vectors(facet.points, corner, position + to_world(geom, local))
        first = load_vectors(facet.points, 0)
        flat = unit(cross(load_vectors(facet.points, 1) - first, load_vectors(facet.points, 2) - first))
        for corner in range(3):
            own = to_world(geom, load_vectors(facet.normals, corner)) if mesh.smooth else flat
            store_vectors(facet.normals, corner, where(covered, own, 0.0))
        store_vectors(facet.weights, 0, where(covered, _corner_weights(facet.points, origin, direction), 0.0))
        own_origin, own_direction = shifted(projector, origin, direction, lane_of(projector.offsets, sample))
        point = where(covered, own_origin + own_direction * load(hits.depth, at), point)
        normal = where(covered, flat, normal)
    return point, normal


@noinline
def light_facets(work: Ptr, geom: Ptr, lights: int, tint: float, glows: bool, eye: Ptr, lit: Floats) -> None:
    """Add a pass of lights to each sample's colour."""
    for sample in range(SAMPLES):
        facet = work.facets[sample]
        if facet.lanes & bits(lit > 0.0):
            color = vector(0.0, 0.0, 0.0)
            for corner in range(3):
                point, normal = load_vectors(facet.points, corner), load_vectors(facet.normals, corner)
                own = light_flat_face(work, geom, lights, tint, glows, point, normal, eye)
                color += own * load(facet.weights, corner * LANES)
            added = minimum(maximum(color, 0.0), 1.0) * lit
            store_vectors(work.spot_colors, sample, load_vectors(work.spot_colors, sample) + added)


@noinline
def mesh_texture(work: Ptr, projector: Ptr, geom: Ptr, share: Floats) -> Vectors:
    """From the triangle of one sample a pixel. A mesh without uvs has its own x and y, or a cube map."""
    mesh, texture, facet = geom.mesh, work.scene.textures[geom.texture], work.facets[0]
    shown, mapped = share > 0.0, mesh.mapped and not texture.cube
    _gather(mesh.vertices, mesh.vertex_corners, 3, work.chosen, 0, bits(shown), facet.points)
    if mapped:
        _gather(mesh.uvs, mesh.uv_corners, 2, work.chosen, 0, bits(shown), facet.normals)
    values = facet.normals if mapped else facet.points
    origin, direction = center_rays(projector)
    origin, direction = to_local(geom, origin - vector_at(geom.position, 0)), to_local(geom, direction)
    right = to_local(geom, vector_at(projector.right, 0)) * work.pixel_width
    up = to_local(geom, vector_at(projector.up, 0)) * work.pixel_height
    scale = vector_at(geom.texture_scale, 0)
    if not mapped and not texture.cube:
        scale = scale * vector(0.5, -0.5, 0.0)
    for index in range(3):  # at the centre, a pixel beside it and a pixel above
        offset = right * (1.0 if index == 1 else 0.0) + up * (1.0 if index == 2 else 0.0)
        own_origin, own_direction = shifted(projector, origin, direction, offset)
        place = _blend(values, _corner_weights(facet.points, own_origin, own_direction)) * scale
        store_vectors(work.spot_points, index, where(shown, place, 1.0))
    center, beside = load_vectors(work.spot_points, 0), load_vectors(work.spot_points, 1)
    above = load_vectors(work.spot_points, 2)
    if texture.cube:
        return sample_cube(work.scene, texture, center, beside, above)
    texels = vector(texture.width, texture.height, 0.0)
    beside, above = (beside - center) * texels, (above - center) * texels
    center -= 0.0 if mapped else 0.5
    return sample_repeating(
        work.scene, texture, center.x, center.y, maximum(dot(beside, beside), dot(above, above))
    )
