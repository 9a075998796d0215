"""Driving the arm and the gripper, one control step at a time."""

from collections.abc import Callable
from typing import Any

from envwrap.backends.arrays import Floats
from envwrap.backends.rlbench.actions import CONTROL_STEP, JOINT_HIGH, JOINT_LOW
from envwrap.backends.tabletop.panda import OPEN, START

_FASTEST = 2.175  # a joint's speed, on its way to a target
_LEASH = 0.01  # how far a setpoint may stay ahead of a joint that is held back
_SHUT = -0.01  # past the fingers' stops, so that they grip thin things too
_STILL_FINGER, _MOST_FINGER_STEPS = 5e-4, 10
_STEPS_TO_DROP = 10  # after letting go, as in RLBench
_EMPTY = 1e-3  # the widest gap between fingers that hold nothing
_ARRIVED, _STILL_JOINT, _MOST_STEPS = 1e-3, 1e-3, 100
_BLOCKED = 0.2  # a joint this far behind its path has run into something


class Arm:
    """All its state is MuJoCo's. `tick` runs the physics for one control step."""

    def __init__(self, data: Any, tick: Callable[[], None]) -> None:
        self._data, self._tick = data, tick
        self.joints, self.fingers = data.qpos[:7], data.qpos[7:9]

    def reset(self) -> None:
        self.joints[:] = self._data.act[:] = START
        self.fingers[:] = self._data.ctrl[14:] = OPEN

    @property
    def told_to_open(self) -> bool:
        return bool(self._data.ctrl[14] > 0)

    def setpoint(self) -> Floats:
        """Where the next motion starts from."""
        return self.joints + (self._data.act - self.joints).clip(-_LEASH, _LEASH)  # type: ignore[no-any-return]

    def step_at(self, velocities: Floats) -> None:
        self.step_to(self.setpoint() + velocities * CONTROL_STEP)

    def step_to(self, target: Floats) -> None:
        self._data.act[:] = start = self.setpoint()
        speeds = (target.clip(JOINT_LOW, JOINT_HIGH) - start) / CONTROL_STEP
        self._data.ctrl[:7] = self._data.ctrl[7:14] = speeds * (_FASTEST / max(abs(speeds).max(), _FASTEST))
        self._tick()

    def move_to(self, target: Floats) -> None:
        """Until it is there, or something stops it."""
        for _ in range(_MOST_STEPS):
            before = self.joints.copy()
            self.step_to(target)
            if abs(self.joints - target).max() < _ARRIVED or abs(self.joints - before).max() < _STILL_JOINT:
                return

    def follow(self, targets: Floats, finished: Callable[[], bool]) -> None:
        for target in targets:
            self.step_to(target)
            if finished() or abs(self.joints - target).max() > _BLOCKED:
                return

    def grip(self, to_open: bool) -> None:
        """A change takes until the fingers stop, with the arm at rest."""
        if to_open == self.told_to_open:
            return
        self._data.ctrl[14:] = OPEN if to_open else _SHUT
        rest, drops = self.setpoint(), to_open and self.fingers.sum() > _EMPTY
        for _ in range(_MOST_FINGER_STEPS):
            before = self.fingers.copy()
            self.step_to(rest)
            if abs(self.fingers - before).max() < _STILL_FINGER:
                break
        for _ in range(_STEPS_TO_DROP if drops else 0):
            self.step_to(rest)
