"""The expert of the tabletop tasks."""

import math
from collections.abc import Iterator

import numpy as np

from envwrap.backends.rlbench.actions import BY_ACTION, CONTROL_STEP, DELTA, IK, PLANNING, TOP_SPEED, VELOCITY
from envwrap.backends.rlbench.keyframes import is_at_rest
from envwrap.backends.rlbench.options import ArmOptions
from envwrap.backends.rlbench.pose_deltas import delta_between
from envwrap.backends.tabletop.arm import ArmController
from envwrap.backends.tabletop.kinematics import PandaKinematics
from envwrap.backends.tabletop.poses import interpolate, pose_distance
from envwrap.backends.tabletop.tasks.base import TabletopTaskDef
from envwrap.backends.tabletop.waypoints import Waypoint
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose

_ACCELERATION = 2.0  # of the tip, in metres a second squared
_LONGEST_HOP = 0.06  # the tip's travel in one action; over more, joint motion would curve its path
_ARRIVED = 0.002  # metres from a waypoint
_PROGRESS, _PATIENCE = 5e-4, 0.4  # a waypoint is given up if the tip comes no nearer in these seconds
_STEPS_BETWEEN_RESTS = 5  # control steps; PerAct's rule overlooks a rest that comes sooner after another


class WaypointExpert:
    """A policy that follows a task's waypoints, in any action mode.

    With the option `keyframes`, it comes to rest at each waypoint. It only reads the simulation. When the
    waypoints run out without success, it starts again.
    """

    def __init__(
        self,
        task: TabletopTaskDef,
        world: TabletopWorld,
        arm: ArmController,
        options: ArmOptions,
        repeat: int,
    ) -> None:
        self._task, self._world, self._arm, self._options = task, world, arm, options
        self._kinematics = PandaKinematics(world)
        self._repeat, self._period = repeat, CONTROL_STEP * repeat
        self._restarts_seen = -1

    def _repeat_waypoints(self) -> Iterator[Waypoint]:
        """Yield the task's waypoints for ever, with a pause after each pass."""
        while True:
            yield from self._task.waypoints(self._world)
            yield Waypoint(self._world.tip(), self._arm.commanded_open, pause=self._task.pause)

    def _next_waypoint(self) -> None:
        self._waypoint, self._origin = next(self._waypoints), self._world.tip()
        self._nearest, self._since = math.inf, self._world.data.time
        self._step_times: set[float] = set()  # when each action for it was taken
        # The arm rests anyway while the gripper changes, and at the end of a planned path.
        rests_anyway = (
            self._waypoint.open != self._arm.commanded_open or self._options.action_mode == PLANNING
        )
        self._must_rest = self._options.keyframes and not rests_anyway

    def _has_arrived(self) -> bool:
        """Return whether the tip has reached the waypoint or is stuck, and has waited long enough."""
        distance, now = pose_distance(self._world.tip(), self._waypoint.pose), self._world.data.time
        if distance < self._nearest - _PROGRESS:
            self._nearest, self._since = distance, now
        waited = now - self._since
        return bool(waited >= self._waypoint.pause and (distance < _ARRIVED or waited > _PATIENCE))

    def _has_rested(self) -> bool:
        """Return whether the arm is at a rest that PerAct's rule finds, or has tried for long enough."""
        now = self._world.data.time
        if len(self._step_times - {now}) * self._repeat < _STEPS_BETWEEN_RESTS:
            return False
        return is_at_rest(self._arm.speeds) or bool(now - self._since > _PATIENCE)

    def __call__(self) -> Floats:
        if self._restarts_seen != self._world.restarts:
            self._restarts_seen, self._waypoints = self._world.restarts, self._repeat_waypoints()
            self._next_waypoint()
        while (arrived := self._has_arrived()) and self._waypoint.open == self._arm.commanded_open:
            if self._must_rest and not self._has_rested():
                break
            self._next_waypoint()
        self._step_times.add(self._world.data.time)
        values, will_arrive = self._arm_values()
        gripper = self._waypoint.open if arrived or will_arrive else self._arm.commanded_open
        ignore_collisions = [1.0] if self._options.collision_checking == BY_ACTION else []
        return np.array([*values, gripper, *ignore_collisions], float)

    def _arm_values(self) -> tuple[Floats, bool]:
        """Return the arm's values, and whether they reach the waypoint before the gripper acts."""
        mode, goal, start = self._options.action_mode, self._waypoint.pose, self._arm.setpoint()
        if mode == PLANNING:
            return goal.vector(), True
        tip = self._kinematics.tip(start)
        pose = self._next_tip_pose(tip)
        if mode == DELTA:
            return delta_between(tip.vector(), pose.vector()) / self._repeat, False
        if mode == IK:
            return pose.vector(), False
        joints = self._kinematics.solve(pose, start)
        velocities = np.zeros(7) if joints is None else (joints - start) / self._period
        velocities *= TOP_SPEED / max(abs(velocities).max(), TOP_SPEED)
        return velocities if mode == VELOCITY else start + velocities * self._period, False

    def _next_tip_pose(self, tip: Pose) -> Pose:
        """Return the pose one action further along the straight line, with a gentle start and stop."""
        left = pose_distance(tip, self._waypoint.pose)
        clearance = min(left, pose_distance(tip, self._origin) + _ARRIVED)
        speed = min(self._waypoint.speed, math.sqrt(2 * _ACCELERATION * clearance))
        hop = min(speed * self._period, _LONGEST_HOP)
        return interpolate(tip, self._waypoint.pose, hop / left) if hop < left else self._waypoint.pose
