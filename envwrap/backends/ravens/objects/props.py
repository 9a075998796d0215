"""The benchmark's blocks, fixtures and markings."""

import functools
import math

import numpy as np

from envwrap.backends.ravens.objects.colors import brown
from envwrap.backends.ravens.objects.models import (
    Model,
    Part,
    Triple,
    box,
    cylinder,
    marking,
    mesh,
    solid,
    sphere,
)
from envwrap.backends.ravens.objects.surfaces import revolved
from envwrap.backends.ravens.poses import Pose, Y, at, turn

_WALL = 0.002
_PAINT = 0.001  # the thickness of a marking
_SEGMENTS = 8  # of a hollow round thing's solid

BLOCK = solid(box((0.04, 0.04, 0.04)), mass=0.01)
CRUMB = solid(box((0.01, 0.01, 0.01)), mass=0.001, friction=0.5)
BEAD = Model([sphere(0.0075)], [box((0.01, 0.01, 0.01))], friction=0.5)
KIT = solid(box((0.28, 0.2, 0.005)))
ELL = solid(box((0.08, 0.03, 0.04), (0.025, 0, 0)), box((0.03, 0.05, 0.04), (0, 0.04, 0)), friction=0.3)
RODS = (-0.12, 0.0, 0.12)  # the y of Hanoi's


@functools.cache
def fixture() -> Model:
    outline = 0.025 * np.array([(-1, -1), (3, -1), (3, 1), (1, 1), (1, 3), (-1, 3)])
    walls = [
        box((*(np.abs(end - start) + _WALL), 0.04), (*(start + end) / 2, 0))
        for start, end in zip(outline, np.roll(outline, 1, axis=0), strict=True)
    ]
    # An unseen pad holds the block when the fixture is in the air.
    return Model(walls, [*walls, box((0.02, 0.02, 0.001), (0, 0, -0.02))], friction=0.3)


def container(size: Triple) -> Model:
    x, y, z = size
    walls = [box((x, _WALL, z), (0, side * y / 2, 0)) for side in (-1, 1)]
    walls += [box((_WALL, y, z), (side * x / 2, 0, 0)) for side in (-1, 1)]
    return solid(box((x, y, _WALL), (0, 0, -z / 2)), *walls, friction=0.3)


def _around(part: Part) -> list[Part]:
    turns = (at(yaw=k * math.tau / _SEGMENTS) for k in range(_SEGMENTS))
    return [part._replace(pose=pose.then(part.pose)) for pose in turns]


@functools.cache
def bowl() -> Model:
    foot, rim, height, wall = 0.04, 0.057, 0.035, 0.003
    profile = [(0, 0), (foot, 0), (0.051, 0.014), (rim, height)]
    inside = [(max(radius - wall, 0), max(z, wall)) for radius, z in reversed(profile)]
    slope = math.atan2(rim - foot, height)
    side = box((wall, 0.04, height))._replace(pose=Pose(np.array([0.048, 0, 0.02]), turn(slope, Y)))
    floor = [box((0.08, 0.034, wall), (0, 0, wall / 2), yaw=k * math.pi / 2) for k in range(2)]
    return Model([mesh(revolved(profile + inside))], [*floor, *_around(side)])


@functools.cache
def ring(radius: float) -> Model:
    hole, half = 0.015, 0.005
    profile = [(hole, -half), (radius, -half), (radius, half), (hole, half), (hole, -half)]
    outer, width = radius * math.cos(math.pi / _SEGMENTS), 2 * radius * math.sin(math.pi / _SEGMENTS)
    segment = box((outer - hole, width, 2 * half), ((outer + hole) / 2, 0, 0))
    return Model([mesh(revolved(profile))], _around(segment))


def _tiles(side: float, thickness: float) -> list[Part]:
    """Three along y, from light to dark."""
    return [box((side, side, thickness), (0, k * side, 0), brown(1 - k / 2)) for k in (0, -1, 1)]


@functools.cache
def stand() -> Model:
    return Model(_tiles(0.05, 0.005), [box((0.05, 0.15, 0.005))])


@functools.cache
def hanoi_stand() -> Model:
    rods = [cylinder(0.005, 0.05, (0, y, 0.03)) for y in RODS]
    return Model([*_tiles(0.12, 0.01), *rods], [box((0.12, 0.36, 0.01)), *rods], friction=0.5)


@functools.cache
def pallet() -> Model:
    length, width, height, plank = 0.3, 0.25, 0.0375, 0.006
    planks = [
        box((length, 0.038, plank), (0, y, (height - plank) / 2)) for y in np.linspace(-0.106, 0.106, 5)
    ]
    beams = [box((0.03, width, height - plank), (x, 0, -plank / 2)) for x in (-0.135, 0, 0.135)]
    return Model(planks + beams, [box((length, width, height))])


def square(side: float, line: float, closed: bool = True) -> Model:
    """If it is not closed, it is open towards +y."""
    middle = (side - line) / 2
    strips = [box((line, side, _PAINT), (x, 0, 0)) for x in (-middle, middle)]
    strips += [box((side, line, _PAINT), (0, y, 0)) for y in (-middle, middle)[: 1 + closed]]
    return marking(*strips)


def corner(size: Triple) -> Model:
    """It hugs the +x, +y corner of a box of this size."""
    x, y = size[0] / 2 + 0.0025, size[1] / 2 + 0.0025
    return marking(
        box((0.055, 0.005, _PAINT), (x - 0.025, y, 0)), box((0.005, 0.055, _PAINT), (x, y - 0.025, 0))
    )
