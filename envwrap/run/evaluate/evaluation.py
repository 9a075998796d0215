"""`evaluate`: it checks the arguments, and plays each task's episodes."""

import contextlib
import inspect
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envwrap import api, registry
from envwrap.config import EnvConfig, resolve
from envwrap.core.checks import check_bool, check_int
from envwrap.core.progress import progress_bar
from envwrap.data.files import safe_name
from envwrap.run.evaluate.report import joint_report, task_report
from envwrap.run.evaluate.vector_rollout import VectorRollout
from envwrap.run.obs_stats import ObsStats, freeze_stats, obs_stats_state
from envwrap.run.policies import BatchedVectorPolicy, Policy, VectorPolicy, load_policy
from envwrap.run.rollout import check_time_limit
from envwrap.run.seeds import reserved_seeds
from envwrap.run.task_names import is_one_task, task_names
from envwrap.vector.runners import available_cores
from envwrap.vector.vector_env import runner_of


def evaluate(
    policy: str | Policy,
    name: str | Sequence[str],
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

    See docs/guides/evaluating.md.

    Args:
        policy: A callable `policy(obs, info)`, "module:function", "expert", "random" or "zero". If it has
            a `reset` method, each env gets a copy, which is reset before each episode.
        name: A task, a pattern such as "tabletop_*", or a list of those.
        episodes: How many episodes to play of each task.
        seed: Episode i has `seed + i`, or the seed at that index if the benchmark has its own list.
        num_envs: How many envs play at once, by default one a core.
        workers: As in `make_vec`.
        batched: Whether the policy takes the observations of all envs at once. Its `reset` then gets a
            mask of the envs that are starting.
        obs_stats: For `normalize_obs=True`: the policy's `RunningStats`, or the path of their file.
        video: A folder for a video of each episode. With a pattern or a list, each task gets a folder in it.
        **options: Options of `make`. Rewards are never normalised.

    Returns:
        A JSON-ready dict with the `task` and its `episodes`, each with a `seed`, `return`, `length`,
        `max_reward` and `success`. Under those last four keys it also has a `mean`, with the `low` and `high`
        of its 95% interval. `success` is None if the task reports none. For a pattern or a list, `tasks` has
        such a dict for each task, and the four keys have the means over all tasks.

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
        configs = [_checked_options(task, options) for task in task_names(name)]
        seeds = [reserved_seeds(each, seed, episodes) or range(seed, seed + episodes) for each in configs]
        stats, reports = obs_stats_state(obs_stats), []
        progress = closing.enter_context(progress_bar(total=episodes * len(configs)))
        for config, own_seeds in zip(configs, seeds, strict=True):
            task = config.task.name
            folder = "" if is_one_task(name) else safe_name(task)
            # Returns are in the task's own units.
            given: dict[str, Any] = {**options, "normalize_reward": False, "workers": workers}
            if folder and config.record:
                given["record"] = Path(config.record, folder)
            with api.make_vec(task, num_envs, **given) as envs:
                freeze_stats(runner_of(envs).description.stats, stats, policy)
                acting = (BatchedVectorPolicy if batched and callable(policy) else VectorPolicy)(policy, envs)
                rollout = VectorRollout(envs, acting, None if video is None else Path(video, folder))
                reports.append(task_report(task, own_seeds, rollout.run(own_seeds, progress.update)))
    return reports[0] if is_one_task(name) else joint_report(reports)


def _checked_options(task: str, options: dict[str, Any]) -> EnvConfig:
    """Resolve `make`'s options for a task, and refuse those under which it cannot be scored."""
    config = resolve(registry.find_task(task), options)
    if config.api != "gymnasium":
        raise ValueError("evaluate calls a policy as policy(obs, info), so it takes no api.")
    check_time_limit(config)
    return config
