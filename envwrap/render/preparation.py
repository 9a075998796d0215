"""What is computed once for each image: its viewpoints, and the geoms' outlines in each."""

import numpy as np

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.changes import find_changes
from envwrap.render.outlines import write_bound, write_outlines
from envwrap.render.projection import set_sample_offsets, set_viewpoint
from envwrap.render.shapes import BOX, PLANE, axis
from envwrap.render.vectors import cross, dot, normalize, vector, vector_at
from envwrap.render.workspace import CAMERA_VIEW, FIRST_LIGHT_VIEW, MIRROR_VIEW, SAMPLES

# The values of `WORKSPACE.transparency`. MuJoCo lets the camera see through a plane from below.
OPAQUE, TRANSPARENT, PLANE_FROM_BEHIND = 0, 1, 2

_LEAST_OPAQUE_ALPHA = 0.995


@inline
def _set_up_camera(work: Ptr) -> None:
    """Set up the camera's window and viewpoint, and each geom's bound and transparency."""
    scene, camera = work.scene, work.scene.camera
    half_height = camera.half_size[1]
    half_width = camera.half_size[0] if camera.half_size[0] else half_height * work.width / work.height
    work.left, work.top = camera.center[0] - half_width, camera.center[1] + half_height
    work.pixel_width, work.pixel_height = 2 * half_width / work.width, 2 * half_height / work.height
    viewpoint = work.viewpoints[CAMERA_VIEW]
    eye, forward, up = vector_at(camera.position, 0), vector_at(camera.forward, 0), vector_at(camera.up, 0)
    set_viewpoint(viewpoint, eye, cross(forward, up), up, forward, 1.0 - camera.orthographic)
    viewpoint.tint = 1.0
    for index in range(scene.geom_count):
        geom = scene.geoms[index]
        write_bound(work.bounds, index, geom)
        height = dot(eye - vector_at(geom.position, 0), axis(geom, 2))
        from_behind = geom.shape == PLANE and simd.first_lane(height) < 0.0
        by_alpha = TRANSPARENT if geom.rgba[3] < _LEAST_OPAQUE_ALPHA else OPAQUE
        work.transparency[index] = PLANE_FROM_BEHIND if from_behind else by_alpha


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
        work.viewpoints[MIRROR_VIEW].tint, work.viewpoints[MIRROR_VIEW].is_mirror = geom.reflectance, 1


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


@inline
def set_up_image(work: Ptr) -> bool:
    """Prepare the workspace for a colour image, and return whether every tile is outdated."""
    last_mirror = work.mirror
    _set_up_camera(work)
    _measure_transparent(work)
    _set_up_planes(work)
    _set_up_lights(work)
    all_changed = find_changes(work, last_mirror)
    # A bit for each viewpoint that this image needs.
    in_use = 1 | ((work.mirror >= 0) << MIRROR_VIEW) | (work.shadow_lights << FIRST_LIGHT_VIEW)
    spread = 0.0 if work.scene.single_sample else 1.0
    work.sample_count, work.sample_spread = SAMPLES, spread
    for index in range(FIRST_LIGHT_VIEW + work.scene.light_count):
        if (in_use >> index) & 1:
            viewpoint, for_light = work.viewpoints[index], index >= FIRST_LIGHT_VIEW
            set_sample_offsets(viewpoint, work.pixel_width * spread, work.pixel_height * spread)
            write_outlines(viewpoint, work.bounds, work.scene.geom_count, viewpoint.outlines, for_light)
            write_outlines(
                viewpoint, work.changed_bounds, work.change_count, viewpoint.changed_outlines, for_light
            )
    return all_changed


@inline
def set_up_depth_image(work: Ptr) -> None:
    """Prepare the workspace for an image of depths, which has one sample at each pixel's centre."""
    _set_up_camera(work)
    viewpoint = work.viewpoints[CAMERA_VIEW]
    work.sample_count, work.sample_spread = 1, 0.0
    set_sample_offsets(viewpoint, 0.0, 0.0)
    write_outlines(viewpoint, work.bounds, work.scene.geom_count, viewpoint.outlines, False)
