"""An episode's starting scene, as a task draws it up."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.ravens.goals import Goal
from envwrap.backends.ravens.objects.household import Collection
from envwrap.backends.ravens.objects.models import Color, Model, Triple
from envwrap.backends.ravens.poses import CELL, HIGH, LOW, Pose, at

_Item = TypeVar("_Item")
_BATCHES = (32, 512, 4096)  # of spots to try: the first nearly always has a free one


class NoRoom(Exception):
    """The scene cannot be finished, and must be drawn again."""


class Body(NamedTuple):
    model: Model
    color: Color
    pose: Pose
    fixed: bool = False


class Layout:
    def __init__(
        self, random: np.random.Generator, mode: str, palette: Sequence[str], things: Collection
    ) -> None:
        self.random, self.mode, self.palette, self.things = random, mode, palette, things
        self.bodies: list[Body] = []
        self.goals: list[Goal] = []
        self.chain: list[int] = []  # bodies that ball joints link, each to the next
        self.arrivals: list[int] = []  # bodies that wait out of sight, in the order that they come
        self.max_steps: int | None = None  # if it depends on the scene
        self._footprints: list[Floats] = []

    def add(self, model: Model, color: Color, pose: Pose, fixed: bool = False) -> int:
        self.bodies.append(Body(model, color, pose, fixed))
        return len(self.bodies) - 1

    def scatter(self, model: Model, color: Color, size: Triple | None = None, fixed: bool = False) -> int:
        return self.add(model, color, self.free_pose(model.size if size is None else size), fixed)

    def pose_of(self, index: int) -> Pose:
        return self.bodies[index].pose

    def draw(self, items: Sequence[_Item], count: int, repeats: bool = False) -> list[_Item]:
        return [items[k] for k in self.random.choice(len(items), count, replace=repeats)]

    def one_of(self, items: Sequence[_Item]) -> _Item:
        return items[int(self.random.integers(len(items)))]

    def any_yaw(self) -> float:
        return self.random.uniform(0, math.tau)

    def free_pose(self, size: Triple) -> Pose:
        """Uniform over the heightmap's pixels where a square as wide as the footprint's diagonal is clear."""
        reach = math.hypot(size[0], size[1]) / 2
        first, last = math.ceil(reach / CELL), np.floor(((HIGH - LOW)[:2] - reach) / CELL)
        self._footprints += map(_footprints, self.bodies[len(self._footprints) :])
        taken = np.concatenate([np.empty((0, 6)), *self._footprints])
        for count in _BATCHES if (first <= last).all() else ():
            spots = LOW[:2] + CELL * self.random.integers(first, last + 1, (count, 2))
            free = spots[~_overlap(spots, reach, taken).any(axis=1)]
            if len(free):
                return at(free[0, 0], free[0, 1], size[2] / 2, self.any_yaw())
        raise NoRoom


def _footprints(body: Body) -> Floats:
    """Rectangles that cover it: x, y, the half-sides, and the cosine and sine of the yaw."""
    model, pose = body.model, body.pose
    # One may stand inside a marking, but not inside a thing.
    clouds = [model.bounds] if model.solids else [part.corners() for part in model.looks]
    ends = np.array([(cloud.min(axis=0), cloud.max(axis=0)) for cloud in clouds])
    centers, halves = pose.apply(ends.mean(axis=1)), (ends[:, 1] - ends[:, 0]) / 2
    yaw = math.atan2(pose.rotation[1, 0], pose.rotation[0, 0])
    return np.column_stack(
        [centers[:, :2], halves[:, :2], np.tile([math.cos(yaw), math.sin(yaw)], (len(ends), 1))]
    )


def _overlap(spots: Floats, reach: float, rectangles: Floats) -> np.ndarray:
    """Squares by rectangles. They meet unless one of the four sides' directions parts them."""
    x, y, length, width, cos, sin = rectangles.T
    dx, dy = spots[:, :1] - x, spots[:, 1:] - y
    slanted = reach * (abs(cos) + abs(sin))
    return np.asarray(
        (abs(dx) < reach + length * abs(cos) + width * abs(sin))
        & (abs(dy) < reach + length * abs(sin) + width * abs(cos))
        & (abs(dx * cos + dy * sin) < length + slanted)
        & (abs(dy * cos - dx * sin) < width + slanted)
    )
