"""What is computed once for each image, and what has changed since the last one."""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import as_words
from envwrap.render import simd
from envwrap.render.projection import set_sample_offsets, set_viewpoint, write_bound, write_outlines
from envwrap.render.scene import CAMERA, GEOM, LIGHT, SCENE
from envwrap.render.shapes import BOX, PLANE, axis
from envwrap.render.simd_math import floats
from envwrap.render.simd_types import LANES
from envwrap.render.vectors import cross, dot, normalize, vector, vector_at
from envwrap.render.workspace import CAMERA_VIEW, FIRST_LIGHT_VIEW, MIRROR_VIEW, SAMPLES

# The values of `WORKSPACE.transparency`. MuJoCo lets the camera see through a plane from below.
OPAQUE, TRANSPARENT, PLANE_FROM_BEHIND = 0, 1, 2

_LEAST_OPAQUE_ALPHA = 0.995
GEOM_WORDS = GEOM.word_count
_LIGHT_WORDS = LIGHT.word_count
SCENE_WORDS = SCENE.word_count
_SKY_WORDS = CAMERA.offset("position") // 4  # the members of a camera on which the sky depends


@inline
def set_up_camera(work: Ptr) -> None:
    """Set up the camera's window and viewpoint, and each geom's bound, outline and transparency."""
    scene, camera = work.scene, work.scene.camera
    half_height = camera.half_size[1]
    half_width = camera.half_size[0] if camera.half_size[0] else half_height * work.width / work.height
    work.left, work.top = camera.center[0] - half_width, camera.center[1] + half_height
    work.pixel_width, work.pixel_height = 2 * half_width / work.width, 2 * half_height / work.height
    viewpoint = work.viewpoints[CAMERA_VIEW]
    eye, forward, up = vector_at(camera.position, 0), vector_at(camera.forward, 0), vector_at(camera.up, 0)
    set_viewpoint(viewpoint, eye, cross(forward, up), up, forward, 1.0 - camera.orthographic)
    viewpoint.tint = 1.0
    for sample in range(SAMPLES):
        simd.store(viewpoint.start_depths, sample * LANES, floats(camera.near))
    for index in range(scene.geom_count):
        geom = scene.geoms[index]
        write_bound(work.bounds, index, geom)
        height = dot(eye - vector_at(geom.position, 0), axis(geom, 2))
        from_behind = geom.shape == PLANE and simd.first_lane(height) < 0.0
        by_alpha = TRANSPARENT if geom.rgba[3] < _LEAST_OPAQUE_ALPHA else OPAQUE
        work.transparency[index] = PLANE_FROM_BEHIND if from_behind else by_alpha
    write_outlines(viewpoint, work.bounds, scene.geom_count, viewpoint.outlines)


@inline
def _measure_transparent(work: Ptr) -> None:
    """Count the transparent geoms, and fill in their `work.distances`. A plane counts as farthest."""
    scene, count = work.scene, 0
    for index in range(scene.geom_count):
        if work.transparency[index] != OPAQUE:
            geom = scene.geoms[index]
            offset = vector_at(geom.position, 0) - vector_at(scene.camera.position, 0)
            distance = np.sqrt(simd.first_lane(dot(offset, offset))) - geom.radius
            work.distances[index] = 1e10 if geom.shape == PLANE else distance
            count += 1
    work.transparent_count = count


@inline
def _set_up_planes(work: Ptr) -> None:
    """Find the mirror and the plane under the haze, and reflect the camera in the mirror."""
    scene = work.scene
    work.mirror = work.haze_plane = -1
    for index in range(scene.geom_count - 1, -1, -1):  # backwards, so that the first one wins
        geom = scene.geoms[index]
        has_flat_top = geom.shape == PLANE or geom.shape == BOX
        if has_flat_top and geom.reflectance > 0 and work.transparency[index] == OPAQUE:
            work.mirror = index
        endless = geom.shape == PLANE and max(geom.size[0], geom.size[1]) <= 0
        if endless and scene.sky >= 0 and scene.haze_depth:
            work.haze_plane = index
    if work.mirror >= 0:
        geom, camera = scene.geoms[work.mirror], work.viewpoints[CAMERA_VIEW]
        normal = axis(geom, 2)
        eye, right = vector_at(camera.position, 0), vector_at(camera.right, 0)
        up, forward = vector_at(camera.up, 0), vector_at(camera.forward, 0)
        height = dot(eye - vector_at(geom.position, 0), normal) - (geom.size[2] if geom.shape == BOX else 0.0)
        flip = normal * -2.0
        right, up = right + flip * dot(right, normal), up + flip * dot(up, normal)
        forward += flip * dot(forward, normal)
        eye += flip * height
        set_viewpoint(work.viewpoints[MIRROR_VIEW], eye, right, up, forward, camera.perspective)
        work.viewpoints[MIRROR_VIEW].tint = geom.reflectance


@inline
def _set_up_lights(work: Ptr) -> None:
    """Give a viewpoint to each light that casts shadows."""
    work.shadow_lights = 0
    for index in range(work.scene.light_count):
        light = work.scene.lights[index]
        if light.casts_shadow:
            work.shadow_lights |= 1 << index
            position, forward = vector_at(light.position, 0), vector_at(light.direction, 0)
            along_x = abs(light.direction[0]) > 0.995
            up = normalize(cross(forward, vector(0.0, 1.0, 0.0) if along_x else vector(-1.0, 0.0, 0.0)))
            viewpoint = work.viewpoints[FIRST_LIGHT_VIEW + index]
            set_viewpoint(viewpoint, position, cross(forward, up), up, forward, light.spot * 1.0)


@noinline
def _differ(now: Ptr, before: Ptr, words: int) -> bool:
    """Return whether two runs of 32-bit words differ."""
    difference = 0
    for word in range(words):
        difference |= now[word] ^ before[word]
    return difference != 0


@noinline
def copy_words(now: Ptr, before: Ptr, words: int) -> bool:
    """Copy `now` over `before`, and return whether they differed."""
    differed = _differ(now, before, words)
    for word in range(words):
        before[word] = now[word]
    return differed


@inline
def _find_changes(work: Ptr, last_mirror: int) -> bool:
    """Fill `work.changed_bounds`, and keep a copy of the scene for the next comparison.

    Returns whether every tile is outdated, as when the camera, a light or the number of geoms has changed.
    """
    scene, last = work.scene, work.last_scene
    turned = _differ(as_words(scene.camera), as_words(last.camera), _SKY_WORDS)
    if turned or scene.sky != last.sky or scene.revision != last.revision or not work.has_image:
        for tile in range(work.rows * work.columns):
            work.sky[tile * LANES] = -1
    all_changed = copy_words(as_words(scene), as_words(last), SCENE_WORDS)
    light_words = _LIGHT_WORDS * scene.light_count
    all_changed |= copy_words(as_words(scene.lights), as_words(work.last_lights), light_words)
    all_changed |= work.mirror != last_mirror or not work.has_image
    count = 0
    for index in range(scene.geom_count):
        geom, before = scene.geoms[index], work.last_geoms[index]
        if not all_changed and _differ(as_words(geom), as_words(before), GEOM_WORDS):
            write_bound(work.changed_bounds, count, before)
            write_bound(work.changed_bounds, count + 1, geom)
            count += 2
    copy_words(as_words(scene.geoms), as_words(work.last_geoms), GEOM_WORDS * scene.geom_count)
    work.change_count = count
    work.has_image = True
    return all_changed


@inline
def set_up_image(work: Ptr) -> bool:
    """Prepare the workspace for a colour image, and return whether every tile is outdated."""
    last_mirror = work.mirror
    set_up_camera(work)
    _measure_transparent(work)
    _set_up_planes(work)
    _set_up_lights(work)
    all_changed = _find_changes(work, last_mirror)
    # A bit for each viewpoint that this image needs.
    in_use = 1 | ((work.mirror >= 0) << MIRROR_VIEW) | (work.shadow_lights << FIRST_LIGHT_VIEW)
    spread = 0.0 if work.scene.single_sample else 1.0
    for index in range(FIRST_LIGHT_VIEW + work.scene.light_count):
        if (in_use >> index) & 1:
            viewpoint = work.viewpoints[index]
            set_sample_offsets(viewpoint, work.pixel_width * spread, work.pixel_height * spread)
            write_outlines(viewpoint, work.bounds, work.scene.geom_count, viewpoint.outlines)
            write_outlines(viewpoint, work.changed_bounds, work.change_count, viewpoint.changed_outlines)
    return all_changed
