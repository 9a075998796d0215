"""What is worked out once a picture, and what has changed since the last one."""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import as_words
from envwrap.render.projection import aim, set_sample_offsets, write_bound, write_outlines
from envwrap.render.scene import CAMERA, GEOM, LIGHT, SCENE
from envwrap.render.shapes import BOX, PLANE, axis
from envwrap.render.simd import cross, dot, first_lane, floats, store, unit, vector, vector_at
from envwrap.render.workspace import CAMERA_VIEW, FIRST_LIGHT_VIEW, LANES, MIRROR_VIEW, SAMPLES

_OPAQUE = 0.995
GEOM_WORDS = GEOM.record.itemsize // 4
_LIGHT_WORDS = LIGHT.record.itemsize // 4
_SCENE_WORDS = SCENE.record.itemsize // 4
_SKY_WORDS = CAMERA.offset("position") // 4


@inline
def set_up_camera(work: Ptr) -> None:
    scene, camera = work.scene, work.scene.camera
    half_height = camera.half_size[1]
    half_width = camera.half_size[0] if camera.half_size[0] else half_height * work.width / work.height
    work.left, work.top = camera.center[0] - half_width, camera.center[1] + half_height
    work.pixel_width, work.pixel_height = 2 * half_width / work.width, 2 * half_height / work.height
    projector = work.projectors[CAMERA_VIEW]
    forward, up = vector_at(camera.forward, 0), vector_at(camera.up, 0)
    aim(projector, vector_at(camera.position, 0), cross(forward, up), up, forward, 1.0 - camera.orthographic)
    for sample in range(SAMPLES):
        store(projector.start, sample * LANES, floats(camera.near))
    for index in range(scene.geom_count):
        geom = scene.geoms[index]
        write_bound(work.bounds, index, geom)
        height = dot(vector_at(camera.position, 0) - vector_at(geom.position, 0), axis(geom, 2))
        from_behind = geom.shape == PLANE and first_lane(height) < 0.0
        work.transparent[index] = 2 if from_behind else 1 if geom.rgba[3] < _OPAQUE else 0
    write_outlines(projector, work.bounds, scene.geom_count, projector.outlines)


@inline
def _distance(scene: Ptr, index: int) -> float:
    geom = scene.geoms[index]
    offset = vector_at(geom.position, 0) - vector_at(scene.camera.position, 0)
    extent = max(geom.size[0], geom.size[1], geom.size[2])
    return 1e10 if geom.shape == PLANE else np.sqrt(first_lane(dot(offset, offset))) - extent


@inline
def _order_transparent(work: Ptr) -> None:
    count = 0
    for index in range(work.scene.geom_count):
        if work.transparent[index]:
            place = count
            while place and _distance(work.scene, work.blend_order[place - 1]) <= _distance(
                work.scene, index
            ):
                work.blend_order[place] = work.blend_order[place - 1]
                place -= 1
            work.blend_order[place] = index
            count += 1
    work.transparent_count = count


@inline
def _set_up_planes(work: Ptr) -> None:
    """Find the mirror and the plane under the haze."""
    scene = work.scene
    work.mirror = work.haze_plane = -1
    for index in range(scene.geom_count - 1, -1, -1):
        geom = scene.geoms[index]
        if (
            (geom.shape == PLANE or geom.shape == BOX)
            and geom.reflectance > 0
            and not work.transparent[index]
        ):
            work.mirror = index
        if (
            geom.shape == PLANE
            and max(geom.size[0], geom.size[1]) <= 0
            and scene.sky >= 0
            and scene.haze_depth
        ):
            work.haze_plane = index
    if work.mirror >= 0:
        geom, camera = scene.geoms[work.mirror], work.projectors[CAMERA_VIEW]
        normal = axis(geom, 2)
        eye, right = vector_at(camera.position, 0), vector_at(camera.right, 0)
        up, forward = vector_at(camera.up, 0), vector_at(camera.forward, 0)
        height = dot(eye - vector_at(geom.position, 0), normal) - (geom.size[2] if geom.shape == BOX else 0.0)
        flip = normal * -2.0
        right, up = right + flip * dot(right, normal), up + flip * dot(up, normal)
        forward += flip * dot(forward, normal)
        aim(work.projectors[MIRROR_VIEW], eye + flip * height, right, up, forward, camera.spread)


@inline
def _set_up_lights(work: Ptr) -> None:
    work.shadow_lights = 0
    for index in range(work.scene.light_count):
        light = work.scene.lights[index]
        if light.casts_shadow:
            work.shadow_lights |= 1 << index
            forward = vector_at(light.direction, 0)
            along_x = abs(light.direction[0]) > 0.995
            up = unit(cross(forward, vector(0.0, 1.0, 0.0) if along_x else vector(-1.0, 0.0, 0.0)))
            projector = work.projectors[FIRST_LIGHT_VIEW + index]
            aim(projector, vector_at(light.position, 0), cross(forward, up), up, forward, light.spot * 1.0)


@noinline
def _differ(now: Ptr, before: Ptr, words: int) -> bool:
    difference = 0
    for word in range(words):
        difference |= now[word] ^ before[word]
    return difference != 0


@noinline
def update(now: Ptr, before: Ptr, words: int) -> bool:
    """Copy `now` over `before`, and say whether they differed."""
    differed = _differ(now, before, words)
    for word in range(words):
        before[word] = now[word]
    return differed


@inline
def _note_changes(work: Ptr, last_mirror: int) -> bool:
    """List the geoms that changed. Returns whether so much did that no tile of the last picture stands."""
    scene, last = work.scene, work.last_scene
    turned = _differ(as_words(scene.camera), as_words(last.camera), _SKY_WORDS)
    if turned or scene.sky != last.sky or not work.drawn:
        for tile in range(work.rows * work.columns):
            work.sky[tile * LANES] = -1
    anew = update(as_words(scene), as_words(last), _SCENE_WORDS)
    anew |= update(as_words(scene.lights), as_words(work.last_lights), _LIGHT_WORDS * scene.light_count)
    anew |= work.mirror != last_mirror or not work.drawn
    count = 0
    for index in range(scene.geom_count):
        geom, before = scene.geoms[index], work.last_geoms[index]
        if not anew and _differ(as_words(geom), as_words(before), GEOM_WORDS):
            write_bound(work.changed_bounds, count, before)
            write_bound(work.changed_bounds, count + 1, geom)
            count += 2
    update(as_words(scene.geoms), as_words(work.last_geoms), GEOM_WORDS * scene.geom_count)
    work.change_count = count
    work.drawn = True
    return anew


@inline
def set_up_picture(work: Ptr) -> bool:
    """Returns whether every tile must be drawn anew."""
    last_mirror = work.mirror
    set_up_camera(work)
    _order_transparent(work)
    _set_up_planes(work)
    _set_up_lights(work)
    anew = _note_changes(work, last_mirror)
    in_use = 1 | ((work.mirror >= 0) << MIRROR_VIEW) | (work.shadow_lights << FIRST_LIGHT_VIEW)
    for index in range(FIRST_LIGHT_VIEW + work.scene.light_count):
        if (in_use >> index) & 1:
            projector = work.projectors[index]
            set_sample_offsets(projector, work.pixel_width, work.pixel_height)
            write_outlines(projector, work.bounds, work.scene.geom_count, projector.outlines)
            write_outlines(projector, work.changed_bounds, work.change_count, projector.changes)
    return anew
