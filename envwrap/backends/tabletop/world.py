"""A task's access to the simulation: where bodies are, what is held, and how to set a scene."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.panda import FINGERS
from envwrap.backends.tabletop.poses import euler_to_wxyz, mujoco_pose
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose
from envwrap.render.mujoco.imports import MjData, MjModel

_PINCHING = 0.7  # the least cosine between a contact's normal and the fingers' travel


def site_pose(data: MjData, site: int) -> Pose:
    """Return a site's pose in the world."""
    quaternion = np.empty(4)
    mujoco.mju_mat2Quat(quaternion, data.site_xmat[site])
    return mujoco_pose(data.site_xpos[site], quaternion)


class TabletopWorld:
    """MuJoCo's model and data, read and written by body name. A joint has the name of its body."""

    def __init__(self, model: MjModel, data: MjData) -> None:
        self.model, self.data = model, data
        self.ids: dict[str, int] = {model.body(index).name: index for index in range(1, model.nbody)}
        self.tip_site: int = model.site("tip").id
        self.objects = np.arange(self.ids[FINGERS[-1]] + 1, model.nbody)
        jointed = np.isin(model.jnt_bodyid, self.objects) & (model.jnt_type != mujoco.mjtJoint.mjJNT_FREE)
        self._object_joints = model.jnt_qposadr[jointed]
        self.variation = 0
        self.restarts = 0  # counts resets and restores, which tell an expert to start again

    def tip(self) -> Pose:
        """Return the pose of the gripper's tip."""
        return site_pose(self.data, self.tip_site)

    def pose(self, name: str) -> Pose:
        return mujoco_pose(self.data.xpos[self.ids[name]], self.data.xquat[self.ids[name]].copy())

    def position(self, name: str) -> Floats:
        return np.array(self.data.xpos[self.ids[name]])

    def joint(self, name: str) -> float:
        """Return the position of a hinge or a slide."""
        return float(self.data.qpos[self._qpos_address(name)])

    def speed(self, name: str) -> float:
        """Return a free body's linear speed."""
        start = self.model.body_dofadr[self.ids[name]]
        return math.hypot(*self.data.qvel[start : start + 3])

    def _qpos_address(self, name: str) -> int:
        return int(self.model.jnt_qposadr[self.model.body_jntadr[self.ids[name]]])

    def _contact_normals(self, name: str, other: str) -> Floats:
        """Return the normals of two bodies' contacts, from the first to the second."""
        contacts, pair = self.data.contact, (self.ids[name], self.ids[other])
        bodies, normals = self.model.geom_bodyid[contacts.geom], contacts.frame[:, :3]
        return np.concatenate([normals[(bodies == pair).all(1)], -normals[(bodies == pair[::-1]).all(1)]])

    def touches(self, name: str) -> bool:
        """Return whether a finger touches a body."""
        return any(len(self._contact_normals(finger, name)) for finger in FINGERS)

    def holds(self, name: str) -> bool:
        """Return whether a body is pinched between the inner sides of both fingers."""
        return all(
            (self._contact_normals(name, finger) @ self.pose(finger).rotation[:, 1] > _PINCHING).any()
            for finger in FINGERS
        )

    def task_state(self) -> Floats:
        """Return `task_low_dim_state`: each object's pose, each joint's position, and the variation."""
        poses = np.hstack([self.data.xpos[self.objects], self.data.xquat[self.objects][:, [1, 2, 3, 0]]])
        return np.concatenate([poses.ravel(), self.data.qpos[self._object_joints], [self.variation]])

    def place(self, name: str, position: ArrayLike, yaw: float = 0.0) -> Pose:
        """Put a fixture or a free body upright at a position, and return its pose."""
        pose, fixture = mujoco_pose(position, euler_to_wxyz(yaw)), self.model.body_mocapid[self.ids[name]]
        if fixture >= 0:
            self.data.mocap_pos[fixture], self.data.mocap_quat[fixture] = pose.position, pose.wxyz
        else:
            self.data.qpos[self._qpos_address(name) :][:7] = np.concatenate([pose.position, pose.wxyz])
        return pose

    def set_joint(self, name: str, position: float) -> None:
        self.data.qpos[self._qpos_address(name)] = position

    def set_color(self, name: str, color: Sequence[float]) -> None:
        self.model.geom_rgba[self.model.geom_bodyid == self.ids[name], :3] = color
