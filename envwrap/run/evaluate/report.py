"""`evaluate`'s report, and the statistics in it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special  # scipy.stats has these intervals, but takes far longer to import

_UPPER_QUANTILE = 0.975  # of a 95% interval
_MEASURES = ("return", "length", "max_reward")


class Score(NamedTuple):
    """How an episode went. `success` is that of its last step, or None if the task has no goal."""

    total_reward: float
    steps: int
    max_reward: float
    success: bool | None


def _mean_with_interval(values: Sequence[float]) -> dict[str, float | None]:
    """Return the mean with Student's 95% interval, which one value cannot give."""
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return {"mean": mean, "low": None, "high": None}
    radius = float(special.stdtrit(count - 1, _UPPER_QUANTILE) * np.std(values, ddof=1) / math.sqrt(count))
    return {"mean": mean, "low": mean - radius, "high": mean + radius}


def _rate_with_interval(successes: int, count: int) -> dict[str, float]:
    """Return the success rate with Wilson's 95% interval, which keeps a width at 0 and at 1."""
    z = float(special.ndtri(_UPPER_QUANTILE))
    center = (successes + z * z / 2) / (count + z * z)
    radius = z * math.sqrt(successes * (count - successes) / count + z * z / 4) / (count + z * z)
    low, high = center - radius if successes else 0.0, center + radius if successes < count else 1.0
    return {"mean": successes / count, "low": low, "high": high}


def task_report(name: str, seeds: Sequence[int], scores: Sequence[Score]) -> dict[str, Any]:
    """Return the report on one task's episodes."""
    has_goal = any(score.success is not None for score in scores)
    episodes = [
        {"seed": seed, "return": total, "length": steps, "success": bool(success) if has_goal else None}
        | {"max_reward": best}
        for seed, (total, steps, best, success) in zip(seeds, scores, strict=True)
    ]
    return {"task": name, "episodes": episodes, **_means([episodes])}


def joint_report(reports: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the report on several tasks, from that on each."""
    return {"tasks": list(reports), **_means([report["episodes"] for report in reports])}


def _means(tasks: Sequence[Sequence[dict[str, Any]]]) -> dict[str, Any]:
    """Return each measure's mean and interval, given the same number of episodes of each task.

    The tasks' i-th episodes share a seed and may be alike, so together they are one sample.
    """
    means: dict[str, Any] = {
        name: _mean_with_interval(np.mean([[each[name] for each in task] for task in tasks], axis=0).tolist())
        for name in _MEASURES
    }
    outcomes = [each["success"] for task in tasks for each in task]
    return means | {
        "success": None if None in outcomes else _rate_with_interval(sum(outcomes), len(outcomes))
    }
