"""The oracle's choice of push."""

from collections.abc import Sequence

import numpy as np

from envwrap.backends.ravens.goals import Goal
from envwrap.backends.ravens.poses import HIGH, LOW, Pose, at

_HALF_BLADE = 0.025


def best_push(goal: Goal, poses: Sequence[Pose]) -> tuple[Pose, Pose] | None:
    places = np.array([poses[index].position for index in goal.objects])[:, :2]
    target = goal.targets[0].position[:2]
    inside = ((places >= LOW[:2]) & (places <= HIGH[:2])).all(axis=1)
    if not inside.any():
        return None
    start = places[np.argmax(np.linalg.norm(places - target, axis=1) * inside)]
    return at(*start), at(*target)
