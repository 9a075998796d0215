"""`evaluate`, and the statistics in its report."""

import contextlib
import inspect
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special  # scipy.stats has these intervals, but takes far longer to import

from envwrap import api, registry
from envwrap.config import resolve
from envwrap.core.checks import check_bool, check_int
from envwrap.core.progress import progress_bar
from envwrap.run.evaluate.vector_rollout import VectorRollout
from envwrap.run.obs_stats import ObsStats, freeze_stats, obs_stats_state
from envwrap.run.policies import BatchedVectorPolicy, Policy, VectorPolicy, load_policy
from envwrap.run.rollout import EpisodeResult, check_time_limit
from envwrap.run.seeds import reserved_seeds
from envwrap.vector.runners import available_cores
from envwrap.vector.vector_env import runner_of

_UPPER_QUANTILE = 0.975  # of a 95% interval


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


def _report(name: str, seeds: Sequence[int], results: Sequence[EpisodeResult]) -> dict[str, Any]:
    """Return `evaluate`'s report on these episodes."""
    has_goal = any(result.success is not None for result in results)
    successes = sum(bool(result.success) for result in results)
    episodes = [
        {"seed": seed, "return": total, "length": steps, "success": bool(success) if has_goal else None}
        for seed, (steps, total, _, success) in zip(seeds, results, strict=True)
    ]
    return {
        "task": name,
        "episodes": episodes,
        "return": _mean_with_interval([result.total_reward for result in results]),
        "length": _mean_with_interval([result.steps for result in results]),
        "success": _rate_with_interval(successes, len(results)) if has_goal else None,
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
    obs_stats: ObsStats | None = None,
    video: str | os.PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a policy on fixed seeds. The result does not depend on the number of envs or workers.

    See docs/evaluating.md.

    Args:
        policy: A callable `policy(obs, info)`, "module:function", "expert", "random" or "zero". If it has
            a `reset` method, each env gets a copy, which is reset before each episode.
        name: The task.
        episodes: How many episodes to play.
        seed: Episode i has `seed + i`, or the seed at that index if the benchmark has its own list.
        num_envs: How many envs play at once, by default one a core.
        workers: As in `make_vec`.
        batched: Whether the policy takes the observations of all envs at once. Its `reset` then gets a
            mask of the envs that are starting.
        obs_stats: For `normalize_obs=True`: the policy's `RunningStats`, or the path of their file.
        video: A folder for a video of each episode.
        **options: Options of `make`. Rewards are never normalised.

    Returns:
        A JSON-ready dict with the `task` and its `episodes`, each with a `seed`, `return`, `length` and
        `success`. Under those last three keys it also has a `mean`, with the `low` and `high` of its 95%
        interval. `success` is None if the task reports none.

    Raises:
        ValueError: If an argument is wrong, or the task has no time limit and needs one.
        RuntimeError: If the policy raises. An env's exception arrives as itself, as in a vector env.
    """
    episodes, seed = check_int("episodes", episodes), check_int("seed", seed, 0)
    num_envs = min(available_cores() if num_envs is None else check_int("num_envs", num_envs), episodes)
    batched = check_bool("batched", batched)
    with contextlib.ExitStack() as closing:
        policy = closing.enter_context(load_policy(policy))  # first, since its module may register the task
        if inspect.isroutine(policy) and hasattr(policy, "reset") and not batched:
            num_envs = 1  # it has a memory, and a function cannot be copied
        resolved = resolve(registry.find_task(name), options)
        if resolved.api != "gymnasium":
            raise ValueError("evaluate calls a policy as policy(obs, info), so it takes no api.")
        check_time_limit(resolved)
        seeds = reserved_seeds(resolved, seed, episodes) or range(seed, seed + episodes)
        stats = obs_stats_state(obs_stats)
        # Returns are in the task's own units.
        given: dict[str, Any] = {**options, "normalize_reward": False, "workers": workers}
        envs = closing.enter_context(api.make_vec(name, num_envs, **given))
        freeze_stats(runner_of(envs).description.stats, stats, policy)
        acting = (BatchedVectorPolicy if batched and callable(policy) else VectorPolicy)(policy, envs)
        rollout = VectorRollout(envs, acting, None if video is None else Path(video))
        results = rollout.run(seeds, closing.enter_context(progress_bar(total=episodes)).update)
    return _report(resolved.task.name, seeds, results)
