"""Shading meshes as OpenGL does: lit at the corners of a sample's triangle, blended at the pixel's centre."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.lighting import light_point
from envwrap.render.mesh_rays import intersect_planes
from envwrap.render.projection import center_rays, hit_points, offset_rays
from envwrap.render.sampling import sample_cube, sample_flat
from envwrap.render.shapes import local_point, to_local, to_world
from envwrap.render.simd_math import clip, where
from envwrap.render.simd_types import LANES, Floats, Mask, Vectors
from envwrap.render.vectors import cross, normalize, vector, vector_at
from envwrap.render.workspace import SAMPLES


@inline
def _gather(values: Ptr, corners: Ptr, width: int, indices: Ptr, at: int, lanes: int, out: Ptr) -> None:
    """Store in `out`, as three `Vectors`, the `values` at the corners of each lane's triangle.

    The triangles are `indices[at : at + 16]`, a value has `width` floats, and `lanes` has a bit for each lane
    to fill.
    """
    while lanes:
        lane = simd.lowest_bit(lanes)
        lanes &= lanes - 1
        triangle = 3 * indices[at + lane]
        for corner in range(3):
            start = width * corners[triangle + corner]
            for k in range(width):
                out[(3 * corner + k) * LANES + lane] = values[start + k]


@inline
def _corner_and_edges(corners: Ptr) -> tuple[Vectors, Vectors, Vectors]:
    """Return the first of three stored `Vectors`, and the way from it to each of the others."""
    first = simd.load_vectors(corners, 0)
    return first, simd.load_vectors(corners, 1) - first, simd.load_vectors(corners, 2) - first


@inline
def _corner_weights(corners: Ptr, origin: Vectors, direction: Vectors) -> Vectors:
    """Return the barycentric coordinates at which rays cross the planes of their triangles."""
    first, edge1, edge2 = _corner_and_edges(corners)
    u, v, _, _ = intersect_planes(first, edge1, edge2, origin, direction)
    return clip(vector(1.0 - u - v, u, v), -1e4, 1e4)


@inline
def _blend(corners: Ptr, weights: Vectors) -> Vectors:
    """Return the weighted mean of three stored `Vectors`."""
    first, edge1, edge2 = _corner_and_edges(corners)
    return first + edge1 * weights.y + edge2 * weights.z


@noinline
def _stretch(geom: Ptr, points: Ptr, normals: Ptr, covered: Mask) -> None:
    """Apply a geom's `scale` to three stored corners and their normals."""
    scale = vector_at(geom.scale, 0)
    for corner in range(3):
        simd.store_vectors(points, corner, where(covered, simd.load_vectors(points, corner), 0.0) * scale)
        normal = where(covered, simd.load_vectors(normals, corner), 0.0) * (1.0 / scale)
        simd.store_vectors(normals, corner, normalize(normal))


@noinline
def mesh_vertices(
    work: Ptr, viewpoint: Ptr, hits: Ptr, surface: int, share: Floats
) -> tuple[Vectors, Vectors]:
    """Fill `work.sample_triangles`, and return the point and normal of one sample of each pixel.

    That sample decides whether the pixel is in shadow, and its triangle gives the pixel's texture.
    """
    geom = work.scene.geoms[surface >> 3]
    mesh, position = geom.mesh, vector_at(geom.position, 0)
    origin, direction = center_rays(viewpoint)
    point = normal = vector(0.0, 0.0, 0.0)
    work.vertex_count = 0
    for sample in range(SAMPLES):
        triangles, at = work.sample_triangles[sample], sample * LANES
        covered = simd.load(hits.surface, at) == surface
        points, normals, lanes = triangles.points, triangles.normals, simd.bits(covered)
        triangles.lanes = lanes
        simd.store(work.vertex_weights, at, where(covered, (1.0 / SAMPLES) / share, 0.0))
        simd.store_vectors(work.sample_colors, sample, vector(0.0, 0.0, 0.0))
        if not lanes:
            continue
        simd.store_where(covered, work.texture_triangles, 0, simd.load(hits.triangle, at))
        _gather(mesh.vertices, mesh.vertex_corners, 3, hits.triangle, at, lanes, points)
        if mesh.smooth:
            _gather(mesh.normals, mesh.normal_corners, 3, hits.triangle, at, lanes, normals)
        if geom.scaled:
            _stretch(geom, points, normals, covered)
        for corner in range(3):
            # Unused lanes are zeroed, or each later transform would make them grow without limit.
            local = where(covered, simd.load_vectors(points, corner), 0.0)
            simd.store_vectors(points, corner, position + to_world(geom, local))
        _, edge1, edge2 = _corner_and_edges(points)
        flat = normalize(cross(edge1, edge2))
        for corner in range(3):
            shading_normal = to_world(geom, simd.load_vectors(normals, corner)) if mesh.smooth else flat
            simd.store_vectors(normals, corner, where(covered, shading_normal, 0.0))
        weights = _corner_weights(points, origin, direction)
        simd.store_vectors(triangles.weights, 0, where(covered, weights, 0.0))
        point = where(covered, hit_points(viewpoint, origin, direction, hits, sample), point)
        normal = where(covered, flat, normal)
    return point, normal


@noinline
def light_mesh(work: Ptr, geom: Ptr, lights: int, emits: bool, eye: Ptr, lit: Floats) -> None:
    """Add one pass of lights to `work.sample_colors`. The arguments are as in `lighting.py`."""
    for sample in range(SAMPLES):
        triangles = work.sample_triangles[sample]
        if triangles.lanes & simd.bits(lit > 0.0):
            color = vector(0.0, 0.0, 0.0)
            for corner in range(3):
                point = simd.load_vectors(triangles.points, corner)
                normal = simd.load_vectors(triangles.normals, corner)
                corner_color = light_point(work, geom, lights, emits, point, normal, eye)
                color += corner_color * simd.load(triangles.weights, corner * LANES)
            total = simd.load_vectors(work.sample_colors, sample) + clip(color, 0.0, 1.0) * lit
            simd.store_vectors(work.sample_colors, sample, total)


@noinline
def mesh_texture(work: Ptr, viewpoint: Ptr, geom: Ptr, texture: Ptr, share: Floats) -> Vectors:
    """Return the colour of a texture on a mesh, at each pixel's centre.

    A cube map is looked up by the point in the mesh's frame. A mesh without uvs uses that point's x and y.
    """
    mesh = geom.mesh
    # The lighting's triangles and `work.vertex_points` serve as scratch.
    points, uvs = work.sample_triangles[0].points, work.sample_triangles[0].normals
    shown, mapped = share > 0.0, mesh.mapped and not texture.cube
    _gather(mesh.vertices, mesh.vertex_corners, 3, work.texture_triangles, 0, simd.bits(shown), points)
    if mapped:
        _gather(mesh.uvs, mesh.uv_corners, 2, work.texture_triangles, 0, simd.bits(shown), uvs)
    values = uvs if mapped else points
    origin, direction = center_rays(viewpoint)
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
        uv = _blend(values, _corner_weights(points, ray_origin, ray_direction)) * scale
        simd.store_vectors(work.vertex_points, index, where(shown, uv, 1.0))
    center, beside = simd.load_vectors(work.vertex_points, 0), simd.load_vectors(work.vertex_points, 1)
    above = simd.load_vectors(work.vertex_points, 2)
    if texture.cube:
        return sample_cube(texture, center, beside, above)
    return sample_flat(texture, center - (0.0 if mapped else 0.5), beside - center, above - center)
