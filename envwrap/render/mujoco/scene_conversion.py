"""Converts MuJoCo's `mjvScene` to the renderer's scene, in compiled code."""

import math

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.mujoco.c_api import MJV_SCENE, MODEL, mujoco_kernel
from envwrap.render.mujoco.conversion_state import CONVERSION, copy
from envwrap.render.mujoco.differences import light_kind, scene_flag
from envwrap.render.mujoco.geom_conversion import add_geom, has_texture
from envwrap.render.mujoco.limits import Limit
from envwrap.render.scene import MAX_LIGHTS, NO_TEXTURE

BOTH_EYES = 2
"""The `eye` of an image without stereo, which is seen from between the eyes 0 and 1."""

_SHADOW, _WIREFRAME, _ADDITIVE = map(scene_flag, ("SHADOW", "WIREFRAME", "ADDITIVE"))
_SKYBOX, _FOG, _HAZE = map(scene_flag, ("SKYBOX", "FOG", "HAZE"))
_WIREFRAME_LIMIT, _COARSE_SHADOWS = int(Limit.WIREFRAME), int(Limit.COARSE_SHADOWS)
_LEAST_FINE_SHADOW_MAP = 512  # pixels a side
_FARTHEST = 1e15  # a depth must stay less than that of a ray which hits nothing


@noinline
def _orthonormalize(forward: Ptr, up: Ptr) -> None:
    """Make a camera's axes of unit length and at right angles, if the user has set ones that are not."""
    length = math.sqrt(forward[0] ** 2 + forward[1] ** 2 + forward[2] ** 2)
    lean = (forward[0] * up[0] + forward[1] * up[1] + forward[2] * up[2]) / length
    square = up[0] ** 2 + up[1] ** 2 + up[2] ** 2
    if abs(length - 1.0) + abs(lean) + abs(square - 1.0) > 1e-5:
        for k in range(3):
            forward[k] /= length
            up[k] = (up[k] - forward[k] * lean) / math.sqrt(square - lean * lean)


@noinline
def _turn_back(quat: Ptr, vector: Ptr) -> None:
    """Turn a vector by the inverse of a quaternion."""
    w, x, y, z = quat[0], -quat[1], -quat[2], -quat[3]
    a, b, c = y * vector[2] - z * vector[1], z * vector[0] - x * vector[2], x * vector[1] - y * vector[0]
    vector[0] += 2.0 * (w * a + y * c - z * b)
    vector[1] += 2.0 * (w * b + z * a - x * c)
    vector[2] += 2.0 * (w * c + x * b - y * a)


@inline
def convert_camera(mjv_scene: Ptr, eye: int, camera: Ptr) -> None:
    """Fill in the renderer's camera, in the model's frame, for the eye 0 or 1 or for BOTH_EYES."""
    left, right = mjv_scene.camera[eye & 1], mjv_scene.camera[min(eye, 1)]
    for k in range(3):
        camera.position[k] = 0.5 * (left.pos[k] + right.pos[k])
        camera.forward[k] = 0.5 * (left.forward[k] + right.forward[k])
        camera.up[k] = 0.5 * (left.up[k] + right.up[k])
    _orthonormalize(camera.forward, camera.up)
    near, far = 0.5 * (left.frustum_near + right.frustum_near), 0.5 * (left.frustum_far + right.frustum_far)
    top, bottom = left.frustum_top + right.frustum_top, left.frustum_bottom + right.frustum_bottom
    shrink = 1.0 / mjv_scene.scale if mjv_scene.enabletransform else 1.0
    scale = shrink if left.orthographic else 1.0 / near
    camera.orthographic, camera.near = left.orthographic != 0, near * shrink
    camera.far = far * shrink if abs(far * shrink) < _FARTHEST else _FARTHEST
    camera.center[0] = 0.5 * (left.frustum_center + right.frustum_center) * scale
    camera.center[1] = 0.25 * (top + bottom) * scale
    camera.half_size[0] = 0.5 * (left.frustum_width + right.frustum_width) * scale
    camera.half_size[1] = 0.25 * (top - bottom) * scale
    if mjv_scene.enabletransform:
        for k in range(3):
            camera.position[k] = (camera.position[k] - mjv_scene.translate[k]) * shrink
        _turn_back(mjv_scene.rotate, camera.position)
        _turn_back(mjv_scene.rotate, camera.forward)
        _turn_back(mjv_scene.rotate, camera.up)


@inline
def _convert_light(m: Ptr, source: Ptr, scale: float, light: Ptr) -> None:
    """Fill in the renderer's light from an `mjvLight`. OpenGL keeps its default for a value out of range."""
    length = math.sqrt(source.dir[0] ** 2 + source.dir[1] ** 2 + source.dir[2] ** 2)
    for k in range(3):
        light.direction[k] = source.dir[k] / length if length > 0.0 else 0.0
        term = source.attenuation[k] if source.attenuation[k] >= 0.0 else 0.0 if k else 1.0
        light.attenuation[k] = term * scale**k
    copy(source.pos, light.position, 3)
    copy(source.ambient, light.ambient, 3)
    copy(source.diffuse, light.diffuse, 3)
    copy(source.specular, light.specular, 3)
    has_cone = 0.0 <= source.cutoff <= 90.0  # or else it shines in all directions
    light.cos_cutoff = math.cos(math.radians(source.cutoff)) if has_cone else -2.0
    light.exponent = source.exponent if has_cone and 0.0 <= source.exponent <= 128.0 else 0.0
    if light.spot:
        light.shadow_reach = math.tan(math.radians(min(source.cutoff * m.vis.map.shadowscale, 80.0)))
    else:
        light.shadow_reach = m.stat.extent * m.vis.map.shadowclip


@inline
def _convert_lights(m: Ptr, mjv_scene: Ptr, state: Ptr, scale: float) -> None:
    """Fill in the renderer's lights. OpenGL has places for eight, and a light that it ignores takes one."""
    scene, shadow_size = state.scene, m.vis.quality.shadowsize if mjv_scene.flags[_SHADOW] else 0
    scene.light_count = 0
    for index in range(min(mjv_scene.nlight, MAX_LIGHTS)):
        source, light = mjv_scene.lights[index], scene.lights[scene.light_count]
        spot, directional = light_kind(source)
        if spot or directional:
            light.spot, light.casts_shadow = spot, source.castshadow != 0 and shadow_size > 0
            _convert_light(m, source, scale, light)
            scene.light_count += 1
            if light.casts_shadow and shadow_size < _LEAST_FINE_SHADOW_MAP:
                state.limits |= _COARSE_SHADOWS


@inline
def _convert_settings(m: Ptr, mjv_scene: Ptr, state: Ptr, scale: float) -> None:
    """Fill in the sky, the haze, the fog, and how colours are blended and sampled."""
    scene, flags = state.scene, mjv_scene.flags
    has_sky = flags[_SKYBOX] and state.sky >= 0 and has_texture(state, state.sky)
    scene.sky = 2 * state.sky if has_sky and scene.textures[2 * state.sky].cube else NO_TEXTURE
    copy(m.vis.rgba.haze, scene.haze, 3)
    scene.haze_depth = m.vis.map.haze if flags[_HAZE] else 0.0
    copy(m.vis.rgba.fog, scene.fog_color, 3)
    scene.fog_start = m.stat.extent * m.vis.map.fogstart / scale
    scene.fog_end = m.stat.extent * m.vis.map.fogend / scale
    scene.fog, scene.additive = flags[_FOG], flags[_ADDITIVE]
    scene.single_sample = m.vis.quality.offsamples <= 0
    if flags[_WIREFRAME]:
        state.limits |= _WIREFRAME_LIMIT


@inline
def convert_contents(m: Ptr, mjv_scene: Ptr, state: Ptr, height: int) -> bool:
    """Fill in all of the renderer's scene but its camera, for an image `height` pixels high.

    Returns whether Python must look at `state`. The scene is fit to render unless `state.incomplete` is set.
    """
    state.geom_count = state.flex_count = state.incomplete = state.limits = state.unknown_type = 0
    state.pixel_size, state.shininess = 2.0 * abs(state.scene.camera.half_size[1]) / height, 0.0
    scale = mjv_scene.scale if mjv_scene.enabletransform else 1.0
    _convert_settings(m, mjv_scene, state, scale)
    _convert_lights(m, mjv_scene, state, scale)
    for index in range(min(mjv_scene.ngeom, mjv_scene.maxgeom)):
        add_geom(m, mjv_scene, state, mjv_scene.geoms[index])
    state.scene.geom_count = min(state.geom_count, state.capacity)
    if state.geom_count > state.capacity or state.flex_count > state.flex_capacity or state.unknown_type:
        state.incomplete = 1
    return bool(state.incomplete or state.limits & ~state.known_limits)


@mujoco_kernel(MODEL, MJV_SCENE, CONVERSION, np.intp, np.intp)
def convert_scene(m: Ptr, mjv_scene: Ptr, state: Ptr, eye: int, height: int) -> None:
    """Fill in the renderer's scene, and set `state.needs_python` to the result of `convert_contents`."""
    convert_camera(mjv_scene, eye, state.scene.camera)
    state.needs_python = convert_contents(m, mjv_scene, state, height)
