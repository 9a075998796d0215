"""The offscreen buffer of a stand-in `MjrContext`: colours and depth, with the bottom row first as in GL."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from envwrap.render.mujoco.context import Frame, RenderContext


class Viewport(NamedTuple):
    """A rectangle of the buffer, in pixels."""

    left: int
    bottom: int
    width: int
    height: int

    def overlap(self, other: "Viewport") -> "Viewport":
        left, bottom = max(self.left, other.left), max(self.bottom, other.bottom)
        right = min(self.left + self.width, other.left + other.width)
        top = min(self.bottom + self.height, other.bottom + other.height)
        return Viewport(left, bottom, max(right - left, 0), max(top - bottom, 0))

    def within(self, outer: "Viewport") -> tuple[slice, slice]:
        """Return this rectangle's rows and columns in an image of a rectangle that holds it."""
        row, column = self.bottom - outer.bottom, self.left - outer.left
        return slice(row, row + self.height), slice(column, column + self.width)


class Framebuffer:
    """Holds what has been drawn. The last scene is traced only when it is read, and only for what is read."""

    def __init__(self, width: int, height: int) -> None:
        self._whole = Viewport(0, 0, width, height)
        self._pending: tuple[Viewport, Frame] | None = None

    @functools.cached_property
    def _stored(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Colours and depth. Most programs read just the viewport that they drew, and never need these."""
        size = self._whole.height, self._whole.width
        return np.zeros((*size, 3), np.uint8), np.zeros(size, np.float32)

    def render(self, viewport: Viewport, context: "RenderContext", scene: object) -> None:
        """Draw an `MjvScene` over a rectangle."""
        if self._pending and self._pending[0] not in (viewport, viewport.overlap(self._pending[0])):
            self.flush()
        self.discard()
        self._pending = viewport, context.prepare(scene, viewport.height, viewport.width)

    def flush(self) -> None:
        """Trace the last scene into the buffer. It cannot be traced after the context has changed."""
        if self._pending:
            viewport, frame = self._pending
            self.discard()
            self.write(viewport, frame.rgb(flip=True), frame.depth_buffer()[::-1])

    def discard(self) -> None:
        """Forget the last scene, which will not be read again."""
        self._pending = None

    def write(self, viewport: Viewport, rgb: NDArray[Any] | None, depth: NDArray[Any] | None) -> None:
        """Copy images into a rectangle. What lies outside the buffer is lost."""
        self.flush()
        shared = viewport.overlap(self._whole)
        for stored, image in zip(self._stored, (rgb, depth), strict=True):
            if image is not None:
                stored[shared.within(self._whole)] = image[shared.within(viewport)]

    def read(self, viewport: Viewport, rgb: NDArray[Any] | None, depth: NDArray[Any] | None) -> None:
        """Copy a rectangle into images."""
        if self._pending and self._pending[0] == viewport:
            if rgb is not None:
                self._pending[1].rgb(out=rgb, flip=True)
            if depth is not None:
                depth[:] = self._pending[1].depth_buffer()[::-1]
            return
        self.flush()
        shared = viewport.overlap(self._whole)
        for stored, image in zip(self._stored, (rgb, depth), strict=True):
            if image is not None:
                image[shared.within(viewport)] = stored[shared.within(self._whole)]
