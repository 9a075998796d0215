"""Keeping running statistics still, so that no episode depends on those before it."""

import os
from collections.abc import Iterable
from typing import Any

from envwrap.run.policies import BUILT_IN
from envwrap.wrappers.running_stats import RunningStats, read_stats_file

Statistics = RunningStats | str | os.PathLike[str] | None


def statistics_state(given: Statistics) -> dict[str, Any] | None:
    if given is None or isinstance(given, RunningStats):
        return None if given is None else given.state_dict()
    return read_stats_file(given)


def freeze(found: Iterable[tuple[str, RunningStats]], obs_stats: dict[str, Any] | None, policy: Any) -> None:
    """`found` are an env's statistics, by name."""
    observed = []
    for name, stats in found:
        stats.freeze()
        observed += [stats] * (name == "obs_stats")
    if obs_stats is not None and len(observed) != 1:
        raise ValueError("obs_stats needs an env with one set of them: give normalize_obs=True.")
    if obs_stats is not None:
        observed[0].load_state_dict({**obs_stats, "frozen": True})
    elif observed and policy not in BUILT_IN:  # those do not look
        raise ValueError(
            "Running statistics are frozen here, so the policy would see raw observations. "
            "Pass the statistics that it was trained with as obs_stats."
        )
