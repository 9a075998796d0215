"""Shading meshes as OpenGL does: lit at the corners of a sample's triangle, blended at the pixel's centre."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.lighting import light_triangle
from envwrap.render.mesh_tree import corner_values
from envwrap.render.projection import center_rays, offset_rays
from envwrap.render.sampling import sample_cube, sample_flat
from envwrap.render.shapes import local_point, to_local, to_world
from envwrap.render.simd_math import clip, floats, ints, maximum, minimum, where
from envwrap.render.simd_types import LANES, Ints, Vectors
from envwrap.render.vectors import cross, dot, normalize, vector, vector_at
from envwrap.render.workspace import SAMPLES


@inline
def _local_corners(geom: Ptr, triangles: Ints) -> tuple[Vectors, Vectors, Vectors]:
    """Return the corners of each lane's triangle, in the geom's frame."""
    a, b, c = corner_values(geom.mesh, geom.mesh.vertices, geom.mesh.vertex_corners, triangles)
    scale = vector_at(geom.scale, 0) if geom.scaled else vector(1.0, 1.0, 1.0)
    return a * scale, b * scale, c * scale


@inline
def flat_normal(geom: Ptr, triangles: Ints) -> Vectors:
    """Return the normal of each lane's triangle in the world's frame, at no particular length."""
    a, b, c = _local_corners(geom, triangles)
    return to_world(geom, cross(b - a, c - a))


@inline
def _corner_weights(
    corners: tuple[Vectors, Vectors, Vectors], origin: Vectors, direction: Vectors
) -> Vectors:
    """Return the barycentric coordinates at which rays cross the planes of their triangles."""
    edge1, edge2, offset = corners[1] - corners[0], corners[2] - corners[0], origin - corners[0]
    across = cross(direction, edge2)
    scale = 1.0 / dot(edge1, across)
    u, v = dot(offset, across) * scale, dot(direction, cross(offset, edge1)) * scale
    return clip(vector(1.0 - u - v, u, v), -1e4, 1e4)


@inline
def _store_corners(work: Ptr, geom: Ptr, triangles: Ints, origin: Vectors, direction: Vectors) -> None:
    """Store the corners of each lane's triangle as the block's vertices, with their normals and weights."""
    block, mesh, position = work.block, geom.mesh, vector_at(geom.position, 0)
    a, b, c = _local_corners(geom, triangles)
    a, b, c = position + to_world(geom, a), position + to_world(geom, b), position + to_world(geom, c)
    simd.store_vectors(block.vertex_weights, 0, _corner_weights((a, b, c), origin, direction))
    simd.store_three(block.vertex_points, a, b, c)
    if mesh.smooth:
        a, b, c = corner_values(mesh, mesh.normals, mesh.normal_corners, triangles)
        if geom.scaled:
            shrink = 1.0 / vector_at(geom.scale, 0)
            a, b, c = normalize(a * shrink), normalize(b * shrink), normalize(c * shrink)
        a, b, c = to_world(geom, a), to_world(geom, b), to_world(geom, c)
    else:
        a = b = c = normalize(cross(b - a, c - a))
    simd.store_three(block.vertex_normals, a, b, c)


@noinline
def mesh_color(work: Ptr, viewpoint: Ptr, hits: Ptr, patch: Ptr, passes: int, texture: Vectors) -> Vectors:
    """Return the colour of a patch on a mesh. Each round shades one more triangle of each pixel."""
    geom, waiting = work.scene.geoms[patch.surface >> 3], work.block.waiting_triangles
    triangles = ints(-1)
    for at in range(0, SAMPLES * LANES, LANES):
        own = where(simd.load(hits.surface, at) == patch.surface, simd.load(hits.triangle, at), -1)
        simd.store(waiting, at, own)
        triangles = maximum(triangles, own)
    total = vector(0.0, 0.0, 0.0)
    while simd.any_lane(triangles >= 0):
        origin, direction = center_rays(work, viewpoint, patch.tile)
        _store_corners(work, geom, maximum(triangles, 0), origin, direction)
        color = light_triangle(work, viewpoint, patch, passes, simd.bits(triangles >= 0))
        share, following = floats(0.0), ints(-1)
        for at in range(0, SAMPLES * LANES, LANES):
            own = simd.load(waiting, at)
            share += where(own == triangles, 1.0 / SAMPLES, 0.0)
            following = maximum(following, where(own < triangles, own, -1))
        total += minimum(color * texture, 1.0) * where(triangles >= 0, share, 0.0)
        triangles = following
    return total * (1.0 / simd.load(patch.share, 0))


@inline
def _corner_uvs(mesh: Ptr, triangles: Ints) -> tuple[Vectors, Vectors, Vectors]:
    """Return the texture coordinates at the corners of each lane's triangle, as x and y."""
    a, b, c = simd.gather_triples(mesh.uv_corners, triangles * 3)
    a, b, c = (
        simd.gather_pairs(mesh.uvs, a * 2),
        simd.gather_pairs(mesh.uvs, b * 2),
        simd.gather_pairs(mesh.uvs, c * 2),
    )
    return vector(a[0], a[1], 0.0), vector(b[0], b[1], 0.0), vector(c[0], c[1], 0.0)


@noinline
def mesh_texture(work: Ptr, viewpoint: Ptr, geom: Ptr, texture: Ptr, patch: Ptr) -> Vectors:
    """Return the colour of a texture on a mesh, at each pixel's centre.

    A cube map is looked up by the point in the mesh's frame. A mesh without uvs uses that point's x and y.
    """
    mesh, scratch, triangles = geom.mesh, work.block.vertex_points, simd.load(patch.triangle, 0)
    shown, mapped = simd.load(patch.share, 0) > 0.0, mesh.mapped and not texture.cube
    points = corner_values(mesh, mesh.vertices, mesh.vertex_corners, triangles)
    a, b, c = _corner_uvs(mesh, triangles) if mapped else points
    origin, direction = center_rays(work, viewpoint, patch.tile)
    origin, direction = local_point(geom, origin), to_local(geom, direction)
    right = to_local(geom, vector_at(viewpoint.right, 0)) * work.pixel_width
    up = to_local(geom, vector_at(viewpoint.up, 0)) * work.pixel_height
    if geom.scaled:
        shrink = 1.0 / vector_at(geom.scale, 0)
        origin, direction, right, up = origin * shrink, direction * shrink, right * shrink, up * shrink
    scale = vector_at(geom.texture_scale, 0)
    if not mapped and not texture.cube:
        scale = scale * vector(0.5, -0.5, 0.0)
    for index in range(3):  # at the centre, a pixel beside it and a pixel above
        offset = right * (1.0 if index == 1 else 0.0) + up * (1.0 if index == 2 else 0.0)
        ray_origin, ray_direction = offset_rays(viewpoint, origin, direction, offset)
        weights = _corner_weights(points, ray_origin, ray_direction)
        uv = (a + (b - a) * weights.y + (c - a) * weights.z) * scale
        simd.store_vectors(scratch, index, where(shown, uv, 1.0))
    center, beside, above = (
        simd.load_vectors(scratch, 0),
        simd.load_vectors(scratch, 1),
        simd.load_vectors(scratch, 2),
    )
    if texture.cube:
        return sample_cube(texture, center, beside, above)
    return sample_flat(texture, center - (0.0 if mapped else 0.5), beside - center, above - center)
