"""The scripted policy. It reads the true state, and changes nothing."""

import math
from collections.abc import Sequence

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.ravens.episode import Episode
from envwrap.backends.ravens.goals import Goal
from envwrap.backends.ravens.grasps import grasp_points
from envwrap.backends.ravens.poses import HIGH, LOW, Pose, at, turn

_IDLE = at(0.25, 0, 0), at(0.25, 0, 0)  # for when there is nothing that it can do


def act(episode: Episode) -> dict[str, Floats]:
    goal, poses = episode.progress.goal, episode.poses()
    if goal is None:
        chosen = _IDLE
    elif episode.spec.motion == "push":
        chosen = _push(goal, poses) or _IDLE
    else:
        chosen = _pick_and_place(episode, goal, poses) or _IDLE
    first, second = (pose._replace(position=pose.position.clip(LOW, HIGH)).vector() for pose in chosen)
    return {"pose0": first, "pose1": second}


def _push(goal: Goal, poses: Sequence[Pose]) -> tuple[Pose, Pose] | None:
    """From the farthest crumb that is still in the workspace and not yet in the zone."""
    places, middle = (
        np.array([poses[index].position[:2] for index in goal.objects]),
        goal.targets[0].position[:2],
    )
    stray = ~np.concatenate(goal.credits(poses)) & ((places >= LOW[:2]) & (places <= HIGH[:2])).all(axis=1)
    if not stray.any():
        return None
    return at(*places[np.argmax(np.linalg.norm(places - middle, axis=1) * stray)]), at(*middle)


def _pick_and_place(episode: Episode, goal: Goal, poses: Sequence[Pose]) -> tuple[Pose, Pose] | None:
    """The visible object that has farthest to go, held at a random point."""
    drags = episode.spec.motion == "drag"
    jobs = _rope_jobs(goal, poses) if drags else _jobs(goal, poses)
    for index, target in sorted(jobs, key=lambda job: -math.dist(poses[job[0]].position, job[1].position)):
        points = grasp_points(episode.world, index)
        if len(points):
            pick, pose = at(*episode.oracle_random().choice(points)), poses[index]
            if not episode.spec.tilts:
                pose = pose._replace(rotation=target.rotation if drags else turn(pose.yaw))
            return pick, target.then(pose.inverse()).then(pick)
    return None


def _jobs(goal: Goal, poses: Sequence[Pose]) -> list[tuple[int, Pose]]:
    """Each object that is not yet in place, with the nearest of its targets that is free."""
    placed = [bool(credits.all()) for credits in goal.credits(poses)]
    taken = {
        k
        for rank, index in enumerate(goal.objects)
        for k in goal.targets_of(rank)
        if placed[rank] and goal.matches(rank, poses[index], goal.targets[k])
    }
    jobs = []
    for rank, index in enumerate(goal.objects):
        free = [goal.targets[k] for k in goal.targets_of(rank) if k not in taken]
        # If all are in place by chance, the goal still takes an action to be scored.
        if all(placed) or (free and not placed[rank]):
            choices = free or [goal.targets[k] for k in goal.targets_of(rank)]
            distances = [math.dist(poses[index].position, target.position) for target in choices]
            jobs.append((index, choices[np.argmin(distances)]))
    return jobs


def _rope_jobs(goal: Goal, poses: Sequence[Pose]) -> list[tuple[int, Pose]]:
    """All beads go the same way round, or the rope would fold in two."""

    def total(targets: Sequence[Pose]) -> float:
        pairs = zip(goal.objects, targets, strict=True)
        return sum(math.dist(poses[index].position, target.position) for index, target in pairs)

    return list(zip(goal.objects, min(goal.targets, goal.targets[::-1], key=total), strict=True))
