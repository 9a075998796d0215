"""What an object looks like, and what it collides with."""

import dataclasses
import enum
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.ravens.objects.surfaces import Surface, extruded, revolved
from envwrap.backends.ravens.poses import Pose, X, Y, Z, at, turn

Color: TypeAlias = tuple[float, float, float]
Triple: TypeAlias = Sequence[float] | Floats

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_POINT_SPACING = 0.02


class Kind(enum.Enum):
    BOX = enum.auto()
    CYLINDER = enum.auto()  # along z
    SPHERE = enum.auto()
    MESH = enum.auto()  # it collides as its convex hull


class Part(NamedTuple):
    kind: Kind
    half: Floats  # its half-extents
    pose: Pose
    color: Color | None = None  # None takes the body's
    surface: Surface | None = None

    def corners(self) -> Floats:
        """Points whose box is the part's, in the model's frame."""
        return self.pose.apply(self.surface.vertices if self.surface else _CORNERS * self.half)

    def triangles(self) -> Surface:
        """In the model's frame."""
        if self.surface:
            return self.surface.with_vertices(self.pose.apply(self.surface.vertices))
        unit = _unit_surface(self.kind)
        return unit.with_vertices(self.pose.apply(unit.vertices * self.half))


@functools.cache
def _unit_surface(kind: Kind) -> Surface:
    if kind is Kind.BOX:
        return extruded([(-1, -1), (1, -1), (1, 1), (-1, 1)], 2)
    if kind is Kind.CYLINDER:
        return revolved([(0, -1), (1, -1), (1, 1), (0, 1)], 48)
    between = [(math.sin(angle), -math.cos(angle)) for angle in np.linspace(0, math.pi, 13)[1:-1]]
    return revolved([(0, -1), *between, (0, 1)], 24)


def box(size: Triple, center: Triple = (0, 0, 0), color: Color | None = None, yaw: float = 0.0) -> Part:
    return Part(Kind.BOX, np.divide(size, 2), at(center[0], center[1], center[2], yaw), color)


def cylinder(radius: float, length: float, center: Triple = (0, 0, 0), axis: int = Z) -> Part:
    rotation = {X: turn(math.pi / 2, Y), Y: turn(math.pi / 2, X), Z: np.eye(3)}[axis]
    return Part(
        Kind.CYLINDER, np.array([radius, radius, length / 2]), Pose(np.array(center, float), rotation)
    )


def sphere(radius: float, center: Triple = (0, 0, 0)) -> Part:
    return Part(Kind.SPHERE, np.full(3, radius), at(*center))


def mesh(surface: Surface) -> Part:
    return Part(Kind.MESH, np.abs(surface.vertices).max(axis=0), at(), surface=surface)


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """Its origin is its centre of mass. `solids` are up to 16 primitives, or one mesh."""

    looks: Sequence[Part]
    solids: Sequence[Part]
    mass: float = 0.1
    friction: float = 1.0
    rolls: bool = False  # whether it needs rolling friction to come to rest

    @functools.cached_property
    def bounds(self) -> Floats:
        """The least and the greatest corner of its box."""
        corners = np.concatenate([part.corners() for part in self.looks])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    @property
    def size(self) -> Floats:
        return np.asarray(self.bounds[1] - self.bounds[0])

    def grid_points(self) -> Floats:
        """What a zone counts: a grid that starts at the box's least corner."""
        axes = [np.arange(low, high - 1e-9, _POINT_SPACING) for low, high in self.bounds.T]
        return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)


def solid(*parts: Part, mass: float = 0.1, friction: float = 1.0, rolls: bool = False) -> Model:
    """A model that collides just as it looks."""
    return Model(parts, parts, mass, friction, rolls)


def marking(*parts: Part) -> Model:
    """A model that is only drawn."""
    return Model(parts, ())
