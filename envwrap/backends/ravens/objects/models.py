"""Object models: the geoms that are rendered, and the geoms that collide."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from envwrap.backends.ravens.objects.meshes import TriangleMesh, extrude, revolve
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose, X, Y, Z, axis_rotation, pose_at

Color: TypeAlias = tuple[float, float, float]
Vector3: TypeAlias = Sequence[float] | Floats
GeomType: TypeAlias = Literal["box", "cylinder", "sphere", "mesh"]
"""A cylinder's axis is z. A mesh collides as its convex hull."""

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_POINT_SPACING = 0.02


class Geom(NamedTuple):
    """A primitive or a mesh, at a pose in its model's frame."""

    kind: GeomType
    half: Floats  # its half-extents
    pose: Pose
    color: Color | None = None  # None takes the body's colour
    mesh: TriangleMesh | None = None

    def corners(self) -> Floats:
        """Return points that enclose it, in the model's frame: a mesh's vertices, or its box's corners."""
        return self.pose.apply(self.mesh.vertices if self.mesh else _CORNERS * self.half)

    def triangles(self) -> TriangleMesh:
        """Return it as a mesh in the model's frame."""
        if self.mesh:
            return self.mesh.with_vertices(self.pose.apply(self.mesh.vertices))
        unit = _unit_mesh(self.kind)
        return unit.with_vertices(self.pose.apply(unit.vertices * self.half))


@functools.cache
def _unit_mesh(kind: GeomType) -> TriangleMesh:
    """Return the mesh of a primitive whose half-extents are 1."""
    if kind == "box":
        return extrude([(-1, -1), (1, -1), (1, 1), (-1, 1)], 2)
    if kind == "cylinder":
        return revolve([(0, -1), (1, -1), (1, 1), (0, 1)], 48)
    between = [(math.sin(angle), -math.cos(angle)) for angle in np.linspace(0, math.pi, 13)[1:-1]]
    return revolve([(0, -1), *between, (0, 1)], 24)


def box(size: Vector3, center: Vector3 = (0, 0, 0), color: Color | None = None, yaw: float = 0.0) -> Geom:
    """Return a box. `size` gives its whole sides."""
    return Geom("box", np.divide(size, 2), pose_at(center[0], center[1], center[2], yaw), color)


def cylinder(radius: float, length: float, center: Vector3 = (0, 0, 0), axis: int = Z) -> Geom:
    rotation = {X: axis_rotation(math.pi / 2, Y), Y: axis_rotation(math.pi / 2, X), Z: np.eye(3)}[axis]
    half = np.array([radius, radius, length / 2])
    return Geom("cylinder", half, Pose(np.array(center, float), rotation))


def sphere(radius: float, center: Vector3 = (0, 0, 0)) -> Geom:
    return Geom("sphere", np.full(3, radius), pose_at(*center))


def mesh_geom(mesh: TriangleMesh) -> Geom:
    return Geom("mesh", np.abs(mesh.vertices).max(axis=0), pose_at(), mesh=mesh)


@dataclasses.dataclass(frozen=True, eq=False)
class ObjectModel:
    """An object's shape and physical properties. Its origin is its centre of mass.

    `collisions` holds up to 16 primitives, or one mesh.
    """

    visuals: Sequence[Geom]
    collisions: Sequence[Geom]
    mass: float = 0.1
    friction: float = 1.0
    rolls: bool = False  # whether it needs rolling friction to come to rest

    @functools.cached_property
    def bounds(self) -> Floats:
        """The least and the greatest corner of its bounding box."""
        corners = np.concatenate([geom.corners() for geom in self.visuals])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    @property
    def size(self) -> Floats:
        return np.asarray(self.bounds[1] - self.bounds[0])

    def grid_points(self) -> Floats:
        """Return the points that a zone counts: a grid through the bounding box, from its least corner."""
        axes = [np.arange(low, high - 1e-9, _POINT_SPACING) for low, high in self.bounds.T]
        return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)


class Body(NamedTuple):
    """An object in a scene. A fixed one never moves."""

    model: ObjectModel
    color: Color
    pose: Pose
    fixed: bool = False


def solid(*geoms: Geom, mass: float = 0.1, friction: float = 1.0, rolls: bool = False) -> ObjectModel:
    """Return a model whose geoms are both rendered and collided with."""
    return ObjectModel(geoms, geoms, mass, friction, rolls)


def marking(*geoms: Geom) -> ObjectModel:
    """Return a model that is rendered, but collides with nothing."""
    return ObjectModel(geoms, ())
