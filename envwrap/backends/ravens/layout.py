"""An episode's starting scene as plain data, and the means to place objects in it at random."""

import math
from collections.abc import Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.ravens.goals import PlaceGoal
from envwrap.backends.ravens.objects.colors import palette
from envwrap.backends.ravens.objects.household import HouseholdObjects
from envwrap.backends.ravens.objects.models import Body, Color, ObjectModel, Vector3
from envwrap.backends.ravens.objects.scans import ScannedObjects
from envwrap.backends.ravens.workspace import CELL_SIZE, HIGH, LOW
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose, pose_at

Assets: TypeAlias = HouseholdObjects | ScannedObjects
"""The objects that the Google tasks pack. Each kind has `kind`, `names`, `held_out` and `make`."""

_Item = TypeVar("_Item")
_BATCHES = (32, 512, 4096)  # how many positions to try at once; the first batch nearly always has a free one


class NoRoomError(Exception):
    """The scene cannot be finished, and must be sampled again."""


class Layout:
    """The bodies and goals of a scene, which a task's `scene` function fills in.

    A body is known by its index in `bodies`. Where a method takes `size`, that replaces the model's own size
    as the room that it needs.
    """

    def __init__(self, random: np.random.Generator, mode: str, color_split: str, assets: Assets) -> None:
        self.random, self.mode, self.assets = random, mode, assets
        self.palette = palette(color_split, mode)
        self.bodies: list[Body] = []
        self.goals: list[PlaceGoal] = []
        self.chain: list[int] = []  # bodies that ball joints link, each to the next
        self.arrivals: list[int] = []  # bodies that wait out of sight, in the order that they come
        self.max_steps: int | None = None  # set if the step limit depends on the scene
        self._footprints: list[Floats] = []

    def add(self, model: ObjectModel, color: Color, pose: Pose, fixed: bool = False) -> int:
        """Add a body, and return its index."""
        self.bodies.append(Body(model, color, pose, fixed))
        return len(self.bodies) - 1

    def scatter(self, model: ObjectModel, color: Color, size: Vector3 | None = None) -> int:
        """Add a movable body at a random free pose, and return its index."""
        return self.add(model, color, self.free_pose(model.size if size is None else size))

    def add_fixture(self, model: ObjectModel, color: Color, size: Vector3 | None = None) -> Pose:
        """Add a fixed body at a random free pose, and return that pose."""
        pose = self.free_pose(model.size if size is None else size)
        self.add(model, color, pose, fixed=True)
        return pose

    def pose_of(self, index: int) -> Pose:
        return self.bodies[index].pose

    def sample(self, items: Sequence[_Item], count: int, repeats: bool = False) -> list[_Item]:
        """Return `count` random items, all different unless `repeats` is set."""
        return [items[k] for k in self.random.choice(len(items), count, replace=repeats)]

    def choice(self, items: Sequence[_Item]) -> _Item:
        return items[int(self.random.integers(len(items)))]

    def random_yaw(self) -> float:
        return self.random.uniform(0, math.tau)

    def free_pose(self, size: Vector3) -> Pose:
        """Return a random upright pose on the table for an object of this size, or raise NoRoomError.

        It is uniform over the heightmap's pixels where a square as wide as the footprint's diagonal is clear.
        """
        reach = math.hypot(size[0], size[1]) / 2
        first, last = math.ceil(reach / CELL_SIZE), np.floor(((HIGH - LOW)[:2] - reach) / CELL_SIZE)
        self._footprints += map(_footprints, self.bodies[len(self._footprints) :])
        taken = np.concatenate([np.empty((0, 6)), *self._footprints])
        if (first > last).any():
            raise NoRoomError
        for count in _BATCHES:
            spots = LOW[:2] + CELL_SIZE * self.random.integers(first, last + 1, (count, 2))
            free = spots[~_overlap(spots, reach, taken).any(axis=1)]
            if len(free):
                return pose_at(free[0, 0], free[0, 1], size[2] / 2, self.random_yaw())
        raise NoRoomError


def _footprints(body: Body) -> Floats:
    """Return rectangles that cover a body, as rows: x, y, the half-sides, and the yaw's cosine and sine."""
    model, pose = body.model, body.pose
    # An object may stand inside a marking's outline, but not inside a solid object's box.
    clouds = [model.bounds] if model.collisions else [geom.corners() for geom in model.visuals]
    ends = np.array([(cloud.min(axis=0), cloud.max(axis=0)) for cloud in clouds])
    centers, halves = pose.apply(ends.mean(axis=1)), (ends[:, 1] - ends[:, 0]) / 2
    directions = np.tile([math.cos(pose.heading), math.sin(pose.heading)], (len(ends), 1))
    return np.column_stack([centers[:, :2], halves[:, :2], directions])


def _overlap(spots: Floats, reach: float, rectangles: Floats) -> NDArray[np.bool_]:
    """Return whether the square around each spot overlaps each rectangle, by the separating axis test."""
    x, y, length, width, cos, sin = rectangles.T
    dx, dy = spots[:, :1] - x, spots[:, 1:] - y
    slanted = reach * (abs(cos) + abs(sin))
    return np.asarray(
        (abs(dx) < reach + length * abs(cos) + width * abs(sin))
        & (abs(dy) < reach + length * abs(sin) + width * abs(cos))
        & (abs(dx * cos + dy * sin) < length + slanted)
        & (abs(dy * cos - dx * sin) < width + slanted)
    )
