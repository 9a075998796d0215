"""Renders MuJoCo's cameras with envwrap's own renderer."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.batch_api import SimPool
from envwrap.backends.mujoco.imports import MjModel, MjvOption, mujoco
from envwrap.core.cameras import Frustum
from envwrap.core.simulator import RenderSpec
from envwrap.render.kernels import render_rgb, strides_of
from envwrap.render.mujoco.assets import model_textures
from envwrap.render.mujoco.c_api import MJV_CAMERA, MJV_OPTION, MJV_SCENE, address_by_member
from envwrap.render.mujoco.mesh_cache import MeshCache
from envwrap.render.mujoco.scene_conversion import CAMERA_SLOT, RENDER_JOB, render_env
from envwrap.render.scene import CAMERA, NO_TEXTURE, Scene
from envwrap.render.view import View


def _unsupported_error(reason: str) -> NotImplementedError:
    return NotImplementedError(f'The fast renderer cannot show this scene: {reason}. Use renderer="native".')


def _mjv_camera(model: MjModel, index: int) -> Any:
    """Return the `MjvCamera` for a model's camera, or the free camera for -1."""
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    if index >= 0:
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
    return camera


def _max_geoms(model: MjModel) -> int:
    """Return the most geoms that `mjv_updateScene` can list for a model with the default options."""
    spatial = np.count_nonzero(model.wrap_type[model.tendon_adr] != mujoco.mjtWrap.mjWRAP_JOINT)
    slack_tendons = spatial * (model.vis.quality.numslices + 1)
    cranks = np.count_nonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_SLIDERCRANK)
    return int(model.ngeom + model.nskin + model.nsite + 2 * model.nwrap + slack_tendons + 2 * cranks + 1)


class FastRenderer:
    """Renders one `RenderSpec` for the current envs of a `SimPool`.

    Args:
        sims: The simulations.
        render_spec: What to render. Its cameras must be indices.
        options: By camera, dm_control's `MjvOption` where it is not the default.
        frustums: By camera, a frustum that replaces the model's. Give all cameras or none.
        rasterize: Whether to rasterize opaque meshes instead of casting rays at them.
    """

    def __init__(
        self,
        sims: SimPool,
        render_spec: RenderSpec,
        options: Mapping[Any, MjvOption],
        frustums: Mapping[Any, Frustum] | None = None,
        rasterize: bool = False,
    ) -> None:
        if sims.model.nflex:
            raise _unsupported_error("it has a flex")
        self._sims, self._render_spec, self._rasterize = sims, render_spec, rasterize
        self._textures = model_textures(sims.model)
        self._mesh_caches = [MeshCache(sims.model) for _ in sims.table]
        self._slots = CAMERA_SLOT.new(len(sims.table) * len(render_spec.cameras))
        self._views: list[View] = []
        self._keep_alive: list[object] = []  # what the slots point at
        default = mujoco.MjvOption()
        pairs = itertools.product(self._mesh_caches, render_spec.cameras)
        for slot, (meshes, camera) in zip(self._slots, pairs, strict=True):
            self._fill_slot(slot, camera, options[camera].ptr if camera in options else default, meshes)
            if frustums:
                slot["frustum"] = CAMERA.new(**frustums[camera]._asdict())[0]

        self._offsets = np.zeros(sims.batch.shape, np.int64)
        self._shape, self._bytes = render_spec.shape, int(np.prod(render_spec.shape))
        strides = strides_of(np.empty(render_spec.shape, np.uint8), render_spec.channels_last)
        job = RENDER_JOB.new(
            sims=sims.table,
            slots=self._slots,
            camera_count=len(render_spec.cameras),
            offsets=self._offsets,
            camera_stride=3 * strides["channel"],
            strides=strides,
        )
        # These views keep the job alive, and are faster to set than its fields.
        self._out, self._kernel, self._unsupported = job["out"], job["render"], job["unsupported"]
        self._run = sims.runner(render_env, job)

    def _fill_slot(self, slot: np.void, camera: Any, option: MjvOption, meshes: MeshCache) -> None:
        """Make MuJoCo's scene and the renderer's view for one camera of one env."""
        option.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False  # as in dm_control
        model = self._sims.model
        capacity = _max_geoms(model)
        skies = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
        scene = Scene(capacity, self._textures, skies[0] if len(skies) else NO_TEXTURE)
        view = View(scene, *self._render_spec.size, self._rasterize)
        mjv_scene, mjv_camera = mujoco.MjvScene(model, capacity), _mjv_camera(model, camera)
        slot["mjv_scene"] = address_by_member(MJV_SCENE, mjv_scene, "translate")
        slot["camera"] = address_by_member(MJV_CAMERA, mjv_camera, "lookat")
        slot["option"] = address_by_member(MJV_OPTION, option, "flags")
        slot["meshes"], slot["workspace"] = meshes.table.ctypes.data, view.address
        self._views.append(view)
        self._keep_alive += mjv_scene, mjv_camera, option

    def rgb(self) -> NDArray[np.uint8]:
        """Return the images of the current envs, with a first axis if the call has one."""
        shape = self._shape
        if self._offsets.ndim:
            env_ids = self._sims.batch.env_ids
            shape = self._offsets[env_ids].shape + shape
            self._offsets[env_ids] = 0 if isinstance(env_ids, int) else np.arange(shape[0]) * self._bytes
        images = np.empty(shape, np.uint8)
        self._out[0] = images.ctypes.data
        self._update_scenes(render_rgb.address)
        return images

    def depth_and_segmentation(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return the depth and the segmentation from the first camera of the first env."""
        self._update_scenes(0)
        return self._views[0].depth_and_segmentation()

    def _update_scenes(self, kernel_address: int) -> None:
        """Convert the scenes, and run a kernel on each unless its address is 0. Meshes load on first use."""
        self._kernel[0] = kernel_address
        self._run()
        while self._unsupported[0]:
            self._unsupported[0] = 0
            if not sum(meshes.load_visible() for meshes in self._mesh_caches):
                raise _unsupported_error("it lists a shape that is not supported")
            self._run()
