"""The base of all MuJoCo backends: it renders and saves a dm_control `Physics`."""

import abc
import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.dm_control_internals import Physics, free_gl_context, has_gl_context
from envwrap.backends.mujoco.batch_api import SimPool
from envwrap.backends.mujoco.cameras import MujocoCameras
from envwrap.backends.mujoco.fast_renderer import FastRenderer
from envwrap.backends.mujoco.imports import (
    MjData,
    MjModel,
    dm_control_module,
    mujoco,
    without_harmless_notices,
)
from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.backends.mujoco.native_renderer import (
    NativeFrustumRenderer,
    NativeRenderer,
    upload_height_fields,
)
from envwrap.backends.mujoco.scene_camera import camera_of_scene, mjv_camera
from envwrap.core.arrays import Floats
from envwrap.core.batch import EnvId, Step
from envwrap.core.cameras import Camera, Frustum
from envwrap.core.checks import CameraId
from envwrap.core.errors import PhysicsError
from envwrap.core.simulator import DepthAndSegmentation, RenderSpec

_MAX_RENDERERS = 8
_FULL_STATE = mujoco.mjtState.mjSTATE_INTEGRATION  # with the warm start, without which a copy drifts
_DmControlPhysicsError = dm_control_module("rl.control").PhysicsError


@contextlib.contextmanager
def raise_physics_error(when: str = "") -> Iterator[None]:
    """Turn dm_control's `PhysicsError` into envwrap's. `when` goes into the message."""
    try:
        yield
    except _DmControlPhysicsError as error:
        raise PhysicsError(f"The physics blew up{when}. {error}. Reset to go on.") from error


def physics_for(model: MjModel) -> Physics:
    """Return a dm_control `Physics` for a copy of a compiled model."""
    with without_harmless_notices():
        wrapped = dm_control_module("mujoco.wrapper").MjModel(copy.copy(model))
    return dm_control_module("mujoco").Physics.from_model(wrapped)


class MujocoSimulator(MujocoCameras, abc.ABC):
    """A backend that holds a dm_control `Physics`. Subclasses add `reset` and `step`.

    Attributes:
        physics: The live simulation. Changes to its model or data take effect, and go into snapshots.
    """

    def __init__(self, physics: Physics, control_timestep: float, default_camera: int) -> None:
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / control_timestep}
        self._default_camera = default_camera
        self.set_physics(physics)
        self.render_mode = "rgb_array"

    def set_physics(self, physics: Physics) -> None:
        """Use this `Physics` from here on, and drop all that was made for the one before."""
        self.physics = physics
        self.sims = SimPool(physics.model.ptr, [physics.data.ptr], self.batch)
        self._model_changes = ModelChanges(physics.model.ptr)
        self._renderers: dict[RenderSpec, FastRenderer | NativeRenderer] = {}

    @property
    def model_changes(self) -> ModelChanges:
        return self._model_changes

    @property
    def mj_model(self) -> MjModel:
        return self.sims.model

    @property
    def mj_data(self) -> MjData:
        return self.sims.datas[0]

    def set_up_rendering(self, renderer: str, camera: CameraId, size: tuple[int, int]) -> None:
        """Choose how to render, and raise if the camera is unknown."""
        super().set_up_rendering(renderer, camera, size)
        self.by_index(self._render_spec)
        self._renderers.clear()

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        if render_spec not in self._renderers:
            self._new_renderer(render_spec)

    def by_index(self, render_spec: RenderSpec) -> RenderSpec:
        """Return the same spec with each camera as an index. -1 is MuJoCo's free camera."""
        default = self._default_camera
        indices = (default if each is None else self.camera_index(each) for each in render_spec.cameras)
        return render_spec._replace(cameras=tuple(indices))

    def camera_options(self) -> dict[int, Any]:
        """Return, by camera index, dm_control's `MjvOption` where it is not the default."""
        return {}

    def frustums(self, size: tuple[int, int]) -> dict[int, Frustum]:
        """Return, by camera index, frustums that replace the model's at this image size: all or none."""
        return {}

    @property
    def has_own_frustums(self) -> bool:
        return bool(self.frustums((1, 1)))

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        draw = self._renderer_for(render_spec).rgb
        return self.distractions.rgb(draw, render_spec.channels_last) if self.distractions else draw()

    def render_geometry(self, render_spec: RenderSpec) -> DepthAndSegmentation:
        edit = self.distractions.camera_edit if self.distractions else None
        return self._renderer_for(render_spec).depth_and_segmentation(edit)

    def camera_of(self, camera: CameraId, size: tuple[int, int]) -> Camera:
        index: Any = self.by_index(RenderSpec((camera,), size, channels_last=True)).cameras[0]
        return camera_of_scene(self.scene_with_camera(index), size, self.frustums(size).get(index))

    def scene_with_camera(self, index: int) -> Any:
        """Return an `MjvScene` that holds only a camera, where any distractions have moved it."""
        scene, camera = mujoco.MjvScene(), mjv_camera(self.mj_model, index)
        mujoco.mjv_updateCamera(self.mj_model, self.mj_data, camera, scene)
        if self.distractions:
            self.distractions.camera_edit.apply(self.mj_model, camera, scene)
        return scene

    def change_first_model(
        self, env_id: EnvId, change: Callable[[MujocoCameras], None], observation: Any
    ) -> Any:
        change(self)
        self.follow_changed_model()
        return self._observe_start_again()

    def follow_changed_model(self) -> None:
        """Compute again what the last reset derived from the model."""
        with raise_physics_error(" during a reset"):
            self.physics.forward()

    def _observe_start_again(self) -> Any:
        return self._current_observation()

    def _renderer_for(self, render_spec: RenderSpec) -> FastRenderer | NativeRenderer:
        """Return the renderer for a spec, with the textures and meshes that the user has uploaded again."""
        renderer = self._renderers.get(render_spec) or self._new_renderer(render_spec)
        # An upload needs a GL context, so only then is it worth looking for changes.
        if has_gl_context(self.physics) and isinstance(renderer, FastRenderer):
            renderer.refresh()
        return renderer

    def _new_renderer(self, render_spec: RenderSpec) -> FastRenderer | NativeRenderer:
        """Make, keep and return the renderer for a spec. If there are too many, it replaces the newest."""
        if len(self._renderers) >= _MAX_RENDERERS:
            self._renderers.popitem()
        indexed = self.by_index(render_spec)
        options, frustums = self.camera_options(), self.frustums(render_spec.size)
        renderers = self._renderers
        if self.renderer != "native":
            renderers[render_spec] = FastRenderer(self.sims, indexed, options, frustums)
        elif frustums:
            renderers[render_spec] = NativeFrustumRenderer(self.physics, indexed, frustums)
        else:
            renderers[render_spec] = NativeRenderer(self.physics, indexed, options)
        return renderers[render_spec]

    def advance(self, substeps: int) -> None:
        """Take physics steps, and raise `PhysicsError` if the simulation blows up."""
        with raise_physics_error():
            self.physics.step(substeps)

    def repeat_step(self, action: Floats, count: int) -> Step:
        """Take `count` steps, or fewer if the episode ends. Return the last result, with all rewards."""
        total = 0.0
        for taken in range(1, count + 1):
            observation, reward, terminated, truncated, info = self.step(action.copy())  # it may change it
            total += float(reward)
            self._steps_left_out = count - taken
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        """Return the changes to the model, MuJoCo's full state, and the sensors' values."""
        model, data = self.sims.model, self.sims.datas[0]
        integration = np.empty(mujoco.mj_stateSize(model, _FULL_STATE))
        mujoco.mj_getState(model, data, integration, _FULL_STATE)
        # Force and touch readings date from the last substep, so they cannot be computed again.
        sensors = data.sensordata.copy()
        return {"model": self.model_changes.read(), "integration": integration, "sensors": sensors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Set the model's changes and the simulation's state, and recompute what follows from them."""
        self.model_changes.write(state["model"])
        model, data = self.sims.model, self.sims.datas[0]
        mujoco.mj_resetData(model, data)
        mujoco.mj_setState(model, data, state["integration"], _FULL_STATE)
        mujoco.mj_forward(model, data)
        mujoco.mj_setState(model, data, state["integration"], _FULL_STATE)  # mj_forward may have changed it
        data.sensordata[:] = state["sensors"]
        upload_height_fields(self.physics)

    def _reduce_by_rebuilding(self, arguments: tuple[Any, ...], *attributes: str) -> tuple[Any, ...]:
        return super()._reduce_by_rebuilding(arguments, "distractions", *attributes)

    def close(self) -> None:
        self._renderers.clear()
        free_gl_context(self.physics)
