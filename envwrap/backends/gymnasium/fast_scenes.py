"""Renders the scenes of a plain MuJoCo model with envwrap's own renderer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.render.mujoco.context import RenderContext
from envwrap.render.mujoco.imports import MjModel


class FastScenes:
    """Turns an `MjvScene` of one model into images, with no OpenGL."""

    def __init__(self, model: MjModel) -> None:
        self._context = RenderContext(model, live=True)

    def rgb(self, scene: Any, size: tuple[int, int]) -> NDArray[np.uint8]:
        return self._context.render(scene, *size)

    def depth_and_segmentation(
        self, scene: Any, size: tuple[int, int], solid: bool
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return metres, and each pixel's object id and type. With `solid`, transparent geoms have depth."""
        depth, ids = self._context.render_depth_and_ids(scene, *size, segment=solid)
        return depth, np.ascontiguousarray(ids[..., :2])

    def refresh(self) -> None:
        """Take in changes to the model's textures and meshes."""
        self._context.refresh()

    def close(self) -> None:
        """Do nothing, since only memory is held."""
