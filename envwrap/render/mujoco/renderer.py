"""`envwrap.Renderer`: the interface of `mujoco.Renderer`, without OpenGL."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from envwrap.core.checks import MAX_IMAGE_SIDE, check_int, unknown_name_error
from envwrap.core.locks import lock_of
from envwrap.render.mujoco.context import RenderContext
from envwrap.render.mujoco.imports import MjData, MjModel, MjvOption, mujoco


class Renderer:
    """Renders a MuJoCo model on the CPU. It can take the place of `mujoco.Renderer`.

    Call `update_scene`, then `render`. It patches nothing, and does not change the model or the data.
    Threads that share a renderer take turns.

    Args:
        model: Any `mujoco.MjModel`. Its textures, meshes and height fields are copied now, as OpenGL does.
        height: The image's height in pixels. It may be more than the model's `offheight`.
        width: The image's width in pixels. It may be more than the model's `offwidth`.
        max_geom: The most geoms that the scene can hold.
        font_scale: Unused, since no text is drawn. `mujoco.Renderer` takes it.
        threads: How many threads share one colour image. The image is the same. It helps only large ones.

    Raises:
        TypeError: `model` is not a `mujoco.MjModel`.
        ValueError: A side is not from 1 to 4096, or `threads` is not from 1 to 64.
    """

    def __init__(
        self,
        model: MjModel,
        height: int = 240,
        width: int = 320,
        max_geom: int = 10000,
        font_scale: object = None,
        *,
        threads: int = 1,
    ) -> None:
        if not isinstance(model, mujoco.MjModel):
            raise TypeError(
                f"model must be a mujoco.MjModel; got {type(model).__module__}.{type(model).__name__}. "
                "With dm_control, pass physics.model.ptr."
            )
        self._model = model
        self._height = check_int("height", height, most=MAX_IMAGE_SIDE)
        self._width = check_int("width", width, most=MAX_IMAGE_SIDE)
        self._threads = check_int("threads", threads)
        self._scene = mujoco.MjvScene(model, check_int("max_geom", max_geom, least=0))
        self._scene_option = mujoco.MjvOption()
        self._context: RenderContext | None = RenderContext(model)
        self._image_type = "rgb"

    @property
    def model(self) -> MjModel:
        """The model that is rendered."""
        return self._model

    @property
    def scene(self) -> Any:
        """The `mujoco.MjvScene`. Set its flags, or add geoms to it between `update_scene` and `render`."""
        return self._scene

    @property
    def height(self) -> int:
        """The image's height in pixels."""
        return self._height

    @property
    def width(self) -> int:
        """The image's width in pixels."""
        return self._width

    def enable_depth_rendering(self) -> None:
        """Make `render` return depth."""
        self._image_type = "depth"

    def disable_depth_rendering(self) -> None:
        """Make `render` return colours again, if it returns depth now."""
        if self._image_type == "depth":
            self._image_type = "rgb"

    def enable_segmentation_rendering(self) -> None:
        """Make `render` return the object at each pixel."""
        self._image_type = "segmentation"

    def disable_segmentation_rendering(self) -> None:
        """Make `render` return colours again, if it returns a segmentation now."""
        if self._image_type == "segmentation":
            self._image_type = "rgb"

    def update_scene(self, data: MjData, camera: Any = -1, scene_option: MjvOption | None = None) -> None:
        """Fill the scene from a state of the simulation.

        Args:
            data: The model's `mujoco.MjData`, after `mj_forward` or `mj_step`.
            camera: A camera's name or index, -1 for the free camera, or a `mujoco.MjvCamera`.
            scene_option: A `mujoco.MjvOption`, which says what is shown.

        Raises:
            ValueError: The model has no such camera.
        """
        if not isinstance(camera, mujoco.MjvCamera):
            camera = self._find_camera(camera)
        option, everything = scene_option or self._scene_option, mujoco.mjtCatBit.mjCAT_ALL.value
        with lock_of(self):
            mujoco.mjv_updateScene(self._model, data, option, None, camera, everything, self._scene)

    def update_textures(self) -> None:
        """Read the model's textures again, after you have changed `model.tex_data`.

        Raises:
            RuntimeError: The renderer is closed.
        """
        context = self._open_context("update_textures")
        for index in range(self._model.ntex):
            context.upload_texture(self._model, index)

    def render(self, *, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Render the scene.

        Args:
            out: An array of the result's shape to fill. The values are cast to its type.

        Returns:
            `out`, or a new array. Colours are `(height, width, 3)` uint8. Depth is `(height, width)` float32,
            in metres. A segmentation is `(height, width, 2)` int32: each object's id and its `mjtObj` type,
            or -1 twice for the background.

        Raises:
            RuntimeError: The renderer is closed.
            ValueError: `out` has another shape.
        """
        context, size = self._open_context("render"), (self._height, self._width)
        image: NDArray[Any]
        with lock_of(self):
            if self._image_type == "rgb":
                image = context.render(self._scene, *size, threads=self._threads)
            else:
                depth, ids = context.render_depth_and_ids(self._scene, *size, segment=True)
                image = depth if self._image_type == "depth" else ids[..., :2].copy()
        if out is None:
            return image
        if out.shape != image.shape:
            raise ValueError(
                f"out must have the shape {image.shape} for {self._image_type}; got {out.shape}."
            )
        np.copyto(out, image, casting="unsafe")
        return out

    def close(self) -> None:
        """Free the renderer's memory. It cannot render after this."""
        self._context = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _open_context(self, caller: str) -> RenderContext:
        if self._context is None:
            raise RuntimeError(f"{caller} cannot be called after close.")
        return self._context

    def _find_camera(self, name_or_index: str | int) -> Any:
        """Return an `MjvCamera` for one of the model's cameras, or for the free camera."""
        model, camera = self._model, mujoco.MjvCamera()
        if isinstance(name_or_index, str):
            index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA.value, name_or_index)
            if index == -1:
                names = [model.camera(each).name for each in range(model.ncam)]
                raise unknown_name_error("camera", name_or_index, filter(None, names))
        else:
            index = check_int("A camera's index", name_or_index, -1, model.ncam - 1)
        if index == -1:
            mujoco.mjv_defaultFreeCamera(model, camera)
        else:
            camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
        return camera
