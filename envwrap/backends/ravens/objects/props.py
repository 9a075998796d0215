"""The benchmark's blocks, fixtures and markings."""

import functools
import math

import numpy as np

from envwrap.backends.ravens.objects.colors import brown
from envwrap.backends.ravens.objects.meshes import revolve
from envwrap.backends.ravens.objects.models import (
    Geom,
    ObjectModel,
    Vector3,
    box,
    cylinder,
    marking,
    mesh_geom,
    solid,
    sphere,
)
from envwrap.core.poses import Pose, Y, axis_rotation, pose_at

_WALL = 0.002
_PAINT = 0.001  # the thickness of a marking
_SEGMENTS = 8  # the boxes that a hollow round object collides as

BLOCK = solid(box((0.04, 0.04, 0.04)), mass=0.01)
CRUMB = solid(box((0.01, 0.01, 0.01)), mass=0.001, friction=0.5)
BEAD = ObjectModel([sphere(0.0075)], [box((0.01, 0.01, 0.01))], friction=0.5)
KIT = solid(box((0.28, 0.2, 0.005)))
L_BLOCK = solid(box((0.08, 0.03, 0.04), (0.025, 0, 0)), box((0.03, 0.05, 0.04), (0, 0.04, 0)), friction=0.3)
ROD_YS = (-0.12, 0.0, 0.12)  # the y of each rod of the towers of Hanoi


@functools.cache
def fixture() -> ObjectModel:
    """Return the walls that the L-shaped block fits into."""
    outline = 0.025 * np.array([(-1, -1), (3, -1), (3, 1), (1, 1), (1, 3), (-1, 3)])
    walls = [
        box((*(np.abs(end - start) + _WALL), 0.04), (*(start + end) / 2, 0))
        for start, end in zip(outline, np.roll(outline, 1, axis=0), strict=True)
    ]
    # An invisible pad holds the block when the fixture is in the air.
    return ObjectModel(walls, [*walls, box((0.02, 0.02, 0.001), (0, 0, -0.02))], friction=0.3)


def container(size: Vector3) -> ObjectModel:
    """Return an open box."""
    x, y, z = size
    walls = [box((x, _WALL, z), (0, side * y / 2, 0)) for side in (-1, 1)]
    walls += [box((_WALL, y, z), (side * x / 2, 0, 0)) for side in (-1, 1)]
    return solid(box((x, y, _WALL), (0, 0, -z / 2)), *walls, friction=0.3)


def _repeat_around_z(geom: Geom) -> list[Geom]:
    """Return `_SEGMENTS` copies of a geom, spread evenly around the z axis."""
    turns = (pose_at(yaw=k * math.tau / _SEGMENTS) for k in range(_SEGMENTS))
    return [geom._replace(pose=pose.compose(geom.pose)) for pose in turns]


@functools.cache
def bowl() -> ObjectModel:
    """Return a bowl, which collides as a floor and a circle of sloping boxes."""
    foot, rim, height, wall = 0.04, 0.057, 0.035, 0.003
    profile = [(0, 0), (foot, 0), (0.051, 0.014), (rim, height)]
    inside = [(max(radius - wall, 0), max(z, wall)) for radius, z in reversed(profile)]
    slope = math.atan2(rim - foot, height)
    side = box((wall, 0.04, height))._replace(pose=Pose(np.array([0.048, 0, 0.02]), axis_rotation(slope, Y)))
    floor = [box((0.08, 0.034, wall), (0, 0, wall / 2), yaw=k * math.pi / 2) for k in range(2)]
    return ObjectModel([mesh_geom(revolve(profile + inside))], [*floor, *_repeat_around_z(side)])


@functools.cache
def ring(radius: float) -> ObjectModel:
    """Return a ring of the towers of Hanoi."""
    hole, half = 0.015, 0.005
    profile = [(hole, -half), (radius, -half), (radius, half), (hole, half), (hole, -half)]
    outer, width = radius * math.cos(math.pi / _SEGMENTS), 2 * radius * math.sin(math.pi / _SEGMENTS)
    segment = box((outer - hole, width, 2 * half), ((outer + hole) / 2, 0, 0))
    return ObjectModel([mesh_geom(revolve(profile))], _repeat_around_z(segment))


def _tiles(side: float, thickness: float) -> list[Geom]:
    """Return three tiles in a row along y, which run from light to dark."""
    return [box((side, side, thickness), (0, k * side, 0), brown(1 - k / 2)) for k in (0, -1, 1)]


PYRAMID_STAND = ObjectModel(_tiles(0.05, 0.005), [box((0.05, 0.15, 0.005))])
_RODS = [cylinder(0.005, 0.05, (0, y, 0.03)) for y in ROD_YS]
HANOI_STAND = ObjectModel([*_tiles(0.12, 0.01), *_RODS], [box((0.12, 0.36, 0.01)), *_RODS], friction=0.5)


@functools.cache
def pallet() -> ObjectModel:
    """Return a pallet, which collides as one box."""
    length, width, height, plank = 0.3, 0.25, 0.0375, 0.006
    top = (height - plank) / 2
    planks = [box((length, 0.038, plank), (0, y, top)) for y in np.linspace(-0.106, 0.106, 5)]
    beams = [box((0.03, width, height - plank), (x, 0, -plank / 2)) for x in (-0.135, 0, 0.135)]
    return ObjectModel(planks + beams, [box((length, width, height))])


def square(side: float, line: float, closed: bool = True) -> ObjectModel:
    """Return the outline of a square. Unless it is `closed`, it lacks the side towards +y."""
    middle = (side - line) / 2
    strips = [box((line, side, _PAINT), (x, 0, 0)) for x in (-middle, middle)]
    strips += [box((side, line, _PAINT), (0, y, 0)) for y in ([-middle, middle] if closed else [-middle])]
    return marking(*strips)


def corner(size: Vector3) -> ObjectModel:
    """Return an L-shaped marking around the +x, +y corner of a box of this size."""
    x, y = size[0] / 2 + 0.0025, size[1] / 2 + 0.0025
    along_x = box((0.055, 0.005, _PAINT), (x - 0.025, y, 0))
    return marking(along_x, box((0.005, 0.055, _PAINT), (x, y - 0.025, 0)))
