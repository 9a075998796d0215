"""Goals, and the score of an episode that has a sequence of them."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.ravens.workspace import CEILING
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose

_SUCCESS = 0.99  # a score above this is a success
_NEARLY_MET = 0.01  # a goal is met if it lacks less than this share of the whole score


class Zone(NamedTuple):
    """A rectangle around a pose, with a cap on heights in that pose's frame."""

    pose: Pose
    size: tuple[float, float]
    cap: float = CEILING

    def contains(self, points: Floats) -> NDArray[np.bool_]:
        """Return whether each of these points of the world is inside."""
        x, y, z = self.pose.inverse().apply(points).T
        return np.asarray((np.abs(x) < self.size[0] / 2) & (np.abs(y) < self.size[1] / 2) & (z < self.cap))


@dataclasses.dataclass
class PlaceGoal:
    """Some objects, by their index in the layout, and the poses where they belong.

    With a zone, the score is the share of the objects' `points` in it, and the targets only guide the expert.
    In the methods, `rank` is an index into `objects`, and `poses` holds the pose of every body in the layout.
    """

    objects: Sequence[int]
    targets: Sequence[Pose]
    weight: float = 1.0
    words: Mapping[str, str] = dataclasses.field(default_factory=dict)  # the instruction's fields
    allowed: NDArray[np.bool_] | None = None  # which object may take which target; None allows all
    symmetries: Sequence[float] | None = None  # each object's period of yaw; None or 0 ignores yaw
    distance: float = 0.01  # the tolerance in x and y
    angle: float = math.radians(15)  # the tolerance in yaw
    zone: Zone | None = None
    points: Sequence[Floats] = ()  # for each object, in its own frame

    def targets_of(self, rank: int) -> list[int]:
        """Return the indices of the targets that an object may take."""
        return [k for k in range(len(self.targets)) if self.allowed is None or self.allowed[rank, k]]

    def matches(self, rank: int, pose: Pose, target: Pose) -> bool:
        """Return whether an object at `pose` is within the tolerances of `target`. Height is ignored."""
        if math.dist(pose.position[:2], target.position[:2]) >= self.distance:
            return False
        period = self.symmetries[rank] if self.symmetries else 0
        return not period or abs(math.remainder(pose.euler_yaw - target.euler_yaw, period)) < self.angle

    def credits(self, poses: Sequence[Pose]) -> list[NDArray[np.bool_]]:
        """Return each object's flags: for its points being in the zone, or else for being in place."""
        own = [poses[index] for index in self.objects]
        if self.zone:
            return [self.zone.contains(pose.apply(self.points[rank])) for rank, pose in enumerate(own)]
        return [
            np.array([any(self.matches(rank, pose, self.targets[k]) for k in self.targets_of(rank))])
            for rank, pose in enumerate(own)
        ]

    def score(self, poses: Sequence[Pose]) -> float:
        """Return the goal's weight times the share of its `credits` that are earned."""
        return self.weight * float(np.concatenate(self.credits(poses)).mean())


class GoalProgress:
    """The score of a sequence of goals. Only the first unmet one is scored, and a met one stays met."""

    def __init__(self, goals: Sequence[PlaceGoal]) -> None:
        self.goals = goals
        self.met = 0
        self.score = 0.0

    @property
    def goal(self) -> PlaceGoal | None:
        """The first goal that has not been met, if any."""
        return self.goals[self.met] if self.met < len(self.goals) else None

    @property
    def success(self) -> bool:
        return self.goal is None or self.score > _SUCCESS

    def update(self, poses: Sequence[Pose]) -> float:
        """Score the objects at these poses, and return the change in score."""
        goal, before = self.goal, self.score
        if goal:
            earned = goal.score(poses)
            self.score = math.fsum([*(done.weight for done in self.goals[: self.met]), earned])
            if goal.weight - earned < _NEARLY_MET:
                self.met += 1
        return self.score - before
