"""PushT's rewards, worked out again from the block's poses."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from envwrap.data.conversion.selection import with_observations
from envwrap.data.editing import replace_fields, without_recipe
from envwrap.data.errors import Notes, listed
from envwrap.data.images import turned
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, LazyArray, label

_BLOCK = ("block_pose",)
_FAR = 0.5  # of the goal, covered: a demonstration that ends with less was likely aimed elsewhere


class PushT(NamedTuple):
    """The task's own rules, which live in a layer above this one."""

    coverage: Callable[[Array, Sequence[float]], Array]
    goal: Sequence[float]
    success: float


def _block_poses(observations: Columns) -> Array:
    if _BLOCK in observations and observations[_BLOCK].shape == (3,):
        return observations[_BLOCK].read()
    if ("state",) in observations and observations["state",].shape == (5,):
        return observations["state",].read()[:, 2:]
    shapes = listed(f"{label(key)} {rows.shape}" for key, rows in observations.items())
    raise ValueError(f"relabelling needs PushT's state (5,), or a block_pose (3,). It has {shapes}.")


def relabelled(
    episode: LazyEpisode, number: int, task: PushT, goal: Sequence[float] | None, notes: Notes
) -> LazyEpisode:
    """An action earns the reward of the pose that it leads to, so the episode must have its final one."""
    goal = goal or episode.meta.get("goal") or (episode.meta["recipe"] or {}).get("goal") or task.goal
    covered = task.coverage(_block_poses(episode.columns("observations")), goal)
    success = covered > task.success
    notes.add("Rewards, success and endings are PushT's, for the goal", ["({:g}, {:g}, {:g})".format(*goal)])
    if covered[-1] < _FAR:
        notes.add("These episodes end with less than half of the goal covered, so check --goal", [number])
    judged = {"success": success, "coverage": covered}
    stale = [(mark + name,) for name in judged for mark in ("", "_")]
    infos = {key: rows for key, rows in episode.columns("infos").items() if key not in stale}
    at_reset = episode.meta["reset_info"] | {name: values[0].item() for name, values in judged.items()}
    return replace_fields(
        without_recipe(episode),
        rewards=np.minimum(covered[1:] / task.success, 1.0),
        discounts=None,
        infos=infos | {(name,): LazyArray.of(values[1:]) for name, values in judged.items()},
        terminated=bool(success[-1]),
        truncated=not success[-1],
        meta={"reset_info": at_reset, "goal": list(goal)},
    )


def as_lerobot_tree(episode: LazyEpisode) -> LazyEpisode:
    """Early LeRobot's names and shapes. Its `state` is the agent alone, so the block gets an entry."""
    columns: Columns = {}
    axes = {}
    for key, rows in episode.columns("observations").items():
        if key in (("img",), ("pixels",)) and key[0] in episode.meta["images"]:
            columns["image",], axes["image"] = turned(rows, episode.meta["images"][key[0]], 0), 0
        elif key == ("state",) and rows.shape == (5,):
            columns[key] = rows.map(lambda states: states[:, :2])
            columns[_BLOCK] = rows.map(lambda states: states[:, 2:])
        else:
            columns[key] = rows
    assert episode.rewards is not None
    return replace_fields(
        with_observations(episode, columns, axes), rewards=episode.rewards.astype(np.float32)
    )
