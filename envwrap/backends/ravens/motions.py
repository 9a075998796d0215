"""The primitives that an action stands for."""

import dataclasses
import math
from collections.abc import Callable

from envwrap.backends.ravens.kinematics import Approach
from envwrap.backends.ravens.poses import HIGH, LOW, Pose, Z, at
from envwrap.backends.ravens.world import SPEED, MotionFailed, World

_RUN_UP, _STOP_SHORT = 0.02, 0.05  # a push starts and ends this far before the points that it is given

_HOVER = 0.32
_FEELER_STEP = 0.001
_BACK_OFF = 0.02
_DEEPEST = -0.02  # that the tip is sent in search of contact
_BLADE_DOWN, _BLADE_UP, _PUSH_SPEED = 0.005, 0.31, 0.003


def _within_workspace(name: str, pose: Pose) -> Pose:
    approach = Approach(pose)
    if not (approach.reaches() and approach.clears_table(0) and approach.clears_table(_HOVER)):
        raise MotionFailed(f"{name} is out of reach")
    return pose._replace(position=pose.position.clip(LOW, HIGH))


def _nearby(world: World, angles: list[float]) -> list[float]:
    """The same pose, so that a joint that passes pi on a short move does not swing right round."""
    return [
        now + math.remainder(angle - now, math.tau) for angle, now in zip(angles, world.angles, strict=True)
    ]


def _lower(world: World, pose: Pose, start: float, speed: float) -> float:
    """Along the pose's axis and on past it, until contact. Returns the height that it came to."""
    approach, felt_at, height = Approach(pose), -1, start
    z, slope = float(pose.position[Z]), float(pose.rotation[Z, Z])
    while height > -_HOVER and z + height * slope > _DEEPEST:
        # Most of these moves are too short to take a physics step, and only a step changes contacts.
        if world.ticks != felt_at and world.feels_contact():
            break
        felt_at, angles = world.ticks, approach.angles(height - _FEELER_STEP)
        world.move(angles if height == start else _nearby(world, angles), speed)
        height -= _FEELER_STEP
    return height


@dataclasses.dataclass(frozen=True)
class PickAndPlace:
    lift: float = _HOVER
    speed: float = SPEED  # while it holds something

    def __call__(self, world: World, pick: Pose, place: Pose) -> None:
        pick, place = _within_workspace("pose0", pick), _within_workspace("pose1", place)
        world.move(Approach(pick).angles(_HOVER))
        _lower(world, pick, _HOVER, SPEED)
        holding = world.grip()
        world.move(Approach(pick).angles(self.lift), self.speed)
        if holding:
            height = _lower(world, place, self.lift, self.speed)
            world.release()
            # A long move starts sideways, which would flick a light object.
            world.move(_nearby(world, Approach(place).angles(height + _BACK_OFF)))
        world.move(Approach(place if holding else pick).angles(_HOVER))


def push(world: World, first: Pose, second: Pose) -> None:
    start, end = (
        _within_workspace(name, at(pose.position[0], pose.position[1], _BLADE_DOWN)).position
        for name, pose in (("pose0", first), ("pose1", second))
    )
    yaw = math.atan2(end[1] - start[1], end[0] - start[0])
    down = Approach(at(start[0], start[1], 0, yaw).then(at(-_RUN_UP)))
    up = Approach(at(end[0], end[1], 0, yaw).then(at(-_STOP_SHORT)))
    world.move(down.angles(_BLADE_UP))
    world.move(down.angles(_BLADE_DOWN))
    world.move(_nearby(world, up.angles(_BLADE_DOWN)), _PUSH_SPEED)
    world.move(_nearby(world, up.angles(_BLADE_UP)))


MOTIONS: dict[str, Callable[[World, Pose, Pose], None]] = {
    "pick": PickAndPlace(),
    "drag": PickAndPlace(lift=0.02, speed=0.001),
    "push": push,
}
