"""An RLBench action mode that works alike on upstream and on PerAct's fork."""

import inspect
from importlib import import_module
from typing import Any

import numpy as np

from envwrap.backends.rlbench import actions
from envwrap.backends.rlbench.installation import RLBenchScene
from envwrap.backends.rlbench.options import ArmOptions
from envwrap.backends.rlbench.pose_deltas import apply_delta
from envwrap.core.arrays import Floats

_ARM_MODES = {
    actions.VELOCITY: "JointVelocity",
    actions.POSITION: "JointPosition",
    actions.IK: "EndEffectorPoseViaIK",
    actions.DELTA: "EndEffectorPoseViaIK",
    actions.PLANNING: "EndEffectorPoseViaPlanning",
}


class ArmThenGripper:
    """Moves the arm, and then the gripper. RLBench calls its methods.

    It replaces `MoveArmThenGripper`, which in the fork passes an argument that only the planning mode takes.
    """

    def __init__(self, options: ArmOptions) -> None:
        arm_modes = import_module("rlbench.action_modes.arm_action_modes")
        mode = getattr(arm_modes, _ARM_MODES[options.action_mode])
        self.arm_action_mode = mode()
        self.gripper_action_mode = import_module("rlbench.action_modes.gripper_action_modes").Discrete()
        self._mode, self._checking = options.action_mode, options.collision_checking
        self._avoiding_mode = mode(collision_checking=True) if self._checking else None
        self._takes_flag = "ignore_collisions" in inspect.signature(mode.action).parameters

    def action_shape(self, scene: RLBenchScene) -> int:
        return actions.action_space(self._mode, self._checking).shape[0]

    def action(self, scene: RLBenchScene, action: Floats) -> None:
        """Carry out one action."""
        if self._mode == actions.DELTA:
            action = np.append(apply_delta(scene.robot.arm.get_tip().get_pose(), action[:6]), action[6])
        avoid = actions.avoids_collisions(action, self._checking)
        mode: Any = self._avoiding_mode if avoid else self.arm_action_mode
        mode.action(scene, action[:7], **({"ignore_collisions": not avoid} if self._takes_flag else {}))
        self.gripper_action_mode.action(scene, action[7:8])
