"""Renders MuJoCo's cameras with envwrap's own renderer, for one env or for many on threads."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.batch_api import SimPool
from envwrap.backends.mujoco.depth_kernel import DEPTH_CALL, render_by_call
from envwrap.backends.mujoco.imports import MjModel, MjvOption, mujoco
from envwrap.backends.mujoco.render_kernel import CAMERA_SLOT, RENDER_JOB, render_env
from envwrap.core.cameras import Frustum
from envwrap.core.interrupts import HeldInterrupts
from envwrap.core.simulator import DepthAndSegmentation, RenderSpec
from envwrap.render.kernels import render_depth_and_segmentation, render_rgb, strides_of
from envwrap.render.mujoco.c_api import MJV_CAMERA, MJV_OPTION, MJV_SCENE, address_by_member
from envwrap.render.mujoco.converter import SceneConverter
from envwrap.render.mujoco.uploads import Uploads
from envwrap.render.scene import CAMERA
from envwrap.render.view import View

if TYPE_CHECKING:
    from envwrap.backends.mujoco.distractions.scene_edits import SceneEdit

_MAX_TENDON_SLICES = 100  # into which MuJoCo cuts a slack tendon


def _max_geoms(model: MjModel) -> int:
    """Return the most geoms that `mjv_updateScene` is likely to list for a model with the default options."""
    spatial = np.count_nonzero(model.wrap_type[model.tendon_adr] != mujoco.mjtWrap.mjWRAP_JOINT)
    slack_tendons = spatial * (np.clip(model.vis.quality.numslices, 0, _MAX_TENDON_SLICES) + 1)
    cranks = np.count_nonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_SLIDERCRANK)
    deformables = model.nskin + model.nflex * (model.nmat + 1)
    return int(model.ngeom + deformables + model.nsite + 2 * model.nwrap + slack_tendons + 2 * cranks + 1)


class _Camera:
    """One camera of one env. It keeps alive what its `CAMERA_SLOT` points at."""

    def __init__(
        self, slot: np.void, model: MjModel, index: Any, option: MjvOption, converter: SceneConverter
    ) -> None:
        self.slot, self.converter, self._model, self._option = slot, converter, model, option
        option.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False  # as in dm_control
        self._camera = mujoco.MjvCamera()
        if index >= 0:
            self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
        slot["camera"], slot["is_free"] = address_by_member(MJV_CAMERA, self._camera, "lookat"), index < 0
        slot["option"] = address_by_member(MJV_OPTION, option, "flags")
        slot["conversion"] = converter.state.ctypes.data
        self._new_mjv_scene(_max_geoms(model))
        self.view: View | None = None

    def _new_mjv_scene(self, capacity: int) -> None:
        self._mjv_scene = mujoco.MjvScene(self._model, capacity)
        self.slot["mjv_scene"] = address_by_member(MJV_SCENE, self._mjv_scene, "translate")

    def make_room(self, size: tuple[int, int]) -> None:
        """Replace MuJoCo's scene if it is full, and the view if the converter has replaced its scene."""
        if self._mjv_scene.ngeom == self._mjv_scene.maxgeom:
            self._new_mjv_scene(2 * self._mjv_scene.maxgeom)
        if not self.view or self.view.scene is not self.converter.scene:
            self.view = View(self.converter.scene, *size)
            self.slot["workspace"] = self.view.address


class FastRenderer:
    """Renders one `RenderSpec` for the current envs of a `SimPool`.

    Args:
        sims: The simulations.
        render_spec: What to render. Its cameras must be indices.
        options: By camera, dm_control's `MjvOption` where it is not the default.
        frustums: By camera, a frustum that replaces the model's. Give all cameras or none.
    """

    def __init__(
        self,
        sims: SimPool,
        render_spec: RenderSpec,
        options: Mapping[Any, MjvOption],
        frustums: Mapping[Any, Frustum] | None = None,
    ) -> None:
        self._sims, self._render_spec = sims, render_spec
        self._new_twin = functools.partial(FastRenderer, sims, render_spec, options, frustums)
        self._twins: dict[object, FastRenderer] = {}  # by the kernel that edits their scenes
        self._looks: object = None  # in a twin, what its job points at
        self._uploads = Uploads(sims.model)
        self._converters: list[SceneConverter] = []
        self._slots = CAMERA_SLOT.new(len(sims.table) * len(render_spec.cameras))
        self._cameras = []
        default, capacity = mujoco.MjvOption(), _max_geoms(sims.model)
        for index, slot in enumerate(self._slots):
            place = index % len(render_spec.cameras)
            # An env's cameras share its skins and terrain. A flex's faces depend on each camera's options.
            if place == 0 or sims.model.nflex:
                self._converters.append(SceneConverter(self._uploads, capacity))
            camera = render_spec.cameras[place]
            option = options[camera].ptr if camera in options else default
            self._cameras.append(_Camera(slot, sims.model, camera, option, self._converters[-1]))
            if frustums:
                slot["frustum"] = CAMERA.new(**frustums[camera]._asdict())[0]
        self._make_room()

        self._offsets = np.zeros(sims.batch.shape, np.int64)
        self._shape, self._bytes = render_spec.shape, int(np.prod(render_spec.shape))
        strides = strides_of(np.empty(render_spec.shape, np.uint8), render_spec.channels_last)
        self._job = job = RENDER_JOB.new(
            sims=sims.table,
            slots=self._slots,
            camera_count=len(render_spec.cameras),
            offsets=self._offsets,
            camera_stride=3 * strides["channel"],
            strides=strides,
        )
        # These views are faster to set than the job's fields.
        self._out, self._kernel, self._needs_python = job["out"], job["render"], job["needs_python"]
        self._run = sims.runner(render_env, job)

    def refresh(self) -> None:
        """Take up the textures and meshes that have changed in the model. It compares all of them."""
        self._uploads.refresh(self._sims.model)
        for converter in self._converters:
            converter.drop_outdated()
        for twin in self._twins.values():
            twin.refresh()

    def _twin(self, edit: "SceneEdit") -> "FastRenderer":
        """Return the renderer whose scenes get an edit. Each has its own, so that it can keep its tiles."""
        if (twin := self._twins.get(edit.kernel)) is None:
            self._twins[edit.kernel] = twin = self._new_twin()
            twin._job["edit"], twin._job["edit_argument_size"] = edit.kernel.address, edit.looks.itemsize
        if twin._looks is not edit.looks:
            twin._looks, twin._job["edit_arguments"] = edit.looks, edit.looks.ctypes.data
        return twin

    def rgb(self, edit: "SceneEdit | None" = None) -> NDArray[np.uint8]:
        """Return the images of the current envs, with a first axis if the call has one."""
        if edit:
            return self._twin(edit).rgb()
        shape = self._shape
        if self._offsets.ndim:
            env_ids = self._sims.batch.env_ids
            shape = self._offsets[env_ids].shape + shape
            self._offsets[env_ids] = 0 if isinstance(env_ids, int) else np.arange(shape[0]) * self._bytes
        images = np.empty(shape, np.uint8)
        self._out[0] = images.ctypes.data
        self._update_scenes(render_rgb.address)
        return images

    def depth_and_segmentation(self, edit: "SceneEdit | None" = None) -> DepthAndSegmentation:
        """Return the depth and the segmentation from each camera of the current envs."""
        if edit:
            return self._twin(edit).depth_and_segmentation()
        batch, (cameras, size, _) = self._sims.batch, self._render_spec
        shape = (*batch._call_shape(), len(cameras), *size)
        depths, ids = np.empty(shape, np.float32), np.empty((*shape, 2), np.int32)
        starts = np.arange(0, depths.nbytes, depths.strides[-3])  # of each image of `depths`, in bytes
        (calls, run), count = self._depth_calls, len(starts)
        calls["depths"][:count] = starts + depths.ctypes.data
        calls["ids"][:count] = 2 * starts + ids.ctypes.data
        self._offsets[batch.env_ids] = np.arange(0, count, len(cameras)).reshape(shape[:-3]) * calls.itemsize
        colors_stride = self._job["camera_stride"].copy()
        self._out[0], self._job["camera_stride"] = calls.ctypes.data, calls.itemsize
        try:
            self._update_scenes(run)
        finally:
            self._job["camera_stride"] = colors_stride
        return depths, ids

    @functools.cached_property
    def _depth_calls(self) -> tuple[NDArray[np.void], int]:
        """A `DEPTH_CALL` for each camera of each env, and the address of the kernel that makes one."""
        calls = DEPTH_CALL.new(len(self._slots), function=render_depth_and_segmentation.address, id_count=2)
        return calls, render_by_call.address

    def _update_scenes(self, kernel_address: int) -> None:
        """Convert the scenes, and run a kernel on each. Assets load on first use."""
        self._kernel[0] = kernel_address
        self._run()
        while self._needs_python[0]:
            self._needs_python[0] = 0
            try:
                for converter in self._converters:
                    converter.serve()
            finally:
                self._make_room()
            self._run()

    def _make_room(self) -> None:
        with HeldInterrupts():  # or a slot might go on pointing at what has been replaced
            for camera in self._cameras:
                camera.make_room(self._render_spec.size)
