"""Freezing running statistics, so that no episode depends on those before it."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from envwrap.run.policies import BUILT_IN_POLICIES, Policy
from envwrap.wrappers.running_stats import RunningStats, read_stats_file

ObsStats: TypeAlias = RunningStats | str | os.PathLike[str]


def obs_stats_state(given: ObsStats | None) -> dict[str, Any] | None:
    """Return the state of the `obs_stats` argument, which is an object or the path of a saved one."""
    if given is None:
        return None
    return given.state_dict() if isinstance(given, RunningStats) else read_stats_file(given)


def freeze_stats(
    env_stats: Sequence[tuple[str, RunningStats]], obs_stats: dict[str, Any] | None, policy: str | Policy
) -> None:
    """Freeze an env's running statistics, and load the state `obs_stats` into those of its observations.

    Raises ValueError if a user's policy would get observations that are not normalised as in its training.
    """
    for _, stats in env_stats:
        stats.freeze()
    of_observations = [stats for name, stats in env_stats if name == "obs_stats"]
    if obs_stats is not None:
        if len(of_observations) != 1:
            raise ValueError("obs_stats needs an env with one set of them: give normalize_obs=True.")
        of_observations[0].load_state_dict({**obs_stats, "frozen": True})
    elif of_observations and policy not in BUILT_IN_POLICIES:  # those ignore their observations
        raise ValueError(
            "Running statistics are frozen here, so the policy would see raw observations. "
            "Pass the statistics that it was trained with as obs_stats."
        )
