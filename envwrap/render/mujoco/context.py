"""The renderer's way in: a plain `MjModel` and an `MjvScene`, with no OpenGL."""

import operator

import numpy as np
from numpy.typing import NDArray

from envwrap.core.locks import lock_of
from envwrap.jit.structs import watch_members
from envwrap.render.mujoco.c_api import MJV_SCENE, address
from envwrap.render.mujoco.frame import Eye, Frame
from envwrap.render.mujoco.imports import MjModel, MjvScene, mujoco
from envwrap.render.mujoco.scene_conversion import BOTH_EYES
from envwrap.render.mujoco.uploads import Uploads

__all__ = ["Frame", "RenderContext"]

_MAX_SIDE = 16384  # pixels, as in most OpenGL drivers
_TRANSLATE = MJV_SCENE.offset("translate")


class RenderContext:
    """The fast renderer's counterpart of `mujoco.MjrContext`.

    It copies a model's textures, meshes, height fields and visual settings. Later changes to those show only
    after an upload. Threads that share a context take turns.

    Args:
        model: Any `mujoco.MjModel`.
        live: Whether to keep the model, and read its settings, planes and height fields at each image.
    """

    def __init__(self, model: MjModel, live: bool = False) -> None:
        if not isinstance(model, mujoco.MjModel):
            raise TypeError(f"The model must be a mujoco.MjModel, not {type(model).__name__}.")
        self._uploads = Uploads(model)
        self._model = model if live else None
        self._address = address(model) if live else self._uploads.model.ctypes.data
        self._eyes = [Eye(self._uploads)]
        self._lock = lock_of(self)

    def upload_texture(self, model: MjModel, index: int) -> None:
        """Copy a texture again, as `mjr_uploadTexture` does. Raises ValueError for an unknown index."""
        with self._lock:
            self._uploads.upload_texture(model, index)

    def upload_mesh(self, model: MjModel, index: int) -> None:
        """Copy a mesh again, as `mjr_uploadMesh` does. Raises ValueError for an unknown index."""
        with self._lock:
            self._uploads.upload_mesh(model, index)

    def upload_height_field(self, model: MjModel, index: int) -> None:
        """Copy a height field again, as `mjr_uploadHField` does. Raises ValueError for an unknown index."""
        with self._lock:
            self._uploads.upload_height_field(model, index)

    def refresh(self) -> None:
        """Upload each texture and mesh that has changed in the model of a `live` context."""
        if self._model is None:
            raise RuntimeError("Only a live context keeps its model. Use the upload calls.")
        with self._lock:
            self._uploads.refresh(self._model)

    def prepare(self, scene: MjvScene, height: int, width: int) -> Frame:
        """Convert a scene, which the caller may then change, and return it for drawing.

        Raises:
            TypeError: If `scene` is not a `mujoco.MjvScene`.
            ValueError: If the size is not valid, or the scene has geoms but no camera.
            NotImplementedError: If the scene has a type of geom that is unknown.
        """
        if not isinstance(scene, mujoco.MjvScene):
            raise TypeError(f"The scene must be a mujoco.MjvScene, not {type(scene).__name__}.")
        height, width = operator.index(height), operator.index(width)
        if not (0 < height <= _MAX_SIDE and 0 < width <= _MAX_SIDE):
            raise ValueError(
                f"An image's height and width must be from 1 to {_MAX_SIDE}, not {height} and {width}."
            )
        watch_members(MJV_SCENE, scene)
        pointer = scene.translate.ctypes.data - _TRANSLATE
        with self._lock:
            sides = (0, 1) if scene.stereo and width > 1 else (BOTH_EYES,)
            if len(self._eyes) < len(sides):
                self._eyes.append(Eye(self._uploads))
            for eye, side in zip(self._eyes, sides, strict=False):
                eye.convert(self._address, pointer, side, height)
            frame = Frame(scene, (height, width), self._eyes[: len(sides)], self._lock)
            if frame.near < mujoco.mjMINVAL and scene.ngeom:
                raise ValueError("The scene's frustum_near is too small. Was mjv_updateScene called?")
            return frame

    def render(
        self,
        scene: MjvScene,
        height: int,
        width: int,
        out: NDArray[np.uint8] | None = None,
        flip: bool = False,
        threads: int = 1,
    ) -> NDArray[np.uint8]:
        """Return the colours that `mjr_render` would draw, by all of the scene's flags.

        Args:
            scene: A `mujoco.MjvScene` of the context's model. It is only read.
            height: In pixels.
            width: In pixels.
            out: The array to fill and return. It may have any strides.
            flip: Whether the bottom row comes first, as in OpenGL.
            threads: How many threads share the work. The result is the same.

        Returns:
            uint8 of shape (height, width, 3). It raises as `prepare` does.
        """
        with self._lock:
            return self.prepare(scene, height, width).rgb(out, flip, threads)

    def render_depth_and_ids(
        self, scene: MjvScene, height: int, width: int, segment: bool | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return each pixel's depth and geom, with the top row first.

        Args:
            scene: A `mujoco.MjvScene` of the context's model. It is only read.
            height: In pixels.
            width: In pixels.
            segment: Whether depths are those of a pass with mjRND_SEGMENT, where transparent geoms have a
                depth and the sky has none. A colour pass is the other way round. None takes the scene's flag.

        Returns:
            Metres along the line of sight, of shape (height, width), and the far plane's where nothing shows.
            Then each geom's `objid`, `objtype` and `segid`, or -1, of shape (height, width, 3).
        """
        with self._lock:
            return self.prepare(scene, height, width).depth_and_ids(segment)
