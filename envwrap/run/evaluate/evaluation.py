"""`evaluate`: a policy's scores on fixed seeds."""

import inspect
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special
from tqdm import tqdm

from envwrap import api, registry
from envwrap.core.checks import check_bool, check_int
from envwrap.options import resolve
from envwrap.run.evaluate.vector_rollout import SideBySide
from envwrap.run.obs_stats import Statistics, freeze, statistics_state
from envwrap.run.policies import BUILT_IN, Policy, users_policy
from envwrap.run.rollout import EpisodeResult, require_time_limit
from envwrap.run.seeds import reserved_seeds
from envwrap.vector.runners import available_cores

_UPPER = 0.975  # of a 95% interval


def _mean(values: Sequence[float]) -> dict[str, float | None]:
    """With Student's interval, which one episode cannot give."""
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return {"mean": mean, "low": None, "high": None}
    radius = float(special.stdtrit(count - 1, _UPPER) * np.std(values, ddof=1) / math.sqrt(count))
    return {"mean": mean, "low": mean - radius, "high": mean + radius}


def _rate(successes: int, count: int) -> dict[str, float]:
    """With Wilson's interval, which keeps a width at 0 and at 1."""
    z = float(special.ndtri(_UPPER))
    center = (successes + z * z / 2) / (count + z * z)
    radius = z * math.sqrt(successes * (count - successes) / count + z * z / 4) / (count + z * z)
    low, high = center - radius if successes else 0.0, center + radius if successes < count else 1.0
    return {"mean": successes / count, "low": low, "high": high}


def _report(name: str, seeds: Sequence[int], outcomes: Sequence[EpisodeResult]) -> dict[str, Any]:
    has_goal = any(outcome.success is not None for outcome in outcomes)
    episodes = [
        {"seed": seed, "return": total, "length": steps, "success": bool(success) if has_goal else None}
        for seed, (steps, total, _, success) in zip(seeds, outcomes, strict=True)
    ]
    return {
        "task": name,
        "episodes": episodes,
        "return": _mean([outcome.total_reward for outcome in outcomes]),
        "length": _mean([outcome.steps for outcome in outcomes]),
        "success": _rate(sum(bool(outcome.success) for outcome in outcomes), len(outcomes))
        if has_goal
        else None,
    }


def evaluate(
    policy: str | Policy,
    name: str,
    episodes: int = 10,
    *,
    seed: int = 0,
    num_envs: int | None = None,
    workers: int | None = None,
    batched: bool = False,
    obs_stats: Statistics = None,
    video: str | os.PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Episode i has `seed + i`, however many envs there are. See `docs/evaluating.md`.

    Further keywords are `make`'s. The JSON-ready report has `episodes`, each with its `seed`, `return`,
    `length` and `success`, and for the last three a `mean` with the `low` and `high` of its 95% interval.
    """
    episodes, seed = check_int("episodes", episodes), check_int("seed", seed, 0)
    num_envs = min(available_cores() if num_envs is None else check_int("num_envs", num_envs), episodes)
    batched, own = check_bool("batched", batched), None if policy in BUILT_IN else users_policy(policy)
    if inspect.isroutine(own) and hasattr(own, "reset") and not batched:
        num_envs = 1  # it has a memory, and a function cannot be copied
    resolved = resolve(registry.find_task(name), options)
    if resolved.api != "gymnasium":
        raise ValueError("evaluate calls a policy as policy(obs, info), so it takes no api.")
    require_time_limit(resolved)
    seeds = reserved_seeds(resolved, seed, episodes) or range(seed, seed + episodes)
    statistics = statistics_state(obs_stats)
    # Returns are in the task's own units.
    given: dict[str, Any] = {**options, "normalize_reward": False, "workers": workers}
    with (
        api.make_vec(name, num_envs, **given) as envs,
        tqdm(total=episodes, unit="episode", disable=None, leave=False) as progress,
    ):
        freeze(envs._runner.description.stats, statistics, policy)
        runner = SideBySide(envs, policy, batched, None if video is None else Path(video))
        outcomes = runner.run(seeds, progress.update)
    return _report(resolved.task.name, seeds, outcomes)
