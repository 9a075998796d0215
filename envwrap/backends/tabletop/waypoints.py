"""The expert's waypoints, and the sequences of them that many tasks share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from envwrap.backends.tabletop.panda import BASE
from envwrap.backends.tabletop.poses import UP, gripper_pose
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.poses import Floats, Pose

OPEN, CLOSED = True, False
SLOW = 0.2  # metres a second
_HOVER = 0.1


class Waypoint(NamedTuple):
    """A pose to which the tip goes in a straight line, and the gripper's state once it is there."""

    pose: Pose
    open: bool
    speed: float = 0.6  # metres a second
    pause: float = 0.0  # seconds to wait there


def easiest_yaw(position: Floats, yaw: float, symmetry: int = 2) -> float:
    """Return the equivalent of `yaw` that twists the wrist least, for a grip with this many symmetries."""
    neutral = math.atan2(position[1] - BASE[1], position[0] - BASE[0])
    return neutral + math.remainder(yaw - neutral, 2 * math.pi / symmetry)


def at_height(pose: Pose, z: float) -> Pose:
    return pose.with_position(pose.position * (1, 1, 0) + z * UP)


def backed_off(pose: Pose, distance: float = _HOVER) -> Pose:
    """Return a gripper's pose, moved back from the direction in which it points."""
    return pose.with_position(pose.apply((0, 0, -distance)))


def approach(world: TabletopWorld, pose: Pose, gripper: bool, distance: float = _HOVER) -> Iterator[Waypoint]:
    """Yield waypoints to a little short of a pose. A gripper that is lower than that rises first."""
    ready, tip = backed_off(pose, distance), world.tip()
    if tip.position[2] < ready.position[2] - 0.02:
        yield Waypoint(at_height(tip, ready.position[2]), gripper)
    yield Waypoint(ready, gripper)


def pick(
    world: TabletopWorld, name: str, symmetry: int, z: float = 0.0, hover: float = _HOVER
) -> Iterator[Waypoint]:
    """Yield waypoints that grasp a body from above, `z` over its origin, unless it is already held."""
    if not world.holds(name):
        position = world.position(name) + z * UP
        grip = gripper_pose(position, easiest_yaw(position, world.pose(name).heading, symmetry))
        yield from approach(world, grip, OPEN, hover)
        yield Waypoint(grip, CLOSED)


def carried_to(world: TabletopWorld, name: str, position: Floats) -> Pose:
    """Return the tip's pose that brings a held body to a position without turning it."""
    tip = world.tip()
    return tip.with_position(tip.position + position - world.position(name))
