"""Paths to a pose, as RLBench finds them: a straight line if there is one, or else through joint space."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.rlbench.actions import CONTROL_STEP, JOINT_HIGH, JOINT_LOW, TOP_SPEED
from envwrap.backends.tabletop.arena import TABLE
from envwrap.backends.tabletop.kinematics import Kinematics
from envwrap.backends.tabletop.panda import BASE, START
from envwrap.backends.tabletop.poses import Pose

Clear = Callable[[Floats], bool]
"""Whether the arm may take these joint angles."""

_WORKSPACE = np.array([(-0.274, -0.655, TABLE), (0.774, 0.655, TABLE + 1)])
_SHOULDER, _WRIST_TO_TIP, _REACH = np.add(BASE, (0, 0, 0.333)), 0.2104, 0.81
_LINE_SPACING, _LARGEST_JUMP = 0.02, 0.5
_GUESSES = 20
_CHECK_SPACING, _BRANCH, _GROWTHS = 0.04, 0.5, 300
_ACCELERATION = 4.0


def _line(kinematics: Kinematics, start: Floats, goal: Pose, clear: Clear) -> list[Floats] | None:
    origin, path = kinematics.tip(start), [start]
    count = max(math.ceil(origin.distance(goal) / _LINE_SPACING), 1)
    for index in range(1, count + 1):
        joints = kinematics.solve(origin.towards(goal, index / count), path[-1])
        if joints is None or abs(joints - path[-1]).max() > _LARGEST_JUMP or not clear(joints):
            return None
        path.append(joints)
    return path


def _passable(start: Floats, end: Floats, clear: Clear) -> bool:
    count = math.ceil(abs(end - start).max() / _CHECK_SPACING)
    return all(map(clear, np.linspace(start, end, count + 1)[1:]))


def _grow(tree: list[list[Floats]], target: Floats, clear: Clear) -> list[Floats] | None:
    """Extend the nearest of a tree's paths towards a target. Returns the path, if it gets there."""
    path = tree[int(np.argmin(np.linalg.norm([path[-1] for path in tree] - target, axis=1)))]
    count = math.ceil(abs(target - path[-1]).max() / _BRANCH)
    for joints in np.linspace(path[-1], target, count + 1)[1:]:
        if not _passable(path[-1], joints, clear):
            return None
        tree.append(path := [*path, joints])
    return path


def _shortened(path: list[Floats], clear: Clear) -> Iterator[Floats]:
    here = 0
    yield path[0]
    while here < len(path) - 1:
        ahead = range(len(path) - 1, here + 1, -1)
        here = next((index for index in ahead if _passable(path[here], path[index], clear)), here + 1)
        yield path[here]


def _detour(start: Floats, end: Floats, clear: Clear, random: np.random.Generator) -> list[Floats] | None:
    """RRT-Connect."""
    if _passable(start, end, clear):
        return [start, end]
    trees = [[start]], [[end]]
    for turn in range(_GROWTHS):
        ours, theirs = trees[turn % 2], trees[1 - turn % 2]
        _grow(ours, random.uniform(JOINT_LOW, JOINT_HIGH), clear)
        if met := _grow(theirs, ours[-1][-1], clear):
            path = ours[-1] + met[-2::-1]
            return list(_shortened(path[::-1] if turn % 2 else path, clear))
    return None


def find_path(kinematics: Kinematics, start: Floats, goal: Pose, clear: Clear) -> list[Floats] | None:
    inside = ((_WORKSPACE[0] < goal.position) & (goal.position < _WORKSPACE[1])).all()
    if not inside or math.dist(goal.point((0, 0, -_WRIST_TO_TIP)), _SHOULDER) > _REACH:
        return None
    if line := _line(kinematics, start, goal, clear):
        return line
    random = np.random.default_rng(0)  # a path depends on the state alone
    guesses = itertools.chain([start, START], random.uniform(JOINT_LOW, JOINT_HIGH, (_GUESSES, 7)))
    ends = (kinematics.solve(goal, guess) for guess in guesses)
    end = next((end for end in ends if end is not None and clear(end)), None)
    return None if end is None else _detour(start, end, clear, random)


def timed(path: list[Floats]) -> Floats:
    """A target for each control step: speeding up, cruising, slowing down, and one more to settle."""
    points = np.array(path)
    lengths = np.append(0, np.cumsum(abs(np.diff(points, axis=0)).max(axis=1)))
    speed = max(min(TOP_SPEED, math.sqrt(lengths[-1] * _ACCELERATION)), 1e-6)
    ramp, braking = speed / _ACCELERATION, lengths[-1] / speed
    times = CONTROL_STEP * np.arange(1, math.ceil((braking + ramp) / CONTROL_STEP) + 2)

    def travelled(time: Floats) -> Floats:
        return np.asarray(_ACCELERATION / 2 * time.clip(0, ramp) ** 2 + speed * (time - ramp).clip(0))

    along = travelled(times) - travelled(times - braking)
    return np.stack([np.interp(along, lengths, joint) for joint in points.T], axis=1)
