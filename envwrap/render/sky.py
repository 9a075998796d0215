"""The sky, the haze where an endless plane meets it, and fog."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.projection import center_rays, offset_rays, pixel_centers
from envwrap.render.sampling import pack_rgb, sample_cube
from envwrap.render.shapes import axis
from envwrap.render.simd_math import clip, floats, ints, inverse_sqrt, maximum, minimum, sqrt, where
from envwrap.render.simd_types import LANES, Floats, Ints, Vectors
from envwrap.render.vectors import dot, vector, vector_at
from envwrap.render.workspace import CAMERA_VIEW, SAMPLES

_SKY_DISTANCE = 0.7  # as a share of the far plane's. The sky is an upright cylinder around the camera


@inline
def farthest_depth(work: Ptr, tile: int) -> Floats:
    """Return the depths at which a tile's rays end: at the sky, or else at the camera's far plane."""
    scene = work.scene
    if scene.sky < 0:
        return floats(scene.camera.far)
    _, direction = center_rays(work, work.viewpoints[CAMERA_VIEW], tile)
    square = maximum(direction.x * direction.x + direction.y * direction.y, direction.z * direction.z)
    return minimum(_SKY_DISTANCE * inverse_sqrt(square), 1.0) * scene.camera.far


@noinline
def add_fog(scene: Ptr, color: Vectors, depth: Floats) -> Vectors:
    """Return how a colour looks through the fog, at some depth."""
    density = clip((depth - scene.fog_start) / floats(scene.fog_end - scene.fog_start), 0.0, 1.0)
    return color + (vector_at(scene.fog_color, 0) - color) * density


@inline
def _cube_direction(work: Ptr, x: Floats, y: Floats) -> Vectors:
    """Return the direction through a point of the window, in the cube map's frame, where y is up."""
    camera = work.viewpoints[CAMERA_VIEW]
    spread = 1.0 if camera.perspective else 1.0 / (_SKY_DISTANCE * work.scene.camera.far)
    offset = vector_at(camera.right, 0) * x + vector_at(camera.up, 0) * y
    direction = vector_at(camera.forward, 0) + offset * spread
    return vector(direction.x, direction.z, -direction.y)


@noinline
def _sample_sky(work: Ptr, tile: int) -> Ints:
    """Return the sky's packed colours in one of the block's tiles."""
    x, y = pixel_centers(work, tile)
    texture = work.scene.textures[work.scene.sky]
    beside = _cube_direction(work, x + work.pixel_width, y)
    above = _cube_direction(work, x, y + work.pixel_height)
    return pack_rgb(sample_cube(texture, _cube_direction(work, x, y), beside, above))


@inline
def sky_colors(work: Ptr, tile: int) -> Ints:
    """Return the sky's packed colours in a tile. They are kept until the camera turns."""
    if work.scene.sky < 0:
        return ints(0)
    at = (work.block.index * LANES + tile) * LANES
    if work.sky[at] < 0:
        simd.store(work.sky, at, _sample_sky(work, tile))
    return simd.load(work.sky, at)


@noinline
def add_haze(work: Ptr, tile: int, color: Vectors) -> Vectors:
    """Return a tile's `color` with the haze blended over it.

    The haze is a cone from the plane up to the sky at eye level, densest where the plane is cut off.
    """
    scene, camera = work.scene, work.viewpoints[CAMERA_VIEW]
    plane = scene.geoms[work.haze_plane]
    distance, share = _SKY_DISTANCE * scene.camera.far, scene.haze_depth
    origin, center = center_rays(work, camera, tile)
    elevation = dot(origin - vector_at(plane.position, 0), axis(plane, 2)) / distance
    density = floats(0.0)
    for sample in range(SAMPLES):
        _, direction = offset_rays(camera, origin, center, simd.load_lane(camera.sample_offsets, sample))
        fall = -dot(direction, axis(plane, 2))
        run = sqrt(dot(direction, direction) - fall * fall)
        drop = fall / (elevation * run + fall * share)  # 0 at eye level and 1 on the plane
        peak = share / (1.0 + share)
        haze = maximum(minimum((1.0 - drop) / peak, drop / (1.0 - peak)), 0.0)
        depth = simd.load(work.block.opaque[tile].depth, sample * LANES)
        uncovered = depth >= 0.999 * distance * (1.0 - share * drop) / run
        density += where(uncovered & (fall > 0.0) & (elevation > 0.0), haze * (1.0 / SAMPLES), 0.0)
    haze_color = vector_at(scene.haze, 0)
    if scene.fog:
        haze_color = add_fog(scene, haze_color, simd.load(work.block.far, tile * LANES) * (1.0 - 0.5 * share))
    return color + (haze_color - color) * density
