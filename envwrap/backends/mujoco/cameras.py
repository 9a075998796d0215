"""What every task on MuJoCo offers, whether envwrap wrote it or not: its model, and its cameras' images."""

import abc
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from envwrap.backends.checks import camera_index
from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.core.arrays import Floats
from envwrap.core.batch import EnvId
from envwrap.core.cameras import Camera
from envwrap.core.checks import CameraId, check_cameras, check_choice, check_image_size
from envwrap.core.locks import lock_of
from envwrap.core.simulator import DepthAndSegmentation, RenderSpec, Simulator
from envwrap.core.variations import DistractionSettings
from envwrap.render.mujoco.imports import MjData, MjModel

if TYPE_CHECKING:
    from envwrap.backends.mujoco.distractions.state import Distractions


class MujocoModels(Simulator, abc.ABC):
    """What `randomize` and `distractions` need of a backend, whether it holds one MuJoCo env or a batch."""

    has_geometry = True
    distractions: "Distractions | None" = None

    @property
    def has_own_frustums(self) -> bool:
        """Whether its images ignore the model's `cam_fovy`."""
        return False

    @property
    @abc.abstractmethod
    def model_changes(self) -> ModelChanges:
        """The tracker of the live model, or of the one that a batch's envs began with."""

    @abc.abstractmethod
    def model_fields(self, env_id: EnvId, names: Collection[str]) -> Mapping[str, NDArray[Any]]:
        """Return live views of at least these fields of an env's model. A reset must follow a change."""

    @abc.abstractmethod
    def change_first_model(
        self, env_id: EnvId, change: Callable[["MujocoCameras"], None], observation: Any
    ) -> Any:
        """Call `change` on an env that has just been reset, and return what its `observation` now is."""

    @abc.abstractmethod
    def set_up_distractions(self, settings: DistractionSettings) -> "Distractions":
        """Make all images show distractions from here on, and return those."""


class MujocoCameras(MujocoModels, abc.ABC):
    """A simulator that holds a MuJoCo model. `core.simulator.simulator_of` finds it in a stack."""

    floor_alpha = 0.3
    """Of its floor over a background. This is the Distracting Control Suite's for most domains."""

    @property
    @abc.abstractmethod
    def mj_model(self) -> MjModel:
        """The live `mujoco.MjModel`. A reset may replace it."""

    @property
    @abc.abstractmethod
    def mj_data(self) -> MjData:
        """The live `mujoco.MjData`. A reset may replace it."""

    @abc.abstractmethod
    def camera_of(self, camera: CameraId, size: tuple[int, int]) -> Camera:
        """Return the camera with which an image would be rendered now, with OpenCV's axes."""

    def model_fields(self, env_id: EnvId, names: Collection[str]) -> Mapping[str, NDArray[Any]]:
        return self.model_changes.fields

    def set_up_distractions(self, settings: DistractionSettings) -> "Distractions":
        from envwrap.backends.mujoco.distractions.state import Distractions

        self.distractions = Distractions(settings, self.floor_alpha)
        return self.distractions

    def render_depth_and_segmentation(self, render_spec: RenderSpec) -> DepthAndSegmentation:
        """Return the first camera's depth and segmentation."""
        depth, segmentation = self.render_geometry(render_spec)
        return depth[0], segmentation[0]

    def camera_index(self, camera: int | str) -> int:
        """Return the index of a camera, or raise ValueError. -1 is MuJoCo's free camera."""
        model = self.mj_model
        names = [model.camera(index).name for index in range(model.ncam)]
        return -1 if camera == -1 else camera_index(camera, names, -1)

    def draw(
        self, camera: CameraId = None, size: int | tuple[int, int] = 64, kind: str = "rgb"
    ) -> NDArray[Any]:
        """Render one image of the present state, as dm_control's `physics.render` would.

        Args:
            camera: A name, an index, -1 for MuJoCo's free camera, or None for the task's default.
            size: One side, or (height, width).
            kind: "rgb", "depth" or "segmentation".

        Returns:
            For "rgb", uint8 of shape (height, width, 3). For "depth", float32 metres of shape
            (height, width). For "segmentation", int32 of shape (height, width, 2): each pixel's object
            id and object type, or -1 for the background.

        Raises:
            ValueError: If the camera, size or kind is not valid.
            NotImplementedError: If the fast renderer does not support the scene.
        """
        check_choice("kind of image", kind, ("rgb", "depth", "segmentation"))
        render_spec = RenderSpec(check_cameras([camera]), check_image_size("size", size), channels_last=True)
        with lock_of(self):
            if kind == "rgb":
                return self.render_rgb(render_spec)
            depth, segmentation = self.render_depth_and_segmentation(render_spec)
        return depth if kind == "depth" else segmentation

    def camera_matrices(
        self, camera: CameraId = None, size: int | tuple[int, int] = 64
    ) -> tuple[Floats, Floats]:
        """Return a camera's matrices in the present state, by OpenCV's convention.

        The camera's x axis points right, y down and z forward. Whole numbers are the centres of pixels.

        Args:
            camera: A name, an index, -1 for MuJoCo's free camera, or None for the task's default.
            size: The image's side, or (height, width).

        Returns:
            The 3x3 intrinsics, and the 4x4 pose that takes points from the camera's frame to the world's.

        Raises:
            ValueError: If the camera or size is not valid, or the camera is orthographic.
        """
        found = self.camera_of(check_cameras([camera])[0], check_image_size("size", size))
        if found.orthographic:
            raise ValueError("This camera is orthographic, so no 3x3 matrix of intrinsics describes it.")
        return found.intrinsics, found.pose.matrix()
