"""A task's view of the simulation: where things are, what is held, and how to set a scene."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from envwrap.backends.arrays import Floats
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.panda import FINGERS
from envwrap.backends.tabletop.poses import Pose, turned

_PINCHING = 0.7  # the least cosine between a contact's normal and the fingers' travel


def site_pose(data: Any, site: int) -> Pose:
    quaternion = np.empty(4)
    mujoco.mju_mat2Quat(quaternion, data.site_xmat[site])
    return Pose(data.site_xpos[site].copy(), quaternion)


class World:
    """A joint has the name of the body that it moves."""

    def __init__(self, model: Any, data: Any) -> None:
        self.model, self.data = model, data
        self.ids: dict[str, int] = {model.body(index).name: index for index in range(1, model.nbody)}
        self.tip_site: int = model.site("tip").id
        self.objects = np.arange(self.ids[FINGERS[-1]] + 1, model.nbody)
        jointed = np.isin(model.jnt_bodyid, self.objects) & (model.jnt_type != mujoco.mjtJoint.mjJNT_FREE)
        self._object_joints = model.jnt_qposadr[jointed]
        self.variation = 0

    def tip(self) -> Pose:
        return site_pose(self.data, self.tip_site)

    def pose(self, name: str) -> Pose:
        return Pose(self.position(name), self.data.xquat[self.ids[name]].copy())

    def position(self, name: str) -> Floats:
        return np.array(self.data.xpos[self.ids[name]])

    def joint(self, name: str) -> float:
        return float(self.data.qpos[self._address(name)])

    def speed(self, name: str) -> float:
        """Of a loose body."""
        start = self.model.body_dofadr[self.ids[name]]
        return math.hypot(*self.data.qvel[start : start + 3])

    def _address(self, name: str) -> int:
        return int(self.model.jnt_qposadr[self.model.body_jntadr[self.ids[name]]])

    def _contacts(self, name: str, other: str) -> Floats:
        """The normals of their contacts, from the first body to the second."""
        contacts, pair = self.data.contact, (self.ids[name], self.ids[other])
        bodies, normals = self.model.geom_bodyid[contacts.geom], contacts.frame[:, :3]
        return np.concatenate([normals[(bodies == pair).all(1)], -normals[(bodies == pair[::-1]).all(1)]])

    def touches(self, name: str) -> bool:
        return any(len(self._contacts(finger, name)) for finger in FINGERS)

    def holds(self, name: str) -> bool:
        """Whether it is pinched between the inner sides of both fingers."""
        return all(
            (self._contacts(name, finger) @ self.pose(finger).rotation()[:, 1] > _PINCHING).any()
            for finger in FINGERS
        )

    def task_state(self) -> Floats:
        """Each object's pose, each joint's position, and the variation, which says what the goal is."""
        poses = np.hstack([self.data.xpos[self.objects], self.data.xquat[self.objects][:, [1, 2, 3, 0]]])
        return np.concatenate([poses.ravel(), self.data.qpos[self._object_joints], [self.variation]])

    def place(self, name: str, position: ArrayLike, yaw: float = 0.0) -> Pose:
        pose, fixture = Pose(np.array(position, float), turned(yaw)), self.model.body_mocapid[self.ids[name]]
        if fixture >= 0:
            self.data.mocap_pos[fixture], self.data.mocap_quat[fixture] = pose
        else:
            self.data.qpos[self._address(name) :][:7] = np.concatenate(pose)
        return pose

    def set_joint(self, name: str, position: float) -> None:
        self.data.qpos[self._address(name)] = position

    def paint(self, name: str, color: Sequence[float]) -> None:
        self.model.geom_rgba[self.model.geom_bodyid == self.ids[name], :3] = color
