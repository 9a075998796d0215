"""Building bodies from primitives. Each body is one shape in masks and mesh points."""

import math
from collections.abc import Sequence
from typing import Any

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.poses import turned

Vector = Sequence[float]

# What collides: the robot not with itself, and a fixture's parts not with one another or the table.
ROBOT = {"contype": 1, "conaffinity": 0}
FIXED = {"contype": 0, "conaffinity": 3}
LOOSE = {"contype": 2, "conaffinity": 3}
GHOST: dict[str, Any] = {"contype": 0, "conaffinity": 0}
HIDDEN = 3  # a group that is not drawn

_GEOM, _JOINT = mujoco.mjtGeom, mujoco.mjtJoint
_GREY = (0.6, 0.6, 0.6)
_RING_SIDES = 12


class Part:
    """A body under construction. Sizes are half-extents, and further keywords are those of MuJoCo's geoms."""

    def __init__(self, body: Any, contact: dict[str, int], color: Vector = _GREY) -> None:
        self.body, self._contact, self._color = body, contact, color

    def fixture(self, name: str, color: Vector = _GREY) -> "Part":
        """Set in place at each reset, and immovable."""
        return Part(self.body.add_body(name=name, mocap=True), FIXED, color)

    def marker(self, name: str, color: Vector = _GREY) -> "Part":
        """A fixture that nothing can touch."""
        return Part(self.body.add_body(name=name, mocap=True), GHOST, color)

    def loose(self, name: str, color: Vector = _GREY) -> "Part":
        body = self.body.add_body(name=name)
        body.add_freejoint(name=name)
        return Part(body, LOOSE, color)

    def attached(self, name: str, at: Vector = (0, 0, 0), color: Vector = _GREY) -> "Part":
        return Part(self.body.add_body(name=name, pos=at), self._contact, color)

    def hinged(self, axis: Vector, **joint: Any) -> "Part":
        self.body.add_joint(name=self.body.name, type=_JOINT.mjJNT_HINGE, axis=axis, **joint)
        return self

    def sliding(self, axis: Vector, **joint: Any) -> "Part":
        self.body.add_joint(name=self.body.name, type=_JOINT.mjJNT_SLIDE, axis=axis, **joint)
        return self

    def _add(self, kind: Any, size: Vector, at: Vector, color: Vector | None = None, **geom: Any) -> "Part":
        settings = self._contact | {"rgba": (*(color or self._color), 1)} | geom
        self.body.add_geom(type=kind, size=[*size, 0, 0][:3], pos=at, **settings)
        return self

    def box(self, size: Vector, at: Vector = (0, 0, 0), **geom: Any) -> "Part":
        return self._add(_GEOM.mjGEOM_BOX, size, at, **geom)

    def plane(self, size: Vector, at: Vector = (0, 0, 0), **geom: Any) -> "Part":
        return self._add(_GEOM.mjGEOM_PLANE, [*size, 1], at, **geom)

    def ball(self, radius: float, at: Vector = (0, 0, 0), **geom: Any) -> "Part":
        return self._add(_GEOM.mjGEOM_SPHERE, [radius], at, **geom)

    def cylinder(self, radius: float, height: float, at: Vector = (0, 0, 0), **geom: Any) -> "Part":
        return self._add(_GEOM.mjGEOM_CYLINDER, [radius, height], at, **geom)

    def mesh(self, name: str, **geom: Any) -> "Part":
        return self._add(_GEOM.mjGEOM_MESH, [0], (0, 0, 0), meshname=name, **geom)

    def ring(self, radius: float, height: float, thickness: float, z: float) -> "Part":
        """The wall of a round vessel, of this outer radius."""
        side = radius * math.tan(math.pi / _RING_SIDES)
        for index in range(_RING_SIDES):
            angle = 2 * math.pi * index / _RING_SIDES
            at = (radius - thickness) * math.cos(angle), (radius - thickness) * math.sin(angle), z
            self.box((thickness, side, height), at, quat=turned(angle))
        return self

    def tray(self, size: Vector, at: Vector, thickness: float = 0.004) -> "Part":
        """A floor and four walls, within a box of this size."""
        (length, width, height), (x, y, z) = size, at
        inner_length, inner_width = length - 2 * thickness, width - 2 * thickness
        self.box((inner_length, inner_width, thickness), (x, y, z - height + thickness))
        for side in (-1, 1):
            self.box((thickness, width, height), (x + side * (length - thickness), y, z))
            self.box((inner_length, thickness, height), (x, y + side * (width - thickness), z))
        return self
