"""Keeping running statistics still, so that no episode depends on those before it."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from envwrap.wrappers.running_stats import RunningStats, read_saved

Statistics = RunningStats | str | os.PathLike[str] | None


def statistics_state(given: Statistics) -> dict[str, Any] | None:
    if given is None or isinstance(given, RunningStats):
        return None if given is None else given.state_dict()
    return read_saved(given)


def freeze(found: Iterable[tuple[str, RunningStats]], obs_stats: dict[str, Any] | None) -> None:
    """`found` are an env's statistics, by name."""
    observed = []
    for name, stats in found:
        stats.freeze()
        observed += [stats] * (name == "obs_stats")
    if obs_stats is not None and len(observed) != 1:
        raise ValueError("obs_stats needs an env with one set of them: give normalize_obs=True.")
    if obs_stats is not None:
        observed[0].load_state_dict({**obs_stats, "frozen": True})
    elif observed:
        warnings.warn(
            "Running statistics are frozen here, so without obs_stats observations are not normalised.",
            stacklevel=1,
        )
