"""The kernel that lists, converts and renders one env's scenes, without the GIL."""

import numpy as np

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import Pointer, Struct, advance
from envwrap.render.kernels import STRIDES
from envwrap.render.mujoco.c_api import DATA, MJV_CAMERA, MJV_OPTION, MJV_SCENE, MODEL, SIM, mj, mujoco_kernel
from envwrap.render.mujoco.conversion_state import CONVERSION, copy
from envwrap.render.mujoco.imports import mujoco
from envwrap.render.mujoco.scene_conversion import BOTH_EYES, convert_camera, convert_contents
from envwrap.render.scene import CAMERA
from envwrap.render.workspace import WORKSPACE

_CAT_ALL = int(mujoco.mjtCatBit.mjCAT_ALL)

_call_render = c_function(None)
_call_edit = c_function(None)

# All that one camera of one env needs for rendering.
CAMERA_SLOT = Struct(
    "CameraSlot",
    mjv_scene=Pointer(MJV_SCENE),
    camera=Pointer(MJV_CAMERA),
    is_free=np.int64,  # whether it is MuJoCo's free camera, which the model's settings place
    option=Pointer(MJV_OPTION),
    conversion=Pointer(CONVERSION),  # an env's cameras may share one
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
    edit=np.uintp,  # (model, camera, mjv_scene, argument) changes a scene before it is converted; or null
    edit_arguments=Pointer(np.uint8),  # a struct for each env
    edit_argument_size=np.int64,
    render=np.uintp,  # the address of `render_rgb`, or 0 to convert the scene only
    out=Pointer(np.uint8),
    offsets=Pointer(np.int64),  # where in `out` each env's image starts
    camera_stride=np.int64,
    strides=STRIDES,
    needs_python=np.int64,  # set if a scene lacks an asset or room, or calls for a warning
)


@inline
def _override_frustum(frustum: Ptr, camera: Ptr) -> None:
    """Give the camera this frustum, unless it is all zeros."""
    if frustum.far:
        copy(frustum.center, camera.center, 2)
        copy(frustum.half_size, camera.half_size, 2)
        camera.near, camera.far = frustum.near, frustum.far


@mujoco_kernel(MODEL, DATA, np.int32, RENDER_JOB)
def render_env(_model: Ptr, _data: Ptr, env_id: int, job: Ptr) -> None:
    """Render each camera of one env. The first two arguments are unused; they suit MuJoCo's thread pool."""
    m, d = job.sims[env_id].model, job.sims[env_id].data
    for index in range(job.camera_count):
        slot = job.slots[env_id * job.camera_count + index]
        mjv_scene, state = slot.mjv_scene, slot.conversion
        if slot.is_free:
            mj.mjv_defaultFreeCamera(m, slot.camera)
        # An endless plane is placed under the scene's camera, which `mjv_updateScene` moves only afterwards.
        mj.mjv_updateCamera(m, d, slot.camera, mjv_scene)
        mj.mjv_updateScene(m, d, slot.option, job.no_perturbation, slot.camera, _CAT_ALL, mjv_scene)
        if job.edit:
            argument = advance(job.edit_arguments, env_id * job.edit_argument_size)
            _call_edit(job.edit, m, slot.camera, mjv_scene, argument)
        convert_camera(mjv_scene, BOTH_EYES, state.scene.camera)
        _override_frustum(slot.frustum, state.scene.camera)
        if (
            convert_contents(m, mjv_scene, state, slot.workspace.height)
            or mjv_scene.ngeom == mjv_scene.maxgeom
        ):
            job.needs_python = 1
            return  # the next camera would overwrite what this one asks for
        if job.render:
            out = advance(job.out, job.offsets[env_id] + index * job.camera_stride)
            _call_render(job.render, slot.workspace, out, job.strides)
