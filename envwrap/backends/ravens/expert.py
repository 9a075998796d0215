"""The scripted expert, which upstream calls the oracle. It reads the true state, and changes nothing."""

import math
from collections.abc import Sequence

import numpy as np

from envwrap.backends.ravens.episode import RavensEpisode
from envwrap.backends.ravens.goals import PlaceGoal
from envwrap.backends.ravens.grasps import grasp_points
from envwrap.backends.ravens.workspace import HIGH, LOW, clip_to_workspace
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose, axis_rotation, pose_at

_IDLE = pose_at(0.25, 0, 0), pose_at(0.25, 0, 0)  # the action when there is nothing useful to do


def expert_action(episode: RavensEpisode) -> dict[str, Floats]:
    """Return an action that works towards the current goal."""
    goal, poses = episode.progress.goal, episode.poses()
    if goal is None:
        chosen = _IDLE
    else:
        chosen = _push(goal, poses) if episode.task.motion == "push" else _pick(episode, goal, poses)
    first, second = (clip_to_workspace(pose).vector() for pose in chosen)
    return {"pose0": first, "pose1": second}


def _push(goal: PlaceGoal, poses: Sequence[Pose]) -> tuple[Pose, Pose]:
    """Return a push towards the zone, from the farthest crumb that is outside it but in the workspace."""
    places = np.array([poses[index].position[:2] for index in goal.objects])
    middle = goal.targets[0].position[:2]
    stray = ~np.concatenate(goal.credits(poses)) & ((places >= LOW[:2]) & (places <= HIGH[:2])).all(axis=1)
    if not stray.any():
        return _IDLE
    return pose_at(*places[np.argmax(np.linalg.norm(places - middle, axis=1) * stray)]), pose_at(*middle)


def _pick(episode: RavensEpisode, goal: PlaceGoal, poses: Sequence[Pose]) -> tuple[Pose, Pose]:
    """Return a pick and a place for the visible object that has farthest to go, held at a random point."""
    drags = episode.task.motion == "drag"
    pairs = _assign_beads(goal, poses) if drags else _assign_targets(goal, poses)
    pairs.sort(key=lambda pair: -math.dist(poses[pair[0]].position, pair[1].position))
    for index, target in pairs:
        points = grasp_points(episode.world, index)
        if len(points):
            pick, pose = pose_at(*episode.expert_random().choice(points)), poses[index]
            if not episode.task.tilts:
                pose = Pose(pose.position, target.rotation if drags else axis_rotation(pose.euler_yaw))
            return pick, target.compose(pose.inverse()).compose(pick)
    return _IDLE


def _assign_targets(goal: PlaceGoal, poses: Sequence[Pose]) -> list[tuple[int, Pose]]:
    """Pair each object that is not yet in place with the nearest of its free targets."""
    placed = [bool(credits.all()) for credits in goal.credits(poses)]
    taken = {
        k
        for rank, index in enumerate(goal.objects)
        for k in goal.targets_of(rank)
        if placed[rank] and goal.matches(rank, poses[index], goal.targets[k])
    }
    pairs = []
    for rank, index in enumerate(goal.objects):
        free = [goal.targets[k] for k in goal.targets_of(rank) if k not in taken]
        # If all are in place by chance, the goal still takes an action to be scored.
        if all(placed) or (free and not placed[rank]):
            choices = free or [goal.targets[k] for k in goal.targets_of(rank)]
            distances = [math.dist(poses[index].position, target.position) for target in choices]
            pairs.append((index, choices[np.argmin(distances)]))
    return pairs


def _assign_beads(goal: PlaceGoal, poses: Sequence[Pose]) -> list[tuple[int, Pose]]:
    """Pair each bead of the rope with a target, all in one direction so that the rope does not fold."""

    def total_distance(targets: Sequence[Pose]) -> float:
        pairs = zip(goal.objects, targets, strict=True)
        return sum(math.dist(poses[index].position, target.position) for index, target in pairs)

    return list(zip(goal.objects, min(goal.targets, goal.targets[::-1], key=total_distance), strict=True))
