"""The motion primitives that carry out an action: pick and place, drag, and push."""

import functools
import math
from collections.abc import Callable

from envwrap.backends.ravens.kinematics import ApproachIK
from envwrap.backends.ravens.workspace import clip_to_workspace
from envwrap.backends.ravens.world import SPEED, MotionError, RavensWorld
from envwrap.core.poses import Pose, Z, pose_at

_RUN_UP, _STOP_SHORT = 0.02, 0.05  # a push starts and ends this far before the points that it is given

_HOVER = 0.32  # the tip's distance from a pose before and after it goes there
_DESCENT_STEP = 0.001  # how far the tip descends between checks for contact
_BACK_OFF = 0.02  # how far the cup retreats in a straight line after it lets go
_DEEPEST = -0.02  # the lowest height to which the tip is sent in search of contact
_BLADE_DOWN, _BLADE_UP = 0.005, 0.31  # the spatula's height during a push, and between pushes
_PUSH_SPEED = 0.003


def _check_reach(name: str, pose: Pose) -> Pose:
    """Return a pose clipped to the workspace, or raise MotionError if the arm cannot take it."""
    approach = ApproachIK(pose)
    if not (approach.reaches() and approach.clears_table(0) and approach.clears_table(_HOVER)):
        raise MotionError(f"{name} is out of reach")
    return clip_to_workspace(pose)


def _unwrap_angles(world: RavensWorld, angles: list[float]) -> list[float]:
    """Return the equivalent angles nearest to the current ones, so that no joint swings right round."""
    pairs = zip(angles, world.angles, strict=True)
    return [current + math.remainder(angle - current, math.tau) for angle, current in pairs]


def _lower_until_contact(world: RavensWorld, pose: Pose, start: float, speed: float) -> float:
    """Lower the tip along a pose's z axis from the height `start`, and return where it stopped.

    It goes on past the pose if it has touched nothing yet.
    """
    approach, checked_at, height = ApproachIK(pose), -1, start
    z, slope = float(pose.position[Z]), float(pose.rotation[Z, Z])
    while height > -_HOVER and z + height * slope > _DEEPEST:
        # Most of these moves are too short to take a physics step, and only a step changes contacts.
        if world.ticks != checked_at and world.has_contact():
            break
        checked_at, angles = world.ticks, approach.angles(height - _DESCENT_STEP)
        world.move(angles if height == start else _unwrap_angles(world, angles), speed)
        height -= _DESCENT_STEP
    return height


def pick_and_place(world: RavensWorld, pick: Pose, place: Pose, lift: float, speed: float) -> None:
    """Pick up what the cup touches at one pose, and put it down at another.

    `lift` is how high the object is carried, and `speed` how fast.
    """
    pick, place = _check_reach("pose0", pick), _check_reach("pose1", place)
    world.move(ApproachIK(pick).angles(_HOVER))
    _lower_until_contact(world, pick, _HOVER, SPEED)
    holding = world.grip()
    world.move(ApproachIK(pick).angles(lift), speed)
    if holding:
        height = _lower_until_contact(world, place, lift, speed)
        world.release()
        # A long move starts sideways, which would flick a light object.
        world.move(_unwrap_angles(world, ApproachIK(place).angles(height + _BACK_OFF)))
    world.move(ApproachIK(place if holding else pick).angles(_HOVER))


def push(world: RavensWorld, first: Pose, second: Pose) -> None:
    """Push along the table with the spatula, from `first` towards `second`. Only their x and y count."""
    start, end = (
        _check_reach(name, pose_at(pose.position[0], pose.position[1], _BLADE_DOWN)).position
        for name, pose in (("pose0", first), ("pose1", second))
    )
    yaw = math.atan2(end[1] - start[1], end[0] - start[0])
    down = ApproachIK(pose_at(start[0], start[1], 0, yaw).compose(pose_at(-_RUN_UP)))
    up = ApproachIK(pose_at(end[0], end[1], 0, yaw).compose(pose_at(-_STOP_SHORT)))
    world.move(down.angles(_BLADE_UP))
    world.move(down.angles(_BLADE_DOWN))
    world.move(_unwrap_angles(world, up.angles(_BLADE_DOWN)), _PUSH_SPEED)
    world.move(_unwrap_angles(world, up.angles(_BLADE_UP)))


MOTIONS: dict[str, Callable[[RavensWorld, Pose, Pose], None]] = {
    "pick": functools.partial(pick_and_place, lift=_HOVER, speed=SPEED),
    "drag": functools.partial(pick_and_place, lift=0.02, speed=0.001),
    "push": push,
}
