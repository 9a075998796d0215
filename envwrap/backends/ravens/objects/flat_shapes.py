"""The 20 shapes of the kit tasks. Each consists of overlapping convex polygons, in centimetres."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envwrap.backends.ravens.objects.meshes import TriangleMesh, circle, extrude, join_meshes
from envwrap.backends.ravens.objects.models import ObjectModel, marking, mesh_geom, solid
from envwrap.core.arrays import Floats

THICKNESS = 0.02
_PEN = 1.3  # the width of a letter's strokes


class FlatShape(NamedTuple):
    """A shape's name, symmetry and outline."""

    name: str
    folds: int  # the order of its rotational symmetry; 0 if it is round
    polygons: Sequence[Floats]

    @property
    def symmetry(self) -> float:
        """The smallest rotation that leaves it the same, or 0 if any does."""
        return math.tau / self.folds if self.folds else 0.0


def _stroke(*points: tuple[float, float], pen: float = _PEN) -> list[Floats]:
    """Return the polygons of a line through these points, with mitred bends and square ends."""
    path = np.array([complex(*point) for point in points])
    ways = np.diff(path) / np.abs(np.diff(path))
    before, after = np.r_[ways[0], ways], np.r_[ways, ways[-1]]
    sideways = 1j * pen / 2 * (before + after) / (1 + (before * after.conj()).real)
    edges = itertools.pairwise(zip(path - sideways, path + sideways, strict=True))
    return [np.array([a, c, d, b]).view(float).reshape(4, 2) for (a, b), (c, d) in edges]


def _arc(x: float, y: float, width: float, height: float, start: int, end: int) -> list[tuple[float, float]]:
    """Return points on an ellipse around (x, y), from the angle `start` to `end` in degrees."""
    angles = np.radians(np.arange(start, end + 1, 15))
    return [(x + width * math.cos(angle), y + height * math.sin(angle)) for angle in angles]


def _slanted(bottom: float, top: float, low: float = -2.8, high: float = 2.8) -> Floats:
    """Return a stroke with level ends, from (`bottom`, `low`) to (`top`, `high`)."""
    half = _PEN / 2
    return np.array([(bottom - half, low), (bottom + half, low), (top + half, high), (top - half, high)])


def _bar(left: float, right: float, y: float, pen: float = _PEN) -> Floats:
    """Return a horizontal stroke."""
    return _stroke((left, y), (right, y), pen=pen)[0]


def _disc(radius: float, x: float = 0.0, y: float = 0.0) -> Floats:
    return circle(radius, 24) + np.array([x, y], np.float64)


def _star() -> list[Floats]:
    tips, notches = circle(3.2, 5, math.pi / 2), circle(1.4, 5, math.pi * 0.7)
    return [np.array([(0, 0), notches[k - 1], tips[k], notches[k]]) for k in range(5)]


def _ring() -> list[Floats]:
    outer, inner = circle(3, 24), circle(1.7, 24)
    return [np.array([inner[k - 1], outer[k - 1], outer[k], inner[k]]) for k in range(24)]


@functools.cache
def shapes() -> tuple[FlatShape, ...]:
    """Return the shapes in upstream's order, which its train and test splits refer to."""
    loop = _stroke((-1.4, -0.1), *_arc(0.1, 1.05, 1.15, 1.15, -90, 90), (-1.4, 2.2), pen=1.2)
    hook = _stroke(*_arc(0, 0, 1.75, 2.3, 45, 345), pen=1.2)
    point = np.array([(0, -2.7), (2.45, 0.05), (0, 1.2), (-2.45, 0.05)])
    zigzag = [_slanted(x, top, low) for top in (-2.1, 2.1) for x, low in ((top, -2.8), (0, -1.5))]
    listed = [
        ("letter R", 1, [_slanted(-1.4, -1.4), *loop, _slanted(1.4, 0, high=0)]),
        ("letter A", 1, [_slanted(-1.9, 0), _slanted(1.9, 0), _bar(-1.3, 1.3, -1.1, 1)]),
        ("triangle", 3, [circle(3.6, 3, math.pi / 2)]),
        ("square", 4, [_bar(-3, 3, 0, 6)]),
        ("plus", 4, [_bar(-3, 3, 0, 2), _bar(-1, 1, 0, 6)]),
        ("letter T", 1, [_bar(-3, 3, 2, 2), _bar(-1, 1, 0, 6)]),
        ("diamond", 2, [circle(1, 4) * (3.75, 2.7)]),
        ("pentagon", 5, [circle(3, 5, math.pi / 2)]),
        ("rectangle", 2, [_bar(-3.75, 3.75, 0, 4.5)]),
        ("flower", 4, [_disc(1.2), *(_disc(1.35, x, y) for x, y in circle(1.65, 4))]),
        ("star", 5, _star()),
        ("circle", 0, [_disc(3)]),
        ("letter G", 1, [*hook, _bar(0.2, 2.3, -0.3, 1.1)]),
        ("letter V", 1, [_slanted(0, -1.7), _slanted(0, 1.7)]),
        ("letter E", 1, [_slanted(-1.1, -1.1), *(_bar(-1.1, 1.75, y, 1.1) for y in (-2.25, 0, 2.25))]),
        ("letter L", 1, [_bar(-3, -1, 0, 6), _bar(-3, 3, -2, 2)]),
        ("ring", 0, _ring()),
        ("hexagon", 6, [circle(3, 6, math.pi / 2)]),
        ("heart", 1, [point, _disc(1.55, -1.3, 1.1), _disc(1.55, 1.3, 1.1)]),
        ("letter M", 1, zigzag),
    ]
    return tuple(FlatShape(*entry) for entry in listed)


def _extruded_shape(index: int, thickness: float) -> TriangleMesh:
    return join_meshes(extrude(polygon / 100, thickness) for polygon in shapes()[index].polygons)


@functools.cache
def piece(index: int) -> ObjectModel:
    """Return the movable piece of a shape."""
    return solid(mesh_geom(_extruded_shape(index, THICKNESS)))


@functools.cache
def hole(index: int) -> ObjectModel:
    """Return the hole of a shape, which is a thin plate without collisions and not a recess."""
    return marking(mesh_geom(_extruded_shape(index, 0.002)))
