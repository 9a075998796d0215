"""Waypoints, and the runs of them that many tasks share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from envwrap.backends.arrays import Floats
from envwrap.backends.tabletop.panda import BASE
from envwrap.backends.tabletop.poses import UP, Pose, pointing
from envwrap.backends.tabletop.world import World

OPEN, SHUT = True, False
SLOW = 0.2
_HOVER = 0.1


class Move(NamedTuple):
    """Go straight to a pose, and then set the gripper."""

    pose: Pose
    open: bool
    speed: float = 0.6
    pause: float = 0.0


def easiest_yaw(position: Floats, yaw: float, symmetry: int = 2) -> float:
    """Of the headings that a grip of such symmetry allows, the one that twists the wrist least."""
    neutral = math.atan2(position[1] - BASE[1], position[0] - BASE[0])
    return neutral + math.remainder(yaw - neutral, 2 * math.pi / symmetry)


def at_height(pose: Pose, z: float) -> Pose:
    return Pose(pose.position * (1, 1, 0) + z * UP, pose.quaternion)


def backed_off(pose: Pose, distance: float = _HOVER) -> Pose:
    return Pose(pose.point((0, 0, -distance)), pose.quaternion)


def approach(world: World, pose: Pose, gripper: bool, distance: float = _HOVER) -> Iterator[Move]:
    """To a little short of a pose. A gripper that is lower than that rises first."""
    ready, tip = backed_off(pose, distance), world.tip()
    if tip.position[2] < ready.position[2] - 0.02:
        yield Move(at_height(tip, ready.position[2]), gripper)
    yield Move(ready, gripper)


def pick(
    world: World, name: str, symmetry: int, height: float = 0.0, hover: float = _HOVER
) -> Iterator[Move]:
    """Take hold from above, this far over the body's origin."""
    if not world.holds(name):
        position = world.position(name) + height * UP
        grip = pointing(position, easiest_yaw(position, world.pose(name).yaw(), symmetry))
        yield from approach(world, grip, OPEN, hover)
        yield Move(grip, SHUT)


def carried_to(world: World, name: str, position: Floats) -> Pose:
    """Where the tip must be for a held body to be at a position, with no turn."""
    tip = world.tip()
    return Pose(tip.position + position - world.position(name), tip.quaternion)
