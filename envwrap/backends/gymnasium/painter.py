"""Making the images that an env asks for, with the renderer that the user chose."""

import contextvars
import dataclasses
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.distractions.scene_edits import SceneEdit, edited
from envwrap.backends.mujoco.scene_camera import camera_of_scene, mjv_camera
from envwrap.core.simulator import DepthAndSegmentation
from envwrap.render.mujoco.imports import MjData, MjModel, mujoco

if TYPE_CHECKING:
    from envwrap.backends.mujoco.distractions.state import Distractions

Size = tuple[int, int]
Wanted = Literal["rgb", "geometry", "camera"]
"""A colour image, a `DepthAndSegmentation`, or the `Camera` that would render those."""

_MOST_MODELS = 2  # an env that compiles a model for each episode must not fill the memory
_SPARE_GEOMS = 2000  # for tendons, contacts and markers

active: contextvars.ContextVar["Painter | None"] = contextvars.ContextVar("painter", default=None)
"""The painter of the env that is running in this thread."""


class _Scenes(Protocol):
    """`FastScenes` or `NativeScenes`."""

    def rgb(self, scene: Any, size: Size) -> NDArray[np.uint8]: ...
    def depth_and_segmentation(self, scene: Any, size: Size, solid: bool) -> DepthAndSegmentation: ...
    def refresh(self) -> None: ...
    def close(self) -> None: ...


@dataclasses.dataclass
class Request:
    """The image that envwrap wants from a call of an env's `render`. None leaves a choice to the env."""

    camera: int | None
    size: Size | None
    wanted: Wanted = "rgb"
    images: list[NDArray[np.uint8]] = dataclasses.field(default_factory=list)
    """The colour images that were handed to the env."""


class Finished(BaseException):
    """Leaves an env's `render` with the requested image as its argument. No `except Exception` stops it."""


class Painter:
    """Renders scenes for one env with the renderer "fast" or "native".

    Attributes:
        request: What envwrap wants, while it is calling the env's `render`.
        distractions: Those that all its images show.
    """

    def __init__(self, renderer: str) -> None:
        self.renderer = renderer
        self.request: Request | None = None
        self.distractions: Distractions | None = None
        self._camera: Any = -1  # of the latest scene: an `MjvCamera`, an index or a name
        self._scenes: dict[MjModel, _Scenes] = {}
        self._spare_scene: tuple[MjModel, Any] = None, None
        self._stale: set[_Scenes] = set()

    def prepare(self, model: MjModel) -> _Scenes:
        """Return what renders a model's scenes, or raise if this machine cannot."""
        if model not in self._scenes:
            if len(self._scenes) >= _MOST_MODELS:
                self._scenes.pop(next(iter(self._scenes))).close()
            if self.renderer == "native":
                from envwrap.backends.gymnasium.native_scenes import NativeScenes

                self._scenes[model] = NativeScenes(model)
            else:
                from envwrap.backends.gymnasium.fast_scenes import FastScenes

                self._scenes[model] = FastScenes(model)
        if (scenes := self._scenes[model]) in self._stale:
            self._stale.remove(scenes)
            scenes.refresh()
        return scenes

    def expect_new_assets(self) -> None:
        """Look for changed textures and meshes before the next image. That is too slow to do for each."""
        self._stale = set(self._scenes.values())

    def scene_for(self, model: MjModel) -> Any:
        """Return an `MjvScene` for a caller that has none of its own."""
        if self._spare_scene[0] is not model:
            self._spare_scene = model, mujoco.MjvScene(model, model.ngeom + model.nsite + _SPARE_GEOMS)
        return self._spare_scene[1]

    def camera_for(self, model: MjModel, own: Any) -> Any:
        """Return the `MjvCamera` that envwrap has requested, or else the env's `own` choice."""
        index = self.request and self.request.camera
        self._camera = mjv_camera(model, index) if isinstance(index, int) else own
        return self._camera

    def update(
        self, scene: Any, model: MjModel, data: MjData, camera: Any, option: Any, pert: Any = None
    ) -> None:
        """Fill a scene with the present state."""
        camera = self.camera_for(model, camera)
        # MuJoCo puts an endless plane under the scene's previous camera. No image may depend on that.
        mujoco.mjv_updateCamera(model, data, camera, scene)
        mujoco.mjv_updateScene(model, data, option, pert, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)

    def rgb(self, model: MjModel, scene: Any, size: Size) -> NDArray[np.uint8]:
        """Return the colour image that an env asks for. During a request, it has the requested size."""
        if (request := self.request) is None:
            return self._colors(model, scene, size)
        image: NDArray[np.uint8] = self.make(request.wanted, model, scene, request.size or size)
        # What the env does to its own camera's colours does not apply to anything else.
        if request.camera is not None or request.wanted != "rgb":
            raise Finished(image)
        request.images.append(image)
        return image.copy()

    def make(self, wanted: Wanted, model: MjModel, scene: Any, size: Size) -> Any:
        """Return what envwrap wants of a scene."""
        if wanted == "rgb":
            return self._colors(model, scene, size)
        if wanted == "geometry":
            return self.depth_and_segmentation(model, scene, size, solid=False)
        with self._edited(model, scene, self.distractions.camera_edit if self.distractions else None):
            return camera_of_scene(scene, size)

    def _colors(self, model: MjModel, scene: Any, size: Size) -> NDArray[np.uint8]:
        """Return a scene's colours, with any distractions."""
        scenes = self.prepare(model)

        def draw(edit: SceneEdit) -> NDArray[np.uint8]:
            with self._edited(model, scene, edit):
                return scenes.rgb(scene, size)

        return (
            self.distractions.rgb(draw, channels_last=True) if self.distractions else scenes.rgb(scene, size)
        )

    def depth_and_segmentation(
        self, model: MjModel, scene: Any, size: Size, solid: bool
    ) -> DepthAndSegmentation:
        with self._edited(model, scene, self.distractions.camera_edit if self.distractions else None):
            return self.prepare(model).depth_and_segmentation(scene, size, solid)

    def _edited(self, model: MjModel, scene: Any, edit: SceneEdit | None) -> AbstractContextManager[None]:
        """Return a context in which the latest scene has an edit."""
        camera = self._camera
        if edit and not isinstance(camera, mujoco.MjvCamera):
            camera = mjv_camera(model, model.camera(camera).id if isinstance(camera, str) else camera)
        return edited(scene, edit, model, camera)

    def close(self) -> None:
        while self._scenes:
            self._scenes.popitem()[1].close()
