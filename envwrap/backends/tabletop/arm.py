"""Driving the arm and the gripper, one control step at a time."""

from collections.abc import Callable

from envwrap.backends.rlbench.actions import CONTROL_STEP, JOINT_HIGH, JOINT_LOW
from envwrap.backends.tabletop.panda import FINGER_TRAVEL, START
from envwrap.core.arrays import Floats
from envwrap.render.mujoco.imports import MjData

_FASTEST = 2.175  # radians a second, for a joint on its way to a target
_MAX_LEAD = 0.01  # how far a setpoint may stay ahead of a joint that is held back
_CLOSED = -0.01  # past the fingers' stops, so that they grip thin things too
_STILL_FINGER, _MOST_FINGER_STEPS = 5e-4, 10  # a finger has stopped if it moves less than this in a step
_STEPS_TO_DROP = 10  # after letting go, as in RLBench
_EMPTY = 1e-3  # the widest gap between fingers that hold nothing
_ARRIVED, _STILL_JOINT, _MOST_STEPS = 1e-3, 1e-3, 100  # radians from a target; radians a step; steps
_BLOCKED = 0.2  # a joint this far behind its path has run into something


class ArmController:
    """Sets the Panda's controls. `advance` runs the physics for one control step.

    All of its state is in MuJoCo's data, so a snapshot of that covers it. `add_panda` gives the order of the
    controls in `data.ctrl`.
    """

    def __init__(self, data: MjData, advance: Callable[[], None]) -> None:
        self._data, self._advance = data, advance
        self.joints: Floats = data.qpos[:7]
        self.speeds: Floats = data.qvel[:7]
        self.fingers: Floats = data.qpos[7:9]
        self._setpoints: Floats = data.act

    def reset(self) -> None:
        self.joints[:] = self._setpoints[:] = START
        self.fingers[:] = self._data.ctrl[14:] = FINGER_TRAVEL

    @property
    def commanded_open(self) -> bool:
        """Whether the last command to the gripper was to open."""
        return bool(self._data.ctrl[14] > 0)

    def setpoint(self) -> Floats:
        """Return the joint angles from which the next motion starts."""
        lead: Floats = (self._setpoints - self.joints).clip(-_MAX_LEAD, _MAX_LEAD)
        return self.joints + lead

    def step_at_velocities(self, velocities: Floats) -> None:
        self.step_to(self.setpoint() + velocities * CONTROL_STEP)

    def step_to(self, target: Floats) -> None:
        """Take one control step towards these joint angles, within the limits on angles and speed."""
        self._setpoints[:] = start = self.setpoint()
        speeds = (target.clip(JOINT_LOW, JOINT_HIGH) - start) / CONTROL_STEP
        self._data.ctrl[:7] = self._data.ctrl[7:14] = speeds * (_FASTEST / max(abs(speeds).max(), _FASTEST))
        self._advance()

    def move_to(self, target: Floats) -> None:
        """Step until the joints reach these angles, or something stops them."""
        for _ in range(_MOST_STEPS):
            before = self.joints.copy()
            self.step_to(target)
            if abs(self.joints - target).max() < _ARRIVED or abs(self.joints - before).max() < _STILL_JOINT:
                return

    def follow(self, targets: Floats, finished: Callable[[], bool]) -> None:
        """Take one step to each target, and stop early if the arm is blocked or `finished()`."""
        for target in targets:
            self.step_to(target)
            if finished() or abs(self.joints - target).max() > _BLOCKED:
                return

    def grip(self, to_open: bool) -> None:
        """Open or close the gripper. A change steps until the fingers stop, with the arm at rest."""
        if to_open == self.commanded_open:
            return
        self._data.ctrl[14:] = FINGER_TRAVEL if to_open else _CLOSED
        rest, drops = self.setpoint(), to_open and self.fingers.sum() > _EMPTY
        for _ in range(_MOST_FINGER_STEPS):
            before = self.fingers.copy()
            self.step_to(rest)
            if abs(self.fingers - before).max() < _STILL_FINGER:
                break
        if drops:
            for _ in range(_STEPS_TO_DROP):
                self.step_to(rest)
