"""Recomputing PushT's rewards in a dataset from the block's poses, for `convert(relabel="pusht")`."""

from collections.abc import Sequence

import numpy as np

from envwrap.backends.pusht.geometry import GOAL, SUCCESS_COVERAGE, coverage
from envwrap.data.editing import replace_fields, with_observations, without_recipe
from envwrap.data.errors import Notes, join_names
from envwrap.data.images import move_channels
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray, key_name

_BLOCK = ("block_pose",)
_LOW_COVERAGE = 0.5  # a demonstration that ends with less was probably aimed at another goal


def _block_poses(observations: Columns) -> AnyArray:
    """Return the block's x, y and angle at each observation."""
    if _BLOCK in observations and observations[_BLOCK].shape == (3,):
        return observations[_BLOCK].read()
    if ("state",) in observations and observations["state",].shape == (5,):
        return observations["state",].read()[:, 2:]
    shapes = join_names(f"{key_name(key)} {rows.shape}" for key, rows in observations.items())
    raise ValueError(f"relabelling needs PushT's state (5,), or a block_pose (3,). It has {shapes}.")


class PushTRelabeller:
    """PushT's rules for `convert`. Without a `goal`, it takes each episode's own, or else the usual one."""

    def __init__(self, goal: Sequence[float] | None) -> None:
        self._goal = goal

    def relabel(self, episode: LazyEpisode, index: int, notes: Notes) -> LazyEpisode:
        """Give each action the reward and success of the pose that it leads to."""
        goal = self._goal or episode.meta.get("goal") or (episode.meta["recipe"] or {}).get("goal") or GOAL
        covered = coverage(_block_poses(episode.columns("observations")), goal)
        success, pose = covered > SUCCESS_COVERAGE, "({:g}, {:g}, {:g})".format(*goal)
        notes.add("Rewards, success and endings are PushT's, for the goal", [pose])
        if covered[-1] < _LOW_COVERAGE:
            notes.add("These episodes end with under half of the goal covered, so check the goal", [index])
        scores = {"success": success, "coverage": covered}
        stale = [(mark + name,) for name in scores for mark in ("", "_")]
        infos = {key: rows for key, rows in episode.columns("infos").items() if key not in stale}
        at_reset = episode.meta["reset_info"] | {name: values[0].item() for name, values in scores.items()}
        return replace_fields(
            without_recipe(episode),
            rewards=np.minimum(covered[1:] / SUCCESS_COVERAGE, 1.0),
            discounts=None,
            infos=infos | {(name,): LazyArray.of(values[1:]) for name, values in scores.items()},
            terminated=bool(success[-1]),
            truncated=not success[-1],
            meta={"reset_info": at_reset, "goal": list(goal)},
        )

    def arrange(self, episode: LazyEpisode, format: str) -> LazyEpisode:
        """For the tensordict format, use the names and shapes of early LeRobot's PushT dataset.

        Its `state` is the agent alone, so the block gets an entry of its own.
        """
        if format != "tensordict":
            return episode
        columns: Columns = {}
        axes = dict(episode.meta["images"])
        for key, rows in episode.columns("observations").items():
            if key in (("img",), ("pixels",)) and key[0] in axes:
                columns["image",], axes["image"] = move_channels(rows, axes[key[0]], 0), 0
            elif key == ("state",) and rows.shape == (5,):
                columns[key] = rows.map(lambda states: states[:, :2])
                columns[_BLOCK] = rows.map(lambda states: states[:, 2:])
            else:
                columns[key] = rows
        assert episode.rewards is not None
        rewards = episode.rewards.astype(np.float32)
        return replace_fields(with_observations(episode, columns, axes), rewards=rewards)
