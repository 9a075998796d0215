"""Building MuJoCo bodies from primitives. Each body is one shape in masks and mesh points."""

import math
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.poses import euler_to_wxyz

Vector: TypeAlias = Sequence[float]
MjSpec: TypeAlias = Any
MjsBody: TypeAlias = Any

# Contact settings. The robot does not collide with itself, nor fixed bodies with one another.
ROBOT = {"contype": 1, "conaffinity": 0}
FIXED = {"contype": 0, "conaffinity": 3}
FREE = {"contype": 2, "conaffinity": 3}
NO_CONTACT: dict[str, Any] = {"contype": 0, "conaffinity": 0}
HIDDEN_GROUP = 3  # a geom group that is not rendered

_GEOM, _JOINT = mujoco.mjtGeom, mujoco.mjtJoint
_GREY = (0.6, 0.6, 0.6)
_RING_SIDES = 12


class BodyBuilder:
    """A body under construction.

    `fixture`, `marker`, `free_body` and `attached` add a child body and return its builder. The other methods
    add a joint or geoms and return this builder. Sizes are half-extents, and further keywords go to MuJoCo.
    """

    def __init__(self, body: MjsBody, contact: dict[str, int], color: Vector = _GREY) -> None:
        self.body, self._contact, self._color = body, contact, color

    def fixture(self, name: str, color: Vector = _GREY) -> "BodyBuilder":
        """Add a body that is placed at each reset, and that nothing can move."""
        return BodyBuilder(self.body.add_body(name=name, mocap=True), FIXED, color)

    def marker(self, name: str, color: Vector = _GREY) -> "BodyBuilder":
        """Add a fixture that nothing collides with."""
        return BodyBuilder(self.body.add_body(name=name, mocap=True), NO_CONTACT, color)

    def free_body(self, name: str, color: Vector = _GREY) -> "BodyBuilder":
        """Add a body with a free joint."""
        body = self.body.add_body(name=name)
        body.add_freejoint(name=name)
        return BodyBuilder(body, FREE, color)

    def attached(self, name: str, pos: Vector = (0, 0, 0), color: Vector = _GREY) -> "BodyBuilder":
        """Add a body that is rigidly attached to this one, unless it is given a joint."""
        return BodyBuilder(self.body.add_body(name=name, pos=pos), self._contact, color)

    def hinged(self, axis: Vector, **joint: Any) -> Self:
        self.body.add_joint(name=self.body.name, type=_JOINT.mjJNT_HINGE, axis=axis, **joint)
        return self

    def sliding(self, axis: Vector, **joint: Any) -> Self:
        self.body.add_joint(name=self.body.name, type=_JOINT.mjJNT_SLIDE, axis=axis, **joint)
        return self

    def _add(self, kind: int, size: Vector, pos: Vector, color: Vector | None = None, **geom: Any) -> Self:
        attributes = self._contact | {"rgba": (*(color or self._color), 1)} | geom
        self.body.add_geom(type=kind, size=[*size, 0, 0][:3], pos=pos, **attributes)
        return self

    def box(self, size: Vector, pos: Vector = (0, 0, 0), **geom: Any) -> Self:
        return self._add(_GEOM.mjGEOM_BOX, size, pos, **geom)

    def plane(self, size: Vector, pos: Vector = (0, 0, 0), **geom: Any) -> Self:
        return self._add(_GEOM.mjGEOM_PLANE, [*size, 1], pos, **geom)

    def ball(self, radius: float, pos: Vector = (0, 0, 0), **geom: Any) -> Self:
        return self._add(_GEOM.mjGEOM_SPHERE, [radius], pos, **geom)

    def cylinder(self, radius: float, height: float, pos: Vector = (0, 0, 0), **geom: Any) -> Self:
        return self._add(_GEOM.mjGEOM_CYLINDER, [radius, height], pos, **geom)

    def mesh(self, name: str, **geom: Any) -> Self:
        return self._add(_GEOM.mjGEOM_MESH, [0], (0, 0, 0), meshname=name, **geom)

    def ring(self, radius: float, height: float, thickness: float, z: float) -> Self:
        """Add the wall of a round vessel, of this outer radius."""
        side = radius * math.tan(math.pi / _RING_SIDES)
        for index in range(_RING_SIDES):
            angle = 2 * math.pi * index / _RING_SIDES
            pos = (radius - thickness) * math.cos(angle), (radius - thickness) * math.sin(angle), z
            self.box((thickness, side, height), pos, quat=euler_to_wxyz(angle))
        return self

    def tray(self, size: Vector, pos: Vector, thickness: float = 0.004) -> Self:
        """Add a floor and four walls, within a box of this size."""
        (length, width, height), (x, y, z) = size, pos
        inner_length, inner_width = length - 2 * thickness, width - 2 * thickness
        self.box((inner_length, inner_width, thickness), (x, y, z - height + thickness))
        for side in (-1, 1):
            self.box((thickness, width, height), (x + side * (length - thickness), y, z))
            self.box((inner_length, thickness, height), (x, y + side * (width - thickness), z))
        return self
