"""Models into PyBullet bodies."""

import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from envwrap.backends.arrays import Floats
from envwrap.backends.ravens import kinematics
from envwrap.backends.ravens.client import Client, as_lists, pybullet
from envwrap.backends.ravens.layout import Body
from envwrap.backends.ravens.objects.models import Color, Kind, Model, Part
from envwrap.backends.ravens.objects.robot import Link, Tool
from envwrap.backends.ravens.objects.surfaces import face_normals, joined
from envwrap.backends.ravens.poses import Pose, Z, at

_NONE = -1
_INERTIA_SCALE = 3  # upstream's, which steadies small things
_DAMPING = 0.04  # PyBullet's default for the bodies that upstream uses
_ROLLING_FRICTION = 1e-3
_PRIMITIVES = {
    Kind.BOX: pybullet.GEOM_BOX,
    Kind.CYLINDER: pybullet.GEOM_CYLINDER,
    Kind.SPHERE: pybullet.GEOM_SPHERE,
}


def _hull_points(part: Part) -> Floats:
    """A scan has far too many vertices to collide quickly. Those outermost in 256 directions will do."""
    points = np.unique(part.corners(), axis=0)
    if len(points) > 256:
        height, angle = np.linspace(-1, 1, 256), np.arange(256) * np.pi * (3 - np.sqrt(5))
        level = np.sqrt(1 - height**2)
        directions = np.array([level * np.cos(angle), level * np.sin(angle), height])
        points = points[np.unique((points / np.ptp(points, axis=0) @ directions).argmax(axis=0))]
    return np.asarray(points)


class Builder:
    """Looks are left out unless PyBullet is to draw. They have no bearing on the physics."""

    def __init__(self, client: Client, with_looks: bool) -> None:
        self._client, self._with_looks = client, with_looks
        self._solids: dict[Model, int] = {}

    def _solid(self, model: Model) -> int:
        if model not in self._solids:
            self._solids[model] = self._new_solid(model.solids) if model.solids else _NONE
        return self._solids[model]

    def _new_solid(self, parts: Sequence[Part]) -> Any:
        first = parts[0]
        if first.kind is Kind.MESH:
            with as_lists(vertices=_hull_points(first)) as hull:
                return self._client.createCollisionShape(pybullet.GEOM_MESH, **hull)
        if len(parts) == 1 and first.kind is Kind.BOX and not first.pose.position.any():
            return self._client.createCollisionShape(pybullet.GEOM_BOX, halfExtents=first.half.tolist())
        return self._client.createCollisionShapeArray(
            [_PRIMITIVES[part.kind] for part in parts],
            radii=[part.half[0] for part in parts],
            halfExtents=[part.half.tolist() for part in parts],
            lengths=[2 * part.half[Z] for part in parts],
            collisionFramePositions=[part.pose.position.tolist() for part in parts],
            collisionFrameOrientations=[part.pose.quaternion.tolist() for part in parts],
        )

    def _look(self, parts: Sequence[Part], color: Color) -> Any:
        if not self._with_looks:
            return _NONE
        surface = joined(part.triangles() for part in parts)
        normals = face_normals(surface.vertices, surface.faces)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
        corners = surface.vertices[surface.faces].reshape(-1, 3)
        uvs = (
            np.zeros((len(corners), 2))
            if surface.uvs is None
            else surface.uvs.reshape(-1, 2) * (1, -1) + (0, 1)
        )
        indices = np.arange(len(corners))
        with as_lists(vertices=corners, indices=indices, normals=normals.repeat(3, axis=0), uvs=uvs) as mesh:
            return self._client.createVisualShape(pybullet.GEOM_MESH, rgbaColor=(*color, 1), **mesh)

    def _create(
        self, base: Link, pose: Pose, mass: float, links: Sequence[tuple[Link, Pose, int | None]]
    ) -> int:
        """Each link hangs from the one before, at a pose and about an axis, or rigidly if that is None."""
        return int(
            self._client.createMultiBody(
                mass,
                self._solid(base.model),
                self._look(base.model.looks, base.color),
                pose.position.tolist(),
                pose.quaternion.tolist(),
                linkMasses=[link.model.mass for link, _, _ in links],
                linkCollisionShapeIndices=[self._solid(link.model) for link, _, _ in links],
                linkVisualShapeIndices=[self._look(link.model.looks, link.color) for link, _, _ in links],
                linkPositions=[origin.position.tolist() for _, origin, _ in links],
                linkOrientations=[origin.quaternion.tolist() for _, origin, _ in links],
                linkInertialFramePositions=[(0, 0, link.center) for link, _, _ in links],
                linkInertialFrameOrientations=[(0, 0, 0, 1)] * len(links),
                linkParentIndices=list(range(len(links))),
                linkJointTypes=[
                    pybullet.JOINT_FIXED if axis is None else pybullet.JOINT_REVOLUTE for _, _, axis in links
                ],
                linkJointAxis=[np.eye(3)[axis or 0].tolist() for _, _, axis in links],
                useMaximalCoordinates=not links,  # a plain rigid body steps twice as fast
            )
        )

    def body(self, body: Body) -> int:
        model, client = body.model, self._client
        # PyBullet's window gives a link one colour, so further colours are links. Only fixed bodies have any.
        by_color: dict[Color, list[Part]] = {}
        for part in model.looks:
            by_color.setdefault(part.color or body.color, []).append(part)
        base, *others = (Link(Model(parts, (), 0), color) for color, parts in by_color.items())
        base = base._replace(model=Model(base.model.looks, model.solids) if others else model)
        number = self._create(
            base, body.pose, 0 if body.fixed else model.mass, [(o, at(), None) for o in others]
        )
        client.changeDynamics(number, -1, lateralFriction=model.friction)
        if not body.fixed:
            self._steady(number, -1)
            rolling = _ROLLING_FRICTION * model.rolls
            client.changeDynamics(
                number, -1, linearDamping=_DAMPING, angularDamping=_DAMPING, rollingFriction=rolling
            )
        surface = model.looks[0].surface
        if self._with_looks and surface and surface.texture is not None:
            with tempfile.NamedTemporaryFile(suffix=".png") as file:
                Image.fromarray(surface.texture).save(file.name)
                client.changeVisualShape(number, -1, textureUniqueId=client.loadTexture(file.name))
        return number

    def _steady(self, number: int, link: int) -> None:
        mass, _, moments, *_ = self._client.getDynamicsInfo(number, link)
        # Without the mass, PyBullet would set a rigid body's to zero.
        self._client.changeDynamics(
            number, link, mass, localInertiaDiagonal=np.multiply(moments, _INERTIA_SCALE).tolist()
        )

    def arm(self, links: Sequence[Link]) -> int:
        jointed = [(link, *joint) for link, joint in zip(links[1:], kinematics.JOINTS, strict=True)]
        number = self._create(links[0], kinematics.BASE, 0, jointed)
        for joint, (link, angle) in enumerate(zip(links[1:], kinematics.HOME, strict=True)):
            self._client.changeDynamics(number, joint, localInertiaDiagonal=link.inertia)
            self._client.resetJointState(number, joint, angle)
        return number

    def tool(self, tool: Tool, arm: int) -> int:
        mount = kinematics.FLANGE.then(tool.pose)
        pose = kinematics.link_poses(kinematics.HOME)[-1].then(mount)
        sensor = [(tool.sensor, at(), None)] if tool.sensor else []
        number = self._create(Link(tool.model, tool.color), pose, tool.model.mass, sensor)
        for link in range(-1, len(sensor)):
            self._client.changeDynamics(number, link, lateralFriction=1)
            self._steady(number, link)
        self._client.setCollisionFilterPair(arm, number, 5, -1, False)
        self._client.changeConstraint(self.weld(arm, 5, number, mount), maxForce=tool.strength)
        return number

    def weld(self, parent: int, link: int, child: int, pose: Pose) -> int:
        """`pose` is the child's, from the link's centre of mass."""
        position, rotation, zero = pose.position.tolist(), pose.quaternion.tolist(), (0, 0, 0)
        fixed = pybullet.JOINT_FIXED
        return int(
            self._client.createConstraint(parent, link, child, -1, fixed, zero, position, zero, rotation)
        )

    def ball_joint(self, parent: int, child: int, length: float) -> None:
        zero = (0, 0, 0)
        ball = pybullet.JOINT_POINT2POINT
        joint = self._client.createConstraint(parent, -1, child, -1, ball, zero, (0, 0, length), zero)
        self._client.changeConstraint(joint, maxForce=100)
