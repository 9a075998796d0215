"""Getting images by way of an env's own `render`.

That is where an env chooses its camera and options, moves the sites that show its goal, and adds markers.
"""

import contextlib
import copy
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from envwrap.backends.gymnasium.painter import Finished, Painter, Request, Size
from envwrap.backends.gymnasium.redirect import redirecting
from envwrap.backends.mujoco.scene_camera import mjv_camera
from envwrap.core.simulator import Env, layers, resized
from envwrap.core.task import TaskSpec
from envwrap.render.mujoco.imports import MjData, MjModel, mujoco

_PURE_RENDER = "gymnasium.envs.mujoco.mujoco_env"  # this module's `render` changes nothing
_CHANGE_IMAGES = gymnasium.wrappers.AddWhiteNoise, gymnasium.wrappers.ObstructView


def _layer_that_renders(env: Env) -> Env | None:
    """Return the outermost layer with a `render` of its own, or None if the env cannot make images."""
    modes = env.metadata.get("render_modes")
    if modes and "rgb_array" not in modes:  # its `render` may open a window
        return None
    for layer in layers(env):
        passes_on = type(layer).render.__module__.startswith(("gymnasium.core", "gymnasium.wrappers"))
        if not passes_on or isinstance(layer, _CHANGE_IMAGES):
            return layer  # type: ignore[no-any-return]
    return None


class OwnView:
    """Renders an env as its own `render` would, but with any camera and size, and with no effect on it."""

    def __init__(self, env: Env) -> None:
        self._layer = _layer_that_renders(env)
        self._is_pure = self._layer is not None and type(self._layer).render.__module__ == _PURE_RENDER
        self._redirects = True  # until its `render` turns out to draw in some other way
        self.alters_images = False
        """Whether its `render` has been seen to change the scene's image, as by flipping it."""
        self._spare: tuple[MjData, MjData] = None, None

    @contextlib.contextmanager
    def _without_effects(self, env: Env, model: MjModel, data: MjData) -> Iterator[None]:
        """Give the env the mode for images, and undo what it does to its data, as Fetch's `render` does."""
        mode = env.render_mode
        if mode != "rgb_array":
            env.render_mode = "rgb_array"
        if not self._is_pure:
            if self._spare[0] is not data:
                self._spare = data, copy.copy(data)
            mujoco.mj_copyData(self._spare[1], model, data)
        try:
            yield
        finally:
            if mode != "rgb_array":
                env.render_mode = mode
            if not self._is_pure:
                mujoco.mj_copyData(data, model, self._spare[1])

    def _call(self, layer: Env, painter: Painter, request: Request, model: MjModel, data: MjData) -> Any:
        """Call the env's `render` with a request. Return its result, or None if it has none."""
        painter.request = request
        try:
            with redirecting(painter), self._without_effects(layer.unwrapped, model, data):
                return layer.render()
        except (NotImplementedError, gymnasium.error.ResetNeeded):
            if request.images:
                raise
            return None
        finally:
            painter.request = None

    def render(self, painter: Painter, request: Request, model: MjModel, data: MjData) -> Any:
        """Return what a request wants."""
        wants_own_image = request.camera is None and request.wanted == "rgb"
        try:
            if self._layer and wants_own_image:
                if (image := self._own_image(self._layer, painter, request.size, model, data)) is not None:
                    return image
            elif self._layer and self._redirects:
                self._try_camera(self._layer, painter, request, model, data)
        except Finished as finished:
            return finished.args[0]
        return _plain_image(painter, request, model, data)

    def _try_camera(
        self, layer: Env, painter: Painter, request: Request, model: MjModel, data: MjData
    ) -> None:
        """Raise `Finished` with another camera's image of the env's own scene, or return if there is none."""
        try:
            self._redirects = self._call(layer, painter, request, model, data) is None
        except Exception as error:
            warnings.warn(
                f"{type(layer).__name__}.render() raised {error!r}, so this image lacks what it would add to "
                "the scene, such as a goal.",
                stacklevel=1,
            )

    def _own_image(
        self, layer: Env, painter: Painter, size: Size | None, model: MjModel, data: MjData
    ) -> Any:
        """Return what the env's `render` gives, at a size. Return None if it gives no image."""
        if size and self._redirects:
            request = Request(None, size)
            image: Any = None
            # It may need its own size. Any other error comes again below.
            with contextlib.suppress(Exception):
                image = self._call(layer, painter, request, model, data)
            if any(np.array_equal(image, drawn) for drawn in request.images):
                return image
        # The env has flipped, cut, joined or written on the image, which is right only at its own size.
        request = Request(None, None)
        image = self._call(layer, painter, request, model, data)
        if not isinstance(image, np.ndarray):
            return None
        self.alters_images = not any(np.array_equal(image, drawn) for drawn in request.images)
        if not request.images and self._redirects:
            self._redirects = False
            warnings.warn(
                f"{type(layer).__name__}.render() draws in a way that envwrap cannot take over, so the "
                "default view is its own image, resized. Choose `cameras` to use envwrap's renderers.",
                stacklevel=1,
            )
        return resized(image, size) if size else np.ascontiguousarray(image)


def _plain_image(painter: Painter, request: Request, model: MjModel, data: MjData) -> Any:
    """Render with MuJoCo's default options. The default camera is the first, or the free one."""
    index = (0 if model.ncam else -1) if request.camera is None else request.camera
    scene, size = painter.scene_for(model), request.size or TaskSpec.render_size
    painter.update(scene, model, data, mjv_camera(model, index), mujoco.MjvOption())
    return painter.make(request.wanted, model, scene, size)
