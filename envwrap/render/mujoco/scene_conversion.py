"""Converts MuJoCo's `mjvScene` to the renderer's scene, and renders it, all in compiled code."""

import math

import numpy as np

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import Pointer, Struct, advance
from envwrap.render.kernels import STRIDES
from envwrap.render.mujoco.c_api import DATA, MJV_CAMERA, MJV_OPTION, MJV_SCENE, MODEL, SIM, mj, mujoco_kernel
from envwrap.render.mujoco.imports import mujoco
from envwrap.render.mujoco.mesh_cache import MESH_SLOT, convert_mesh
from envwrap.render.scene import CAMERA, MAX_LIGHTS, NO_TEXTURE, Shape
from envwrap.render.shapes import BOX, ELLIPSOID, MESH, PLANE
from envwrap.render.workspace import WORKSPACE

# The shape for each of MuJoCo's geom types. Most have the same name.
_SHAPES = {**Shape.__members__, "SPHERE": ELLIPSOID, "SDF": MESH, "HFIELD": MESH, "SKIN": MESH}
_TYPES = {int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}")): shape for name, shape in _SHAPES.items()}
_SHAPE_OF_TYPE = np.array([_TYPES.get(kind, -1) for kind in range(max(_TYPES) + 1)])
_TYPE_COUNT = len(_SHAPE_OF_TYPE)
_CAT_DECOR = int(mujoco.mjtCatBit.mjCAT_DECOR)
_CAT_ALL = int(mujoco.mjtCatBit.mjCAT_ALL)
_SPOT = int(mujoco.mjtLightType.mjLIGHT_SPOT)
_DIRECTIONAL = int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
_TEXTURE_2D = int(mujoco.mjtTexture.mjTEXTURE_2D)
_MAX_PLANE_CELLS = 200  # the most cells along a plane's side

_call_render = c_function(None)


# All that one camera of one env needs for rendering.
CAMERA_SLOT = Struct(
    "CameraSlot",
    mjv_scene=Pointer(MJV_SCENE),
    camera=Pointer(MJV_CAMERA),
    option=Pointer(MJV_OPTION),
    meshes=Pointer(MESH_SLOT),
    workspace=Pointer(WORKSPACE),
    frustum=CAMERA,  # its center, half_size, near and far replace the camera's own, unless they are zeros
)

# The argument of `render_env`.
RENDER_JOB = Struct(
    "MujocoRenderJob",
    sims=Pointer(SIM),
    no_perturbation=Pointer(np.uint8),  # always null
    slots=Pointer(CAMERA_SLOT),  # for each env and camera
    camera_count=np.int64,
    render=np.uintp,  # the address of `render_rgb`, or 0 to convert the scene only
    out=Pointer(np.uint8),
    offsets=Pointer(np.int64),  # where in `out` each env's image starts
    camera_stride=np.int64,
    strides=STRIDES,
    unsupported=np.int64,  # set if a scene has a shape that is unknown or not loaded yet
)


@inline
def _copy(source: Ptr, target: Ptr, count: int) -> None:
    for index in range(count):
        target[index] = source[index]


@inline
def _convert_camera(mjv_scene: Ptr, camera: Ptr) -> None:
    """Fill in the renderer's camera. MuJoCo's scene has two eyes, and is rendered from between them."""
    left, right = mjv_scene.camera[0], mjv_scene.camera[1]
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
def _override_frustum(frustum: Ptr, camera: Ptr) -> None:
    """Give the camera this frustum, unless it is all zeros."""
    if frustum.far:
        _copy(frustum.center, camera.center, 2)
        _copy(frustum.half_size, camera.half_size, 2)
        camera.near, camera.far = frustum.near, frustum.far


@inline
def _convert_light(m: Ptr, source: Ptr, light: Ptr) -> None:
    """Fill in the renderer's light from an `mjvLight`."""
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
def _plane_cell_size(m: Ptr, source: Ptr, k: int) -> float:
    """Return the size, along axis `k`, of the cells into which MuJoCo divides a plane for lighting."""
    if source.size[k] > 0:
        return 2.0 * max(source.size[2], source.size[k] / (_MAX_PLANE_CELLS - 2))  # type: ignore[no-any-return]
    reach = 2.1 * m.vis.map.zfar * m.stat.extent
    period = 2.0 / source.texrepeat[k] if source.texrepeat[k] > 0 else reach / (_MAX_PLANE_CELLS - 2)
    return (reach + 2.0 * period) / _MAX_PLANE_CELLS  # type: ignore[no-any-return]


@inline
def _convert_geom(m: Ptr, source: Ptr, geom: Ptr) -> None:
    """Fill in the renderer's geom from an `mjvGeom`."""
    geom.shape = _SHAPE_OF_TYPE[source.type]
    geom.segmentation_id[0], geom.segmentation_id[1] = source.objid, source.objtype
    geom.casts_shadow = source.castshadow and source.category != _CAT_DECOR
    _copy(source.size, geom.size, 3)
    geom.center[0] = geom.center[1] = geom.center[2] = 0.0
    _copy(source.pos, geom.position, 3)
    _copy(source.mat, geom.rotation, 9)
    _copy(source.rgba, geom.rgba, 4)
    geom.emission, geom.specular, geom.reflectance = source.emission, source.specular, source.reflectance
    geom.shininess = source.shininess * 128.0
    geom.texture = source.texid if source.texid >= 0 else NO_TEXTURE
    flat = source.texid >= 0 and m.tex_type[source.texid] == _TEXTURE_2D
    for k in range(3):
        repeat = source.texrepeat[k] if flat and k < 2 and source.texrepeat[k] > 0 else 1.0
        geom.texture_scale[k] = repeat * (source.size[k] if source.texuniform and source.size[k] > 0 else 1.0)
        box_cell = 2.0 * source.size[k] / m.vis.quality.numquads if geom.shape == BOX else 0.0
        geom.lighting_cell[k] = _plane_cell_size(m, source, k) if geom.shape == PLANE and k < 2 else box_cell


@inline
def _convert_scene(m: Ptr, mjv_scene: Ptr, meshes: Ptr, scene: Ptr) -> bool:
    """Fill in the renderer's scene from an `mjvScene`. Return whether all of it can be rendered."""
    _convert_camera(mjv_scene, scene.camera)
    _copy(m.vis.rgba.haze, scene.haze, 3)
    scene.haze_depth = m.vis.map.haze
    scene.light_count = 0
    for index in range(mjv_scene.nlight):
        light = mjv_scene.lights[index]
        if (light.type == _SPOT or light.type == _DIRECTIONAL) and scene.light_count < MAX_LIGHTS:
            _convert_light(m, light, scene.lights[scene.light_count])
            scene.light_count += 1
    for index in range(mjv_scene.ngeom):
        source = mjv_scene.geoms[index]
        if source.type >= _TYPE_COUNT or _SHAPE_OF_TYPE[source.type] < 0:
            return False
        geom = scene.geoms[index]
        _convert_geom(m, source, geom)
        if geom.shape == MESH and not convert_mesh(m, mjv_scene, meshes, source, geom):
            return False
    scene.geom_count = mjv_scene.ngeom
    return mjv_scene.status == 0  # type: ignore[no-any-return]


@mujoco_kernel(MODEL, DATA, np.int32, RENDER_JOB)
def render_env(_model: Ptr, _data: Ptr, env_id: int, job: Ptr) -> None:
    """Render each camera of one env. The first two arguments are unused; they suit MuJoCo's thread pool."""
    m, d = job.sims[env_id].model, job.sims[env_id].data
    for index in range(job.camera_count):
        slot = job.slots[env_id * job.camera_count + index]
        # An endless plane is placed under the scene's camera, which `mjv_updateScene` moves only afterwards.
        mj.mjv_updateCamera(m, d, slot.camera, slot.mjv_scene)
        mj.mjv_updateScene(m, d, slot.option, job.no_perturbation, slot.camera, _CAT_ALL, slot.mjv_scene)
        supported = _convert_scene(m, slot.mjv_scene, slot.meshes, slot.workspace.scene)
        _override_frustum(slot.frustum, slot.workspace.scene.camera)
        if not supported:
            job.unsupported = 1
        elif job.render:
            out = advance(job.out, job.offsets[env_id] + index * job.camera_stride)
            _call_render(job.render, slot.workspace, out, job.strides)
