"""Collision checks for the path planner."""

import numpy as np

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.kinematics import PandaKinematics
from envwrap.backends.tabletop.panda import HAND
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.poses import Floats


class CollisionChecker:
    """Checks joint angles against the scene as it is when the checker is made.

    As in RLBench, what the robot already touches is no obstacle.
    """

    def __init__(self, world: TabletopWorld, kinematics: PandaKinematics) -> None:
        self._model, self._kinematics = world.model, kinematics
        for name in ("qpos", "mocap_pos", "mocap_quat"):
            getattr(kinematics.data, name)[:] = getattr(world.data, name)
        self._robot = world.model.body_rootid == world.model.body_rootid[world.ids[HAND]]
        self._allowed = self._touched_bodies(world.data.qpos[:7])

    def _touched_bodies(self, joints: Floats) -> set[int]:
        """Return the ids of the bodies that the robot would touch at these joint angles."""
        self._kinematics.tip(joints)
        mujoco.mj_collision(self._model, self._kinematics.data)
        bodies = self._model.geom_bodyid[self._kinematics.data.contact.geom]
        return set(np.extract(self._robot[bodies[:, ::-1]], bodies).tolist())

    def is_free(self, joints: Floats) -> bool:
        return self._touched_bodies(joints) <= self._allowed
