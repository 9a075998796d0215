"""A backend that holds a dm_control `Physics`: its cameras and its state."""

import abc
import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.checks import camera_index
from envwrap.backends.mujoco.fast_renderer import FastRenderer
from envwrap.backends.mujoco.imports import dm_control_module, without_deprecation_notices
from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.backends.mujoco.native_lens_cameras import NativeLensCameras
from envwrap.backends.mujoco.native_renderer import NativeRenderer, free_contexts, upload_terrain
from envwrap.backends.mujoco.sim_pool import SimPool
from envwrap.backends.mujoco.state import read_state, write_state
from envwrap.core.cameras import Frustum
from envwrap.core.checks import CameraId, check_cameras, check_choice, check_image_size
from envwrap.core.errors import PhysicsError
from envwrap.core.simulator import RenderSpec, Simulator

_KEPT_SHOTS = 8
_Diverged = dm_control_module("rl.control").PhysicsError


@contextlib.contextmanager
def raise_physics_error(when: str = "") -> Iterator[None]:
    try:
        yield
    except _Diverged as error:
        raise PhysicsError(f"The physics blew up{when}. {error}. Reset to go on.") from error


def physics_for(model: Any) -> Any:
    """dm_control's `Physics`, on a copy of a compiled model."""
    with without_deprecation_notices():
        wrapped = dm_control_module("mujoco.wrapper").MjModel(copy.copy(model))
    return dm_control_module("mujoco").Physics.from_model(wrapped)


class MujocoSimulator(Simulator, abc.ABC):
    meshes_move = False
    """Whether most of its triangles move at each step, so that rasterizing them beats casting rays."""

    def __init__(self, physics: Any, control_timestep: float, default_camera: int) -> None:
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / control_timestep}
        self._default_camera = default_camera
        self.set_physics(physics)
        self.render_mode = "rgb_array"

    def set_physics(self, physics: Any) -> None:
        self.physics = physics
        self.sims = SimPool(physics.model.ptr, [physics.data.ptr], self.batch)
        self.model_changes = ModelChanges(physics.model.ptr)
        self._cameras: dict[RenderSpec, FastRenderer | NativeRenderer] = {}

    def set_up_rendering(self, renderer: str, camera: CameraId, size: tuple[int, int]) -> None:
        super().set_up_rendering(renderer, camera, size)
        self.by_index(self._render_spec)
        self._cameras.clear()
        can_draw = renderer == "native" or not self.sims.model.nflex
        self.render_mode = "rgb_array" if can_draw else None
        self.metadata["render_modes"] = ["rgb_array"] if can_draw else []

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        if render_spec not in self._cameras:
            self._open(render_spec)

    def by_index(self, render_spec: RenderSpec) -> RenderSpec:
        """The same shot with each camera's index. -1 is MuJoCo's free camera."""
        names = [self.sims.model.camera(index).name for index in range(self.sims.model.ncam)]
        default = self._default_camera
        indices = (
            -1 if camera == -1 else camera_index(camera, names, default) for camera in render_spec.cameras
        )
        return render_spec._replace(cameras=tuple(indices))

    def camera_options(self) -> dict[int, Any]:
        """dm_control's `MjvOption` for each camera, by index, that does not show the usual things."""
        return {}

    def frustums(self, size: tuple[int, int]) -> dict[int, Frustum]:
        """For every camera, by index, if pictures of this size are not framed as the model says."""
        return {}

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        return (self._cameras.get(render_spec) or self._open(render_spec)).rgb()

    def render_depth_and_segmentation(
        self, render_spec: RenderSpec
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """The first camera's depth and segmentation."""
        return (self._cameras.get(render_spec) or self._open(render_spec)).depth_and_segmentation()

    def draw(
        self, camera: CameraId = None, size: int | tuple[int, int] = 64, kind: str = "rgb"
    ) -> NDArray[Any]:
        """One picture, as in dm_control: "rgb", "depth" in metres, or "segmentation" as (id, type)."""
        check_choice("kind of picture", kind, ("rgb", "depth", "segmentation"))
        render_spec = RenderSpec(check_cameras([camera]), check_image_size("size", size), channels_last=True)
        return (
            self.render_rgb(render_spec)
            if kind == "rgb"
            else self.render_depth_and_segmentation(render_spec)[kind == "segmentation"]
        )

    def _open(self, render_spec: RenderSpec) -> FastRenderer | NativeRenderer:
        if len(self._cameras) >= _KEPT_SHOTS:
            self._cameras.popitem()
        indexed, options, lenses = (
            self.by_index(render_spec),
            self.camera_options(),
            self.frustums(render_spec.size),
        )
        if self.renderer != "native":
            self._cameras[render_spec] = FastRenderer(self.sims, indexed, options, lenses, self.meshes_move)
        elif lenses:
            self._cameras[render_spec] = NativeLensCameras(self.physics, indexed, lenses)
        else:
            self._cameras[render_spec] = NativeRenderer(self.physics, indexed, options)
        return self._cameras[render_spec]

    def advance(self, substeps: int) -> None:
        with raise_physics_error():
            self.physics.step(substeps)

    def state_dict(self) -> dict[str, Any]:
        return {"model": self.model_changes.read(), **read_state(self.sims.model, self.sims.datas[0])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model_changes.write(state["model"])
        write_state(self.sims.model, self.sims.datas[0], state)
        upload_terrain(self.physics)

    def close(self) -> None:
        self._cameras.clear()
        free_contexts(self.physics)
