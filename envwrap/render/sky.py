"""The sky, and the haze where an endless plane meets it."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.projection import center_rays, shifted
from envwrap.render.sampling import pack, sample_cube
from envwrap.render.shapes import axis
from envwrap.render.simd import (
    Floats,
    Ints,
    Vectors,
    dot,
    floats,
    ints,
    lane_of,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    vector,
    vector_at,
    where,
)
from envwrap.render.workspace import CAMERA_VIEW, LANES, SAMPLES

_SKY_DISTANCE = 0.7  # of the far plane's: the sky is an upright cylinder about the camera


@inline
def farthest_depth(scene: Ptr, direction: Vectors) -> Floats:
    if scene.sky < 0:
        return floats(scene.camera.far)
    reach = maximum(sqrt(direction.x * direction.x + direction.y * direction.y), abs(direction.z))
    return minimum(_SKY_DISTANCE / reach, 1.0) * scene.camera.far


@inline
def _cube_direction(work: Ptr, x: Floats, y: Floats) -> Vectors:
    camera = work.projectors[CAMERA_VIEW]
    spread = 1.0 if camera.spread else 1.0 / (_SKY_DISTANCE * work.scene.camera.far)
    way = (
        vector_at(camera.forward, 0) + (vector_at(camera.right, 0) * x + vector_at(camera.up, 0) * y) * spread
    )
    return vector(way.x, way.z, -way.y)


@noinline
def _look_up(work: Ptr, x: Floats, y: Floats) -> Ints:
    texture = work.scene.textures[work.scene.sky]
    beside = _cube_direction(work, x + work.pixel_width, y)
    above = _cube_direction(work, x, y + work.pixel_height)
    return pack(sample_cube(work.scene, texture, _cube_direction(work, x, y), beside, above))


@inline
def sky_texels(work: Ptr, tile: int, x: Floats, y: Floats) -> Ints:
    if work.scene.sky < 0:
        return ints(0)
    if work.sky[tile * LANES] < 0:
        store(work.sky, tile * LANES, _look_up(work, x, y))
    return load(work.sky, tile * LANES)


@noinline
def add_haze(work: Ptr, color: Vectors) -> Vectors:
    """The haze is a cone from the plane up to the sky at eye level, densest where the plane is cut off."""
    scene, camera = work.scene, work.projectors[CAMERA_VIEW]
    plane = scene.geoms[work.haze_plane]
    distance, share = _SKY_DISTANCE * scene.camera.far, scene.haze_depth
    origin, center = center_rays(camera)
    elevation = dot(origin - vector_at(plane.position, 0), axis(plane, 2)) / distance
    density = floats(0.0)
    for index in range(SAMPLES):
        _, direction = shifted(camera, origin, center, lane_of(camera.offsets, index))
        fall = -dot(direction, axis(plane, 2))
        run = sqrt(dot(direction, direction) - fall * fall)
        drop = fall / (elevation * run + fall * share)  # 0 at eye level and 1 on the plane
        peak = share / (1.0 + share)
        own = maximum(minimum((1.0 - drop) / peak, drop / (1.0 - peak)), 0.0)
        uncovered = load(camera.opaque.depth, index * LANES) >= 0.999 * distance * (1.0 - share * drop) / run
        density += where(uncovered & (fall > 0.0) & (elevation > 0.0), own * (1.0 / SAMPLES), 0.0)
    return color + (vector_at(scene.haze, 0) - color) * density
