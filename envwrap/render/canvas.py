"""A renderer for 2D scenes: convex shapes with rims, painted in order on a square canvas.

The canvas has no anti-aliasing, and an image is its bilinear resampling, as when pygame draws and OpenCV
resizes. Only the canvas pixels that the resampling reads are ever computed.
"""

import math

import numpy as np
from numpy.typing import NDArray

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import InlineArray, Pointer, Struct
from envwrap.render.kernels import STRIDES, strides_of

_CORNERS = 4

CANVAS_SHAPE = Struct(
    "CanvasShape",
    disc=np.int64,  # centred on the first corner; else a quadrilateral whose corners turn from +x towards +y
    corners=InlineArray(np.float64, 2 * _CORNERS),  # in canvas pixels, whose centres are whole numbers
    # A point takes `fill` up to `inner` from the shape, and `rim` up to `outer`. Inside is negative.
    inner=np.float64,
    outer=np.float64,
    fill=InlineArray(np.float64, 3),
    rim=InlineArray(np.float64, 3),
    # Computed for each image.
    edges=InlineArray(np.float64, 3 * _CORNERS),  # each one's outward normal, and its offset along that
    box=InlineArray(np.float64, 4),  # the least x and y, and the greatest
)

_JOB = Struct(
    "CanvasJob",
    shapes=Pointer(CANVAS_SHAPE),
    count=np.int64,
    first=np.int64,  # `out` already shows the shapes before this one
    side=np.int64,  # of the canvas
    height=np.int64,  # of the image
    width=np.int64,
    out=Pointer(np.uint8),
    strides=STRIDES,
)


@inline
def _set_edges_and_box(shape: Ptr) -> None:
    """Compute a shape's `edges` and `box` from its corners."""
    corners, box = shape.corners, shape.box
    box[0], box[1], box[2], box[3] = corners[0], corners[1], corners[0], corners[1]
    for k in range(0 if shape.disc else _CORNERS):
        x, y, after = corners[2 * k], corners[2 * k + 1], 2 * ((k + 1) % _CORNERS)
        along_x, along_y = corners[after] - x, corners[after + 1] - y
        length = math.hypot(along_x, along_y)
        shape.edges[3 * k], shape.edges[3 * k + 1] = along_y / length, -along_x / length
        shape.edges[3 * k + 2] = (x * along_y - y * along_x) / length
        box[0], box[1], box[2], box[3] = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)
    for k in range(2):
        box[k] -= shape.outer
        box[k + 2] += shape.outer


@inline
def _distance(shape: Ptr, x: float, y: float) -> float:
    """Return the distance from a disc's centre, or from a quadrilateral, inside which it is negative."""
    if shape.disc:
        return math.sqrt((x - shape.corners[0]) ** 2 + (y - shape.corners[1]) ** 2)
    farthest, beyond = -math.inf, 0.0
    for k in range(_CORNERS):
        distance = shape.edges[3 * k] * x + shape.edges[3 * k + 1] * y - shape.edges[3 * k + 2]
        farthest, beyond = max(farthest, distance), beyond + max(distance, 0.0) ** 2
    return math.sqrt(beyond) if farthest > 0.0 else farthest  # corners are round


@inline
def _color(job: Ptr, x: float, y: float) -> tuple[float, float, float]:
    """Return the colour of one canvas pixel: that of the last shape that covers it, or white."""
    for index in range(job.count - 1, -1, -1):
        shape = job.shapes[index]
        if shape.box[0] <= x <= shape.box[2] and shape.box[1] <= y <= shape.box[3]:
            distance = _distance(shape, x, y)
            if distance <= shape.outer:
                color = shape.fill if distance < shape.inner else shape.rim
                return color[0], color[1], color[2]
    return 255.0, 255.0, 255.0


@inline
def _canvas_position(index: int, size: int, side: int) -> tuple[float, float]:
    """Return the first of the two canvas pixels that an image's pixel reads, and the second's weight."""
    place = min(max((index + 0.5) * side / size - 0.5, 0.0), side - 1.0)
    return np.floor(place), place - np.floor(place)


@inline
def _paint_pixel(job: Ptr, row: int, column: int) -> None:
    """Write one pixel of the image, as a blend of four of the canvas."""
    x, across = _canvas_position(column, job.width, job.side)
    y, down = _canvas_position(row, job.height, job.side)
    red = green = blue = 0.5  # to round
    for corner in range(4):
        weight = (across if corner & 1 else 1.0 - across) * (down if corner & 2 else 1.0 - down)
        color = _color(job, x + (corner & 1), y + (corner >> 1))
        red, green, blue = red + color[0] * weight, green + color[1] * weight, blue + color[2] * weight
    at, channel = row * job.strides.row + column * job.strides.pixel, job.strides.channel
    job.out[at], job.out[at + channel], job.out[at + 2 * channel] = int(red), int(green), int(blue)


@kernel(_JOB)
def _paint(job: Ptr) -> None:
    """Repaint the pixels that the shapes from `job.first` on may touch."""
    for index in range(job.count):
        _set_edges_and_box(job.shapes[index])
    across, down = job.side / job.width, job.side / job.height
    for index in range(job.first, job.count):
        shape, box = job.shapes[index], job.shapes[index].box
        top, bottom = max(int((box[1] - 1) / down), 0), min(int((box[3] + 2) / down) + 1, job.height)
        left, right = max(int((box[0] - 1) / across), 0), min(int((box[2] + 2) / across) + 1, job.width)
        for row in range(top, bottom):
            for column in range(left, right):
                distance = _distance(shape, (column + 0.5) * across - 0.5, (row + 0.5) * down - 0.5)
                # What a pixel reads lies within the diagonal of one canvas pixel from its centre.
                if distance <= shape.outer + 2.0:
                    _paint_pixel(job, row, column)


class CanvasView:
    """Renders an array of `CANVAS_SHAPE` on a white canvas that is `side` pixels wide, at `size`.

    The first `static` shapes are painted once and must not change. Change the others in place.
    """

    def __init__(
        self, shapes: NDArray[np.void], static: int, side: int, size: tuple[int, int], channels_last: bool
    ) -> None:
        self._shapes = shapes  # kept alive, since the job holds only their address
        self._background = np.full((*size, 3) if channels_last else (3, *size), 255, np.uint8)
        self._job = _JOB.new(shapes=shapes, count=static, side=side, height=size[0], width=size[1])
        self._job["out"] = self._background.ctypes.data
        self._job["strides"] = strides_of(self._background, channels_last)
        self._address, self._out = self._job.ctypes.data, self._job["out"]
        _paint.call(self._address)
        self._job["first"], self._job["count"] = static, len(shapes)

    def rgb(self) -> NDArray[np.uint8]:
        """Return a new image of the shapes as they are."""
        image = self._background.copy()
        self._out[0] = image.ctypes.data
        _paint.call(self._address)
        return image
