"""Flat pictures: convex shapes with rims, painted in order on a square canvas.

The canvas has no anti-aliasing, and a picture is its bilinear resampling, as when pygame draws and OpenCV
resizes. Only the canvas pixels that the resampling reads are ever worked out.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import Array, Pointer, Struct
from envwrap.render.kernels import STRIDES

_CORNERS = 4

SHAPE = Struct(
    "FlatShape",
    disc=np.int64,  # about the first corner; else a quadrilateral, with x turning towards y
    corners=Array(np.float64, 2 * _CORNERS),  # in canvas pixels, whose centres are whole numbers
    # A point takes `fill` up to `inner` from the shape, and `rim` up to `outer`. Inside is negative.
    inner=np.float64,
    outer=np.float64,
    fill=Array(np.float64, 3),
    rim=Array(np.float64, 3),
    # Worked out for each picture.
    edges=Array(np.float64, 3 * _CORNERS),
    box=Array(np.float64, 4),
)

_JOB = Struct(
    "FlatJob",
    shapes=Pointer(SHAPE),
    count=np.int64,
    first=np.int64,  # `out` already shows the shapes before this one
    side=np.int64,
    height=np.int64,
    width=np.int64,
    out=Pointer(np.uint8),
    strides=STRIDES,
)


@inline
def _prepare(shape: Ptr) -> None:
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
    if shape.disc:
        return math.sqrt((x - shape.corners[0]) ** 2 + (y - shape.corners[1]) ** 2)
    farthest, beyond = -math.inf, 0.0
    for k in range(_CORNERS):
        distance = shape.edges[3 * k] * x + shape.edges[3 * k + 1] * y - shape.edges[3 * k + 2]
        farthest, beyond = max(farthest, distance), beyond + max(distance, 0.0) ** 2
    return math.sqrt(beyond) if farthest > 0.0 else farthest  # corners are round


@inline
def _color(job: Ptr, x: float, y: float) -> tuple[float, float, float]:
    for index in range(job.count - 1, -1, -1):
        shape = job.shapes[index]
        if shape.box[0] <= x <= shape.box[2] and shape.box[1] <= y <= shape.box[3]:
            distance = _distance(shape, x, y)
            if distance <= shape.outer:
                color = shape.fill if distance < shape.inner else shape.rim
                return color[0], color[1], color[2]
    return 255.0, 255.0, 255.0


@inline
def _source(index: int, size: int, side: int) -> tuple[float, float]:
    """The first of the two canvas pixels that a picture's pixel reads, and the second's weight."""
    place = min(max((index + 0.5) * side / size - 0.5, 0.0), side - 1.0)
    return np.floor(place), place - np.floor(place)


@inline
def _paint_pixel(job: Ptr, row: int, column: int) -> None:
    (x, across), (y, down) = _source(column, job.width, job.side), _source(row, job.height, job.side)
    red = green = blue = 0.5
    for corner in range(4):
        weight = (across if corner & 1 else 1.0 - across) * (down if corner & 2 else 1.0 - down)
        color = _color(job, x + (corner & 1), y + (corner >> 1))
        red, green, blue = red + color[0] * weight, green + color[1] * weight, blue + color[2] * weight
    at, channel = row * job.strides.row + column * job.strides.pixel, job.strides.channel
    job.out[at], job.out[at + channel], job.out[at + 2 * channel] = int(red), int(green), int(blue)


@kernel(_JOB)
def _paint(job: Ptr) -> None:
    for index in range(job.count):
        _prepare(job.shapes[index])
    across, down = job.side / job.width, job.side / job.height
    for index in range(job.first, job.count):
        shape = job.shapes[index]
        for row in range(
            max(int((shape.box[1] - 1) / down), 0), min(int((shape.box[3] + 2) / down) + 1, job.height)
        ):
            for column in range(
                max(int((shape.box[0] - 1) / across), 0), min(int((shape.box[2] + 2) / across) + 1, job.width)
            ):
                # What a pixel reads lies within the diagonal of one canvas pixel from its centre.
                if (
                    _distance(shape, (column + 0.5) * across - 0.5, (row + 0.5) * down - 0.5)
                    <= shape.outer + 2.0
                ):
                    _paint_pixel(job, row, column)


class FlatView:
    """Pictures of `shapes` on white. The first `still` of them must not change; the others may."""

    def __init__(
        self, shapes: NDArray[Any], still: int, side: int, size: tuple[int, int], channels_last: bool
    ) -> None:
        self._shapes = shapes
        self._backdrop = np.full((*size, 3) if channels_last else (3, *size), 255, np.uint8)
        row, pixel, channel = self._backdrop.strides if channels_last else np.roll(self._backdrop.strides, -1)
        strides = STRIDES.new(channel=channel, row=row, pixel=pixel)
        self._job = _JOB.new(
            shapes=shapes,
            count=still,
            side=side,
            height=size[0],
            width=size[1],
            out=self._backdrop,
            strides=strides,
        )
        self._address, self._out = self._job.ctypes.data, self._job["out"]
        _paint.call(self._address)
        self._job["first"], self._job["count"] = still, len(shapes)

    def rgb(self) -> NDArray[np.uint8]:
        picture = self._backdrop.copy()
        self._out[0] = picture.ctypes.data
        _paint.call(self._address)
        return picture
