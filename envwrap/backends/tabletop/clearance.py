"""Whether the arm would run into something."""

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.kinematics import Kinematics
from envwrap.backends.tabletop.panda import HAND
from envwrap.backends.tabletop.world import World


class Clearance:
    """Of the scene as it is now. As in RLBench, what the robot already touches is no obstacle."""

    def __init__(self, world: World, kinematics: Kinematics) -> None:
        self._model, self._kinematics = world.model, kinematics
        for name in ("qpos", "mocap_pos", "mocap_quat"):
            getattr(kinematics.data, name)[:] = getattr(world.data, name)
        self._robot = world.model.body_rootid == world.model.body_rootid[world.ids[HAND]]
        self._allowed = self._touched(world.data.qpos[:7])

    def _touched(self, joints: Floats) -> set[int]:
        self._kinematics.tip(joints)
        mujoco.mj_collision(self._model, self._kinematics.data)
        bodies = self._model.geom_bodyid[self._kinematics.data.contact.geom]
        return set(np.extract(self._robot[bodies[:, ::-1]], bodies).tolist())

    def __call__(self, joints: Floats) -> bool:
        return self._touched(joints) <= self._allowed
