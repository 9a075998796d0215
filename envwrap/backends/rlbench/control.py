"""An RLBench action mode that works alike on upstream and on PerAct's fork."""

import inspect
from typing import Any

from envwrap.backends.arrays import Floats
from envwrap.backends.rlbench import actions
from envwrap.backends.rlbench.installation import upstream
from envwrap.backends.rlbench.settings import Settings

_ARM_MODES = {
    actions.VELOCITY: "JointVelocity",
    actions.POSITION: "JointPosition",
    actions.IK: "EndEffectorPoseViaIK",
    actions.PLANNING: "EndEffectorPoseViaPlanning",
}


class ArmThenGripper:
    """The fork's own `MoveArmThenGripper` passes an argument that only its planning mode takes."""

    def __init__(self, settings: Settings) -> None:
        mode = getattr(upstream("rlbench.action_modes.arm_action_modes"), _ARM_MODES[settings.action_mode])
        self.arm_action_mode = mode()
        self.gripper_action_mode = upstream("rlbench.action_modes.gripper_action_modes").Discrete()
        self._checking = settings.collision_checking
        self._careful_mode = mode(collision_checking=True) if self._checking else None
        self._told_each_time = "ignore_collisions" in inspect.signature(mode.action).parameters

    def action_shape(self, scene: Any) -> int:
        return 8 + (self._checking == actions.BY_ACTION)

    def action(self, scene: Any, action: Floats) -> None:
        careful = actions.avoids_collisions(action, self._checking)
        mode: Any = self._careful_mode if careful else self.arm_action_mode
        mode.action(scene, action[:7], **({"ignore_collisions": not careful} if self._told_each_time else {}))
        self.gripper_action_mode.action(scene, action[7:8])
