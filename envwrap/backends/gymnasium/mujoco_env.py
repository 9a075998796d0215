"""The layer that gives envwrap's cameras and renderers to a Gymnasium env that runs on MuJoCo."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.gymnasium import objects
from envwrap.backends.gymnasium.mujoco_state import note_assets
from envwrap.backends.gymnasium.objects import Kind, Path
from envwrap.backends.gymnasium.own_view import OwnView
from envwrap.backends.gymnasium.painter import Painter, Request, Size, Wanted
from envwrap.backends.gymnasium.redirect import redirecting
from envwrap.backends.gymnasium.saved_env import SavedEnv
from envwrap.backends.gymnasium.state import viewer_module
from envwrap.backends.mujoco.cameras import MujocoCameras
from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.core.batch import EnvId, Info, Step
from envwrap.core.cameras import Camera
from envwrap.core.checks import CameraId
from envwrap.core.simulator import DepthAndSegmentation, Env, RenderSpec, Shortcut
from envwrap.core.variations import DistractionSettings
from envwrap.render.mujoco.imports import MjData, MjModel, mujoco

if TYPE_CHECKING:
    from envwrap.backends.mujoco.distractions.state import Distractions

_PURE_OBSERVERS = "gymnasium.envs.mujoco."  # the `_get_obs` of these modules changes nothing


def find_simulation(env: Env, may_reset: bool) -> Path | None:
    """Return the path from the base env to its `MjData`, or None if it holds none.

    With `may_reset`, an env whose `model` and `data` are still None is reset once, so that it builds them.
    """
    base = env.unwrapped
    _ = env.observation_space  # OGBench builds its model when this is read
    if may_reset and vars(base).get("model", 0) is None and vars(base).get("data", 0) is None:
        base.reset()
    found = [(path, value) for path, value, kind in objects.walk(base) if kind is Kind.DATA]
    named = getattr(base, "data", None) if len(found) > 1 else None  # the others may serve a controller
    return next((path for path, data in found if data is named), found[0][0] if found else None)


class MujocoEnv(SavedEnv, MujocoCameras):
    """Renders a Gymnasium env that runs on MuJoCo, and holds its state.

    Until `set_up_rendering` is called, the env draws for itself wherever it can.

    Args:
        env: The env with its own wrappers.
        path: What `find_simulation` returned for it.
        isolated: See `SavedEnv`.
    """

    def __init__(self, env: Env, path: Path, isolated: bool) -> None:
        super().__init__(env, isolated)
        self._set_up(path)

    def _set_up(self, path: Path) -> None:
        """Make all that is not copied with the env."""
        self._path, self.renderer = path, None
        self._render_spec = RenderSpec((None,), None, channels_last=True)  # type: ignore[arg-type]
        self._painter, self._own_view = Painter("fast"), OwnView(self.env)
        self._gym_renderers = self._originals.of_kind(Kind.VIEWER)
        for model in self._originals.of_kind(Kind.MODEL):
            note_assets(model)
        self._has_been_asked = False  # for images, by a wrapper
        self._model_changes: ModelChanges | None = None
        for name in ("draw", "camera_matrices"):  # as in a built-in task
            if not hasattr(self.unwrapped, name) or isinstance(getattr(self.unwrapped, name), Shortcut):
                setattr(self.unwrapped, name, Shortcut(getattr(self, name)))

    @property
    def mj_data(self) -> MjData:
        return objects.follow(self.unwrapped, self._path)

    @property
    def mj_model(self) -> MjModel:
        holder = objects.follow(self.unwrapped, self._path[:-1])
        model = vars(holder).get("model") if hasattr(holder, "__dict__") else None
        # In a copy of an env, the data refers to a model of its own.
        return model if isinstance(model, mujoco.MjModel) and self._path[-1] == "data" else self.mj_data.model

    @property
    def model_changes(self) -> ModelChanges:
        if self._model_changes is None or self._model_changes.model is not self.mj_model:
            self._model_changes = ModelChanges(self.mj_model)
        return self._model_changes

    def change_first_model(
        self, env_id: EnvId, change: Callable[[MujocoCameras], None], observation: Any
    ) -> Any:
        """Change the model. Only Gymnasium's own envs can be asked for their first observation again."""
        observe: Any = getattr(self.unwrapped, "_get_obs", None)
        is_pure = getattr(observe, "__module__", "").startswith(_PURE_OBSERVERS)
        can_observe = is_pure and np.array_equal(observe(), observation)  # unless a wrapper has changed it
        change(self)
        mujoco.mj_forward(self.mj_model, self.mj_data)
        return observe() if can_observe else observation

    def set_up_distractions(self, settings: DistractionSettings) -> "Distractions":
        self._painter.distractions = distractions = super().set_up_distractions(settings)
        return distractions

    @property
    def draws_for_itself(self) -> bool:  # type: ignore[override]
        return self.renderer is None and self.env.render_mode is not None

    @property
    def _renders(self) -> bool:
        """Whether `render` gives envwrap's images. Otherwise it is the env's own, whatever that does."""
        return bool(self.renderer or self._has_been_asked) and not self.draws_for_itself

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return self.env.render_mode or ("rgb_array" if self._renders else None)

    def set_up_rendering(self, renderer: str | None, camera: CameraId, size: Size) -> None:
        """Choose how to render. A renderer also makes the images that the env asks for in its steps."""
        if camera is not None:
            self.camera_index(camera)
        super().set_up_rendering(renderer or (None if camera is None else "fast"), camera, size)
        if (self.renderer or "fast") != self._painter.renderer:
            self._painter.close()
            self._painter = Painter(self.renderer or "fast")
        self._painter.distractions = self.distractions
        if self._renders:
            modes = dict.fromkeys([*self.env.metadata.get("render_modes", ()), "rgb_array"])
            self.metadata = {**self.env.metadata, "render_modes": list(modes)}

    def _running(self) -> contextlib.AbstractContextManager[None]:
        """Return the context in which the env's own code runs."""
        return redirecting(self._painter) if self.renderer else contextlib.nullcontext()

    def _viewers(self) -> list[Any]:
        """Return the viewers that stand in for Gymnasium's, as far as they have been made."""
        made = (vars(renderer).get("_painted_viewer") for renderer in self._gym_renderers)
        return [viewer for viewer in made if viewer]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset the env. A seed also aims Gymnasium's free camera, as the first image of a new env would."""
        self._painter.expect_new_assets()
        for viewer in self._viewers():
            viewer.clear_markers()
        with self._running():
            result = super().reset(seed=seed, options=options)
            for renderer in self._gym_renderers if self.renderer else ():
                renderer._get_viewer("rgb_array")  # now, so that no image depends on when the first is made
        self._painter.expect_new_assets()
        for viewer in self._viewers() if seed is not None else ():
            viewer.aim_again()
        return result

    def step(self, action: Any) -> Step:
        for viewer in self._viewers():
            viewer.clear_markers()
        with self._running():
            return super().step(action)

    def render(self) -> Any:
        if not self._renders or self.render_mode != "rgb_array":
            for renderer in self._gym_renderers:
                viewer_module().use_own_context(renderer)
            with self._running():
                return self.env.render()
        return self._image(self._render_spec.cameras[0], self._render_spec.size)

    def _image(self, camera: CameraId, size: Size | None, wanted: Wanted = "rgb") -> Any:
        """Return what is wanted of one camera. A size of None is the env's own."""
        request = Request(None if camera is None else self.camera_index(camera), size, wanted)
        markers = {viewer: len(viewer._markers) for viewer in self._viewers()}
        try:
            return self._own_view.render(self._painter, request, self.mj_model, self.mj_data)
        finally:
            for viewer in self._viewers():  # `render` will add its own again
                del viewer._markers[markers.get(viewer, 0) :]

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        for camera in set(render_spec.cameras) - {None}:
            self.camera_index(camera)  # type: ignore[arg-type]
        self._painter.prepare(self.mj_model)
        self._has_been_asked = True

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        return render_spec.join([self._image(camera, render_spec.size) for camera in render_spec.cameras])

    def render_depth_and_segmentation(self, render_spec: RenderSpec) -> DepthAndSegmentation:
        return self._image(render_spec.cameras[0], render_spec.size, "geometry")  # type: ignore[no-any-return]

    def render_geometry(self, render_spec: RenderSpec) -> DepthAndSegmentation:
        self._check_aligned(render_spec.cameras)
        images = [self._image(camera, render_spec.size, "geometry") for camera in render_spec.cameras]
        return np.stack([depth for depth, _ in images]), np.stack([ids for _, ids in images])

    def camera_of(self, camera: CameraId, size: Size) -> Camera:
        self._check_aligned((camera,))
        return self._image(camera, size, "camera")  # type: ignore[no-any-return]

    def _check_aligned(self, cameras: tuple[CameraId, ...]) -> None:
        """Raise if these cameras' colours would not line up with their depth and their matrices."""
        if None in cameras and self._own_view.alters_images:
            raise ValueError(
                f"{type(self.unwrapped).__name__}.render() changes its images, as by flipping them, so depth "
                "and matrices would not fit them. Choose a camera by its name or index."
            )

    def _current_observation(self) -> Any:
        raise NotImplementedError("The layer outside this one keeps the observation.")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        with redirecting(self._painter) if self._renders else contextlib.nullcontext():
            super().load_state_dict(state)
        self._painter.expect_new_assets()

    def close(self) -> None:
        self._painter.close()
        for renderer in self._gym_renderers:
            viewer_module().free_own_context(renderer)
        super().close()

    def __getstate__(self) -> dict[str, Any]:
        own = {"path": self._path, "rendering": self.render_settings, "asked": self._has_been_asked}
        return super().__getstate__() | own | {"distractions": self.distractions}

    def __setstate__(self, saved: dict[str, Any]) -> None:  # type: ignore[override]
        SavedEnv.__init__(self, saved["env"], saved["isolated"])
        self._set_up(saved["path"])
        self._has_been_asked, self.distractions = saved["asked"], saved.get("distractions")
        renderer, cameras, size = saved["rendering"].values()
        self.set_up_rendering(renderer, cameras[0], size)
        if saved["state"]:
            self.load_state_dict(saved["state"])
