"""Turning what `mjv_updateScene` lists into the renderer's scene, and drawing it."""

import math

import numpy as np

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import Array, Pointer, Struct, advance
from envwrap.render.kernels import STRIDES
from envwrap.render.mujoco.c_api import (
    DATA,
    MJV_CAMERA,
    MJV_OPTION,
    MJV_SCENE,
    MODEL,
    SIM,
    mujoco_kernel,
)
from envwrap.render.mujoco.imports import mujoco
from envwrap.render.mujoco.mesh_cache import SHELF, describe_mesh
from envwrap.render.scene import MAX_LIGHTS, NO_TEXTURE
from envwrap.render.shapes import BOX, CAPSULE, CYLINDER, ELLIPSOID, MESH, PLANE
from envwrap.render.workspace import WORKSPACE

SHAPES = {
    "PLANE": PLANE,
    "SPHERE": ELLIPSOID,
    "ELLIPSOID": ELLIPSOID,
    "CAPSULE": CAPSULE,
    "CYLINDER": CYLINDER,
    "BOX": BOX,
    "MESH": MESH,
    "SDF": MESH,
    "HFIELD": MESH,
    "SKIN": MESH,
}
_TYPES = {int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}")): shape for name, shape in SHAPES.items()}
_SHAPE_OF_TYPE = np.array([_TYPES.get(kind, -1) for kind in range(max(_TYPES) + 1)])
_TYPE_COUNT = len(_SHAPE_OF_TYPE)
_DECOR = int(mujoco.mjtCatBit.mjCAT_DECOR)
_EVERYTHING = int(mujoco.mjtCatBit.mjCAT_ALL)
_SPOT = int(mujoco.mjtLightType.mjLIGHT_SPOT)
_DIRECTIONAL = int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
_FLAT = int(mujoco.mjtTexture.mjTEXTURE_2D)
_GRID = 200  # the most cells along a plane's side

_update_camera = c_function(None, "mjv_updateCamera")
_update_scene = c_function(None, "mjv_updateScene")
_call_draw = c_function(None)

LENS = Struct(
    "Lens", center=Array(np.float32, 2), half_size=Array(np.float32, 2), near=np.float32, far=np.float32
)

FILM = Struct(
    "Film",
    listed=Pointer(MJV_SCENE),
    camera=Pointer(MJV_CAMERA),
    option=Pointer(MJV_OPTION),
    meshes=Pointer(SHELF),
    work=Pointer(WORKSPACE),
    lens=LENS,  # in place of the camera's own, unless it is all zeros
)

JOB = Struct(
    "DrawJob",
    sims=Pointer(SIM),
    no_perturbation=Pointer(np.uint8),
    films=Pointer(FILM),  # for each env and camera
    camera_count=np.int64,
    draw=np.uintp,  # `draw_colors`, or 0 to describe the scene only
    out=Pointer(np.uint8),
    places=Pointer(np.int64),  # where in `out` each env's picture starts
    camera_stride=np.int64,
    strides=STRIDES,
    unsupported=np.int64,
)


@inline
def _copy(source: Ptr, target: Ptr, count: int) -> None:
    for index in range(count):
        target[index] = source[index]


@inline
def _describe_camera(listed: Ptr, camera: Ptr) -> None:
    """MuJoCo lists two eyes and draws from between them."""
    left, right = listed.camera[0], listed.camera[1]
    for k in range(3):
        camera.position[k] = 0.5 * (left.pos[k] + right.pos[k])
    _copy(left.forward, camera.forward, 3)
    _copy(left.up, camera.up, 3)
    camera.orthographic, camera.near, camera.far = left.orthographic, left.frustum_near, left.frustum_far
    scale = 1.0 if left.orthographic else 1.0 / left.frustum_near
    camera.center[0] = 0.5 * (left.frustum_center + right.frustum_center) * scale
    camera.center[1] = 0.5 * (left.frustum_top + left.frustum_bottom) * scale
    camera.half_size[0] = left.frustum_width * scale
    camera.half_size[1] = 0.5 * (left.frustum_top - left.frustum_bottom) * scale


@inline
def _fit_lens(lens: Ptr, camera: Ptr) -> None:
    if lens.far:
        _copy(lens.center, camera.center, 2)
        _copy(lens.half_size, camera.half_size, 2)
        camera.near, camera.far = lens.near, lens.far


@inline
def _describe_light(m: Ptr, source: Ptr, light: Ptr) -> None:
    light.spot, light.casts_shadow = source.type == _SPOT, source.castshadow
    length = math.sqrt(source.dir[0] ** 2 + source.dir[1] ** 2 + source.dir[2] ** 2)
    for k in range(3):
        light.direction[k] = source.dir[k] / length
    _copy(source.pos, light.position, 3)
    _copy(source.ambient, light.ambient, 3)
    _copy(source.diffuse, light.diffuse, 3)
    _copy(source.specular, light.specular, 3)
    _copy(source.attenuation, light.attenuation, 3)
    light.cos_cutoff, light.exponent = math.cos(math.radians(source.cutoff)), source.exponent
    if light.spot:
        light.shadow_reach = math.tan(math.radians(min(source.cutoff * m.vis.map.shadowscale, 80.0)))
    else:
        light.shadow_reach = m.stat.extent * m.vis.map.shadowclip


@inline
def _plane_cell(m: Ptr, source: Ptr, k: int) -> float:
    if source.size[k] > 0:
        return 2.0 * max(source.size[2], source.size[k] / (_GRID - 2))  # type: ignore[no-any-return]
    reach = 2.1 * m.vis.map.zfar * m.stat.extent
    period = 2.0 / source.texrepeat[k] if source.texrepeat[k] > 0 else reach / (_GRID - 2)
    return (reach + 2.0 * period) / _GRID  # type: ignore[no-any-return]


@inline
def _describe_geom(m: Ptr, source: Ptr, geom: Ptr) -> None:
    geom.shape = _SHAPE_OF_TYPE[source.type]
    geom.label[0], geom.label[1] = source.objid, source.objtype
    geom.casts_shadow = source.castshadow and source.category != _DECOR
    _copy(source.size, geom.size, 3)
    geom.center[0] = geom.center[1] = geom.center[2] = 0.0
    _copy(source.pos, geom.position, 3)
    _copy(source.mat, geom.rotation, 9)
    _copy(source.rgba, geom.rgba, 4)
    geom.emission, geom.specular, geom.reflectance = source.emission, source.specular, source.reflectance
    geom.shininess = source.shininess * 128.0
    geom.texture = source.texid if source.texid >= 0 else NO_TEXTURE
    flat = source.texid >= 0 and m.tex_type[source.texid] == _FLAT
    for k in range(3):
        repeat = source.texrepeat[k] if flat and k < 2 and source.texrepeat[k] > 0 else 1.0
        geom.texture_scale[k] = repeat * (source.size[k] if source.texuniform and source.size[k] > 0 else 1.0)
        box_cell = 2.0 * source.size[k] / m.vis.quality.numquads if geom.shape == BOX else 0.0
        geom.cell[k] = _plane_cell(m, source, k) if geom.shape == PLANE and k < 2 else box_cell


@inline
def _describe(m: Ptr, listed: Ptr, meshes: Ptr, scene: Ptr) -> bool:
    """Returns whether the renderer can draw all that is listed."""
    _describe_camera(listed, scene.camera)
    _copy(m.vis.rgba.haze, scene.haze, 3)
    scene.haze_depth = m.vis.map.haze
    scene.light_count = 0
    for index in range(listed.nlight):
        light = listed.lights[index]
        if (light.type == _SPOT or light.type == _DIRECTIONAL) and scene.light_count < MAX_LIGHTS:
            _describe_light(m, light, scene.lights[scene.light_count])
            scene.light_count += 1
    for index in range(listed.ngeom):
        source = listed.geoms[index]
        if source.type >= _TYPE_COUNT or _SHAPE_OF_TYPE[source.type] < 0:
            return False
        geom = scene.geoms[index]
        _describe_geom(m, source, geom)
        if geom.shape == MESH and not describe_mesh(m, listed, meshes, source, geom):
            return False
    scene.geom_count = listed.ngeom
    return listed.status == 0  # type: ignore[no-any-return]


@mujoco_kernel(MODEL, DATA, np.int32, JOB)
def draw_env(_model: Ptr, _data: Ptr, env: int, job: Ptr) -> None:
    m, d = job.sims[env].model, job.sims[env].data
    for index in range(job.camera_count):
        film = job.films[env * job.camera_count + index]
        # An endless plane is placed under the scene's camera, which `mjv_updateScene` moves only afterwards.
        _update_camera(m, d, film.camera, film.listed)
        _update_scene(m, d, film.option, job.no_perturbation, film.camera, _EVERYTHING, film.listed)
        supported = _describe(m, film.listed, film.meshes, film.work.scene)
        _fit_lens(film.lens, film.work.scene.camera)
        if not supported:
            job.unsupported = 1
        elif job.draw:
            _call_draw(
                job.draw,
                film.work,
                advance(job.out, job.places[env] + index * job.camera_stride),
                job.strides,
            )
