"""Creating PyBullet's bodies and constraints from object models."""

import tempfile
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from PIL import Image

from envwrap.backends.ravens import kinematics
from envwrap.backends.ravens.client import BulletClient, as_lists, pybullet
from envwrap.backends.ravens.objects.meshes import face_normals, join_meshes
from envwrap.backends.ravens.objects.models import Body, Color, Geom, ObjectModel
from envwrap.backends.ravens.objects.robot import Link, Tool
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose, Z, pose_at

_NO_SHAPE = -1
_INERTIA_SCALE = 3  # as upstream has it, to keep small objects stable
_DAMPING = {"linearDamping": 0.04, "angularDamping": 0.04}  # PyBullet's default for upstream's bodies
_ROLLING_FRICTION = 1e-3
_FIXED, _REVOLUTE, _BALL = pybullet.JOINT_FIXED, pybullet.JOINT_REVOLUTE, pybullet.JOINT_POINT2POINT
_ZERO = (0, 0, 0)
_PRIMITIVES = {"box": pybullet.GEOM_BOX, "cylinder": pybullet.GEOM_CYLINDER, "sphere": pybullet.GEOM_SPHERE}

_JointedLink: TypeAlias = tuple[Link, Pose, int | None]
"""A link, its pose in the link before it, and its joint's axis, or None if it is fixed."""


def _hull_points(geom: Geom) -> Floats:
    """Return the points of a mesh's convex hull for collisions.

    A scan has too many vertices to collide quickly, so only the outermost in 256 directions are kept.
    """
    points = np.unique(geom.corners(), axis=0)
    if len(points) > 256:
        height, angle = np.linspace(-1, 1, 256), np.arange(256) * np.pi * (3 - np.sqrt(5))
        level = np.sqrt(1 - height**2)
        directions = np.array([level * np.cos(angle), level * np.sin(angle), height])
        points = points[np.unique((points / np.ptp(points, axis=0) @ directions).argmax(axis=0))]
    return np.asarray(points)


class BulletBuilder:
    """Adds bodies to a PyBullet world. Visual shapes do not affect the physics, and are optional."""

    def __init__(self, client: BulletClient, with_visuals: bool) -> None:
        self._client, self._with_visuals = client, with_visuals
        self._collision_shapes: dict[ObjectModel, int] = {}

    def _collision_shape(self, model: ObjectModel) -> int:
        """Return the id of a model's collision shape, which its bodies share."""
        if model.collisions and model not in self._collision_shapes:
            self._collision_shapes[model] = self._new_collision_shape(model.collisions)
        return self._collision_shapes.get(model, _NO_SHAPE)

    def _new_collision_shape(self, geoms: Sequence[Geom]) -> int:
        """Create a collision shape from one mesh or from primitives, and return its id."""
        first = geoms[0]
        if first.kind == "mesh":
            with as_lists(vertices=_hull_points(first)) as hull:
                return int(self._client.createCollisionShape(pybullet.GEOM_MESH, **hull))
        if len(geoms) == 1 and first.kind == "box" and not first.pose.position.any():
            return int(self._client.createCollisionShape(pybullet.GEOM_BOX, halfExtents=first.half.tolist()))
        shape: int = self._client.createCollisionShapeArray(
            [_PRIMITIVES[geom.kind] for geom in geoms],
            radii=[geom.half[0] for geom in geoms],
            halfExtents=[geom.half.tolist() for geom in geoms],
            lengths=[2 * geom.half[Z] for geom in geoms],
            collisionFramePositions=[geom.pose.position.tolist() for geom in geoms],
            collisionFrameOrientations=[geom.pose.xyzw.tolist() for geom in geoms],
        )
        return shape

    def _visual_shape(self, link: Link) -> int:
        """Create one mesh from a link's visual geoms, and return its id."""
        if not self._with_visuals:
            return _NO_SHAPE
        mesh = join_meshes(geom.triangles() for geom in link.model.visuals)
        normals = face_normals(mesh.vertices, mesh.faces)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
        corners = mesh.vertices[mesh.faces].reshape(-1, 3)
        uvs = np.zeros((len(corners), 2))
        if mesh.uvs is not None:
            uvs = mesh.uvs.reshape(-1, 2) * (1, -1) + (0, 1)  # PyBullet's v runs up
        indices = np.arange(len(corners))
        with as_lists(vertices=corners, indices=indices, normals=normals.repeat(3, axis=0), uvs=uvs) as lists:
            shape = self._client.createVisualShape(pybullet.GEOM_MESH, rgbaColor=(*link.color, 1), **lists)
        return int(shape)

    def _create_multibody(self, base: Link, pose: Pose, mass: float, links: Sequence[_JointedLink]) -> int:
        """Create a body whose links form a chain from its base, and return its id."""
        body_id: int = self._client.createMultiBody(
            mass,
            self._collision_shape(base.model),
            self._visual_shape(base),
            pose.position.tolist(),
            pose.xyzw.tolist(),
            linkMasses=[link.model.mass for link, _, _ in links],
            linkCollisionShapeIndices=[self._collision_shape(link.model) for link, _, _ in links],
            linkVisualShapeIndices=[self._visual_shape(link) for link, _, _ in links],
            linkPositions=[origin.position.tolist() for _, origin, _ in links],
            linkOrientations=[origin.xyzw.tolist() for _, origin, _ in links],
            linkInertialFramePositions=[(0, 0, link.center) for link, _, _ in links],
            linkInertialFrameOrientations=[(0, 0, 0, 1)] * len(links),
            linkParentIndices=list(range(len(links))),
            linkJointTypes=[_FIXED if axis is None else _REVOLUTE for _, _, axis in links],
            linkJointAxis=[np.eye(3)[axis or 0].tolist() for _, _, axis in links],
            useMaximalCoordinates=not links,  # a plain rigid body steps twice as fast
        )
        return body_id

    def add_body(self, body: Body) -> int:
        """Add an object with its friction, damping and texture, and return its id."""
        model, client = body.model, self._client
        # PyBullet's window gives a link one colour, so each further colour is a link. Such bodies are fixed.
        by_color: dict[Color, list[Geom]] = {}
        for geom in model.visuals:
            by_color.setdefault(geom.color or body.color, []).append(geom)
        base, *others = (Link(ObjectModel(geoms, (), 0), color) for color, geoms in by_color.items())
        base = base._replace(model=ObjectModel(base.model.visuals, model.collisions) if others else model)
        links = [(link, pose_at(), None) for link in others]
        body_id = self._create_multibody(base, body.pose, 0 if body.fixed else model.mass, links)
        client.changeDynamics(body_id, -1, lateralFriction=model.friction)
        if not body.fixed:
            self._scale_inertia(body_id, -1)
            rolling = _ROLLING_FRICTION if model.rolls else 0.0
            client.changeDynamics(body_id, -1, rollingFriction=rolling, **_DAMPING)
        mesh = model.visuals[0].mesh
        if self._with_visuals and mesh and mesh.texture is not None:
            with tempfile.NamedTemporaryFile(suffix=".png") as file:
                Image.fromarray(mesh.texture).save(file.name)
                client.changeVisualShape(body_id, -1, textureUniqueId=client.loadTexture(file.name))
        return body_id

    def _scale_inertia(self, body_id: int, link: int) -> None:
        """Multiply a link's inertia by `_INERTIA_SCALE`. The base is link -1."""
        mass, _, moments, *_ = self._client.getDynamicsInfo(body_id, link)
        scaled = [moment * _INERTIA_SCALE for moment in moments]
        # If the mass is not given again, PyBullet sets a rigid body's mass to zero.
        self._client.changeDynamics(body_id, link, mass, localInertiaDiagonal=scaled)

    def add_arm(self, links: Sequence[Link]) -> int:
        """Add the UR5 in its home pose, and return its id."""
        jointed = [(link, *joint) for link, joint in zip(links[1:], kinematics.JOINTS, strict=True)]
        body_id = self._create_multibody(links[0], kinematics.BASE, 0, jointed)
        for joint, (link, angle) in enumerate(zip(links[1:], kinematics.HOME, strict=True)):
            self._client.changeDynamics(body_id, joint, localInertiaDiagonal=link.inertia)
            self._client.resetJointState(body_id, joint, angle)
        return body_id

    def add_tool(self, tool: Tool, arm: int) -> int:
        """Add a tool, weld it to the arm's last link, and return its id."""
        mount = kinematics.FLANGE.compose(tool.pose)
        pose = kinematics.link_poses(kinematics.HOME)[-1].compose(mount)
        sensor = [(tool.sensor, pose_at(), None)] if tool.sensor else []
        body_id = self._create_multibody(Link(tool.model, tool.color), pose, tool.model.mass, sensor)
        for link in range(-1, len(sensor)):
            self._client.changeDynamics(body_id, link, lateralFriction=1)
            self._scale_inertia(body_id, link)
        self._client.setCollisionFilterPair(arm, body_id, 5, -1, False)
        self._client.changeConstraint(self.weld(arm, 5, body_id, mount), maxForce=tool.strength)
        return body_id

    def weld(self, parent: int, link: int, child: int, pose: Pose) -> int:
        """Fix a body to a link, at `pose` from the link's centre of mass, and return the joint's id."""
        position, xyzw = pose.position.tolist(), pose.xyzw.tolist()
        joint = self._client.createConstraint(parent, link, child, -1, _FIXED, _ZERO, position, _ZERO, xyzw)
        return int(joint)

    def add_ball_joint(self, parent: int, child: int, length: float) -> None:
        """Join a body's centre to the point that is `length` above its parent's centre."""
        joint = self._client.createConstraint(parent, -1, child, -1, _BALL, _ZERO, (0, 0, length), _ZERO)
        self._client.changeConstraint(joint, maxForce=100)
