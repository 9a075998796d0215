"""Path planning as RLBench does it: a straight line if there is one, or else through joint space."""

import math
from collections.abc import Iterator

import numpy as np

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.rlbench.actions import CONTROL_STEP, JOINT_HIGH, JOINT_LOW, TOP_SPEED
from envwrap.backends.tabletop.arena import TABLE_Z
from envwrap.backends.tabletop.kinematics import PandaKinematics
from envwrap.backends.tabletop.panda import BASE, HAND, START
from envwrap.backends.tabletop.poses import interpolate, pose_distance
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose

_Path = list[Floats]

_WORKSPACE = np.array([(-0.274, -0.655, TABLE_Z), (0.774, 0.655, TABLE_Z + 1)])
# A goal is out of reach if it puts the wrist more than `_REACH` from the shoulder.
_SHOULDER, _WRIST_TO_TIP, _REACH = np.add(BASE, (0, 0, 0.333)), 0.2104, 0.81
_LINE_SPACING, _LARGEST_JUMP = 0.02, 0.5  # between points of a straight path: metres; radians of a joint
_GUESSES = 20  # random starts for the inverse kinematics
_CHECK_SPACING, _BRANCH = 0.04, 0.5  # radians between collision checks, and between a tree's nodes
_GROWTHS = 300  # rounds of RRT-Connect
_ACCELERATION = 4.0  # of a joint, in radians a second squared


class PathPlanner:
    """Finds paths, as lists of joint angles, through the scene as it is when the planner is made.

    As in RLBench, what the robot already touches is no obstacle.
    """

    def __init__(self, world: TabletopWorld, kinematics: PandaKinematics, avoid_collisions: bool) -> None:
        self._model, self._kinematics = world.model, kinematics
        self._robot = world.model.body_rootid == world.model.body_rootid[world.ids[HAND]]
        self._allowed: set[int] | None = None  # the bodies that it may touch; None allows all
        if avoid_collisions:  # only then, since the fingers' positions change the last bits of a solution
            for name in ("qpos", "mocap_pos", "mocap_quat"):
                getattr(kinematics.data, name)[:] = getattr(world.data, name)
            self._allowed = self._touched_bodies(world.data.qpos[:7])

    def _touched_bodies(self, joints: Floats) -> set[int]:
        """Return the ids of the bodies that the robot would touch at these joint angles."""
        self._kinematics.tip(joints)
        mujoco.mj_collision(self._model, self._kinematics.data)
        bodies = self._model.geom_bodyid[self._kinematics.data.contact.geom]
        return set(np.extract(self._robot[bodies[:, ::-1]], bodies).tolist())

    def _is_free(self, joints: Floats) -> bool:
        """Return whether the arm may pass through these joint angles."""
        return self._allowed is None or self._touched_bodies(joints) <= self._allowed

    def find_path(self, start: Floats, goal: Pose) -> _Path | None:
        """Return a path from the joint angles `start` to the tip's pose `goal`, or None if none is found."""
        inside = ((_WORKSPACE[0] < goal.position) & (goal.position < _WORKSPACE[1])).all()
        if not inside or math.dist(goal.apply((0, 0, -_WRIST_TO_TIP)), _SHOULDER) > _REACH:
            return None
        if line := self._straight_path(start, goal):
            return line
        random = np.random.default_rng(0)  # so that a path depends only on the state
        for guess in (start, START, *random.uniform(JOINT_LOW, JOINT_HIGH, (_GUESSES, 7))):
            end = self._kinematics.solve(goal, guess)
            if end is not None and self._is_free(end):
                return self._joint_space_path(start, end, random)
        return None

    def _straight_path(self, start: Floats, goal: Pose) -> _Path | None:
        """Return the path on which the tip moves in a straight line, if the arm can follow it."""
        origin, path = self._kinematics.tip(start), [start]
        count = max(math.ceil(pose_distance(origin, goal) / _LINE_SPACING), 1)
        for index in range(1, count + 1):
            joints = self._kinematics.solve(interpolate(origin, goal, index / count), path[-1])
            if joints is None or abs(joints - path[-1]).max() > _LARGEST_JUMP or not self._is_free(joints):
                return None
            path.append(joints)
        return path

    def _joint_space_path(self, start: Floats, end: Floats, random: np.random.Generator) -> _Path | None:
        """Return a path between two sets of joint angles, found by RRT-Connect."""
        if self._can_move(start, end):
            return [start, end]
        trees = [[start]], [[end]]
        for turn in range(_GROWTHS):
            ours, theirs = trees[turn % 2], trees[1 - turn % 2]
            self._grow(ours, random.uniform(JOINT_LOW, JOINT_HIGH))
            if met := self._grow(theirs, ours[-1][-1]):
                path = ours[-1] + met[-2::-1]
                return list(self._shortcut(path[::-1] if turn % 2 else path))
        return None

    def _can_move(self, start: Floats, end: Floats) -> bool:
        """Return whether a straight line through joint space is free of collisions."""
        count = math.ceil(abs(end - start).max() / _CHECK_SPACING)
        return all(map(self._is_free, np.linspace(start, end, count + 1)[1:]))

    def _grow(self, tree: list[_Path], target: Floats) -> _Path | None:
        """Extend the nearest of a tree's paths towards a target, and return the path if it gets there."""
        path = tree[int(np.argmin(np.linalg.norm([path[-1] for path in tree] - target, axis=1)))]
        count = math.ceil(abs(target - path[-1]).max() / _BRANCH)
        for joints in np.linspace(path[-1], target, count + 1)[1:]:
            if not self._can_move(path[-1], joints):
                return None
            tree.append(path := [*path, joints])
        return path

    def _shortcut(self, path: _Path) -> Iterator[Floats]:
        """Yield a path's points, without those that the arm can skip."""
        here = 0
        yield path[0]
        while here < len(path) - 1:
            ahead = range(len(path) - 1, here + 1, -1)
            here = next((index for index in ahead if self._can_move(path[here], path[index])), here + 1)
            yield path[here]


def path_to_targets(path: _Path) -> Floats:
    """Return joint targets along a path, one for each control step.

    They speed up, cruise and slow down, and the last step lets the arm settle.
    """
    points = np.array(path)
    lengths = np.append(0, np.cumsum(abs(np.diff(points, axis=0)).max(axis=1)))
    speed = max(min(TOP_SPEED, math.sqrt(lengths[-1] * _ACCELERATION)), 1e-6)
    ramp, braking = speed / _ACCELERATION, lengths[-1] / speed
    times = CONTROL_STEP * np.arange(1, math.ceil((braking + ramp) / CONTROL_STEP) + 2)

    def travelled(time: Floats) -> Floats:
        return np.asarray(_ACCELERATION / 2 * time.clip(0, ramp) ** 2 + speed * (time - ramp).clip(0))

    along = travelled(times) - travelled(times - braking)
    return np.stack([np.interp(along, lengths, joint) for joint in points.T], axis=1)
