"""Goals, and the score of a queue of them."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.arrays import Floats
from envwrap.backends.ravens.poses import CEILING, Pose

SUCCESS = 0.99  # a score above this
_NEARLY_MET = 0.01  # of the whole score


class Zone(NamedTuple):
    """A rectangle, and a cap on heights in its frame."""

    pose: Pose
    size: tuple[float, float]
    cap: float = CEILING

    def holds(self, points: Floats) -> NDArray[np.bool_]:
        x, y, z = self.pose.inverse().apply(points).T
        return np.asarray((np.abs(x) < self.size[0] / 2) & (np.abs(y) < self.size[1] / 2) & (z < self.cap))


@dataclasses.dataclass
class Goal:
    """Objects, by their index in the layout, and where they belong.

    With a zone, the score is the share of the objects' `points` in it, and targets only guide the oracle.
    """

    objects: Sequence[int]
    targets: Sequence[Pose]
    weight: float = 1.0
    words: Mapping[str, str] = dataclasses.field(default_factory=dict)  # for the instruction
    allowed: NDArray[np.bool_] | None = None  # objects by targets; None allows all
    symmetries: Sequence[float] | None = None  # each object's period of yaw; None or 0 ignores yaw
    distance: float = 0.01
    angle: float = math.radians(15)
    zone: Zone | None = None
    points: Sequence[Floats] = ()

    def targets_of(self, rank: int) -> list[int]:
        """`rank` is a place in `objects`."""
        return [k for k in range(len(self.targets)) if self.allowed is None or self.allowed[rank, k]]

    def matches(self, rank: int, pose: Pose, target: Pose) -> bool:
        if math.dist(pose.position[:2], target.position[:2]) >= self.distance:
            return False
        period = self.symmetries[rank] if self.symmetries else 0
        return not period or abs(math.remainder(pose.yaw - target.yaw, period)) < self.angle

    def credits(self, poses: Sequence[Pose]) -> list[NDArray[np.bool_]]:
        """For each object, a flag for each thing that earns an equal share: its points, or just itself."""
        own = [poses[index] for index in self.objects]
        if self.zone:
            return [
                self.zone.holds(pose.apply(points)) for pose, points in zip(own, self.points, strict=True)
            ]
        return [
            np.array([any(self.matches(rank, pose, self.targets[k]) for k in self.targets_of(rank))])
            for rank, pose in enumerate(own)
        ]

    def score(self, poses: Sequence[Pose]) -> float:
        return self.weight * float(np.concatenate(self.credits(poses)).mean())


class Progress:
    """Only the first goal that is left is scored. One that has been met stays met."""

    def __init__(self, goals: Sequence[Goal]) -> None:
        self.goals = goals
        self.met = 0
        self.score = 0.0

    @property
    def goal(self) -> Goal | None:
        return self.goals[self.met] if self.met < len(self.goals) else None

    @property
    def success(self) -> bool:
        return self.goal is None or self.score > SUCCESS

    def update(self, poses: Sequence[Pose]) -> float:
        """Returns the change in score."""
        goal, before = self.goal, self.score
        if goal:
            earned = goal.score(poses)
            self.score = math.fsum([*(done.weight for done in self.goals[: self.met]), earned])
            self.met += goal.weight - earned < _NEARLY_MET
        return self.score - before
