"""The expert's waypoints, and the sequences of them that many tasks share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from envwrap.backends.tabletop.panda import BASE
from envwrap.backends.tabletop.poses import UP, gripper_pose
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose

OPEN, CLOSED = True, False
SLOW = 0.2  # metres a second
_HOVER = 0.1  # how far short of a pose an approach ends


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


def rise_to(world: TabletopWorld, z: float, gripper: bool) -> Waypoint:
    """Return the waypoint that moves the tip vertically to the height `z`."""
    tip = world.tip()
    return Waypoint(tip.with_position(tip.position * (1, 1, 0) + z * UP), gripper)


def approach(world: TabletopWorld, pose: Pose, gripper: bool, distance: float = _HOVER) -> Iterator[Waypoint]:
    """Yield waypoints that stop `distance` short of a pose. If the tip is lower than that, it rises first."""
    ready = pose.shifted_along_z(-distance)
    if world.tip().position[2] < ready.position[2] - 0.02:
        yield rise_to(world, ready.position[2], gripper)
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
