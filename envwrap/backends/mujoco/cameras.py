"""What every task on MuJoCo offers, whether envwrap wrote it or not: its model, and its cameras' images."""

import abc
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.checks import camera_index
from envwrap.core.checks import CameraId, check_cameras, check_choice, check_image_size
from envwrap.core.simulator import RenderSpec, Simulator
from envwrap.render.mujoco.imports import MjData, MjModel


class MujocoCameras(Simulator, abc.ABC):
    """A simulator that holds a MuJoCo model. `core.simulator.simulator_of` finds it in a stack."""

    @property
    @abc.abstractmethod
    def mj_model(self) -> MjModel:
        """The live `mujoco.MjModel`. A reset may replace it."""

    @property
    @abc.abstractmethod
    def mj_data(self) -> MjData:
        """The live `mujoco.MjData`. A reset may replace it."""

    @abc.abstractmethod
    def render_depth_and_segmentation(
        self, render_spec: RenderSpec
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return the first camera's depth and segmentation."""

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
        if kind == "rgb":
            return self.render_rgb(render_spec)
        depth, segmentation = self.render_depth_and_segmentation(render_spec)
        return depth if kind == "depth" else segmentation
