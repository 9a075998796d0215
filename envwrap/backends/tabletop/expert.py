"""Following a task's waypoints, in any action mode."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.rlbench.actions import CONTROL_STEP, IK, PLANNING, TOP_SPEED, VELOCITY
from envwrap.backends.rlbench.settings import Settings
from envwrap.backends.tabletop.arm import Arm
from envwrap.backends.tabletop.kinematics import Kinematics
from envwrap.backends.tabletop.moves import Move
from envwrap.backends.tabletop.poses import Pose
from envwrap.backends.tabletop.tasks.script import Script
from envwrap.backends.tabletop.world import World

_ACCELERATION = 2.0  # of the tip
_LONGEST_HOP = 0.06  # between two actions; the joints' way there is only nearly straight
_ARRIVED = 0.002
_PROGRESS, _PATIENCE = 5e-4, 0.4  # a waypoint is given up if it comes no nearer in this time


class Expert:
    """It only reads the simulation. When the waypoints run out without success, it starts again."""

    def __init__(
        self,
        script: Script,
        world: World,
        arm: Arm,
        settings: Settings,
        repeat: int,
        episode: Callable[[], int],
    ) -> None:
        self._script, self._world, self._arm, self._settings = script, world, arm, settings
        self._kinematics = Kinematics(world)
        self._period = CONTROL_STEP * repeat
        self._episode, self._followed = episode, -1

    def _attempts(self) -> Iterator[Move]:
        while True:
            yield from self._script.waypoints(self._world)
            yield Move(self._world.tip(), self._arm.told_to_open, pause=self._script.pause)

    def _take_next(self) -> None:
        self._move, self._origin = next(self._moves), self._world.tip()
        self._nearest, self._since = math.inf, self._world.data.time

    def _there(self) -> bool:
        distance, now = self._world.tip().distance(self._move.pose), self._world.data.time
        if distance < self._nearest - _PROGRESS:
            self._nearest, self._since = distance, now
        waited = now - self._since
        return bool(waited >= self._move.pause and (distance < _ARRIVED or waited > _PATIENCE))

    def __call__(self) -> Floats:
        if self._followed != self._episode():
            self._followed, self._moves = self._episode(), self._attempts()
            self._take_next()
        while (there := self._there()) and self._move.open == self._arm.told_to_open:
            self._take_next()
        values, arrives = self._arm_values()
        gripper = self._move.open if there or arrives else self._arm.told_to_open
        ignore_collisions = [1.0] * isinstance(self._settings.collision_checking, str)
        return np.array([*values, gripper, *ignore_collisions], float)

    def _arm_values(self) -> tuple[Floats, bool]:
        """And whether the arm will have come to rest at the waypoint when the gripper acts."""
        mode, goal, start = self._settings.action_mode, self._move.pose, self._arm.setpoint()
        if mode == PLANNING:
            return goal.xyzw(), True
        pose = self._ahead(self._kinematics.tip(start))
        if mode == IK:
            return pose.xyzw(), False
        joints = self._kinematics.solve(pose, start)
        velocities = np.zeros(7) if joints is None else (joints - start) / self._period
        velocities *= TOP_SPEED / max(abs(velocities).max(), TOP_SPEED)
        return velocities if mode == VELOCITY else start + velocities * self._period, False

    def _ahead(self, tip: Pose) -> Pose:
        """One action further along the straight line, with a gentle start and stop."""
        left = tip.distance(self._move.pose)
        room = min(left, tip.distance(self._origin) + _ARRIVED)
        speed = min(self._move.speed, math.sqrt(2 * _ACCELERATION * room))
        hop = min(speed * self._period, _LONGEST_HOP)
        return tip.towards(self._move.pose, hop / left) if hop < left else self._move.pose
