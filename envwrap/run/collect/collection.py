"""The parent's side of `collect`: it checks the arguments, hands out attempts, and reports."""

import collections
import contextlib
import functools
import numbers
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envwrap.core.checks import check_bool, check_int
from envwrap.core.errors import ShortfallError
from envwrap.core.progress import progress_bar
from envwrap.run.collect import planning
from envwrap.run.collect.attempts import CRASHED, KEPT, Attempt, AttemptHandler, AttemptResult
from envwrap.run.collect.changed_defaults import settle_changed_defaults
from envwrap.run.collect.export import Destination
from envwrap.run.collect.folder import CollectionFolder, lock_folder
from envwrap.run.collect.noise import NoiseScale, split_noise
from envwrap.run.collect.scheduler import AttemptScheduler
from envwrap.run.executors import ExecutorConfig
from envwrap.run.jobs import Crashed
from envwrap.run.obs_stats import ObsStats, obs_stats_state
from envwrap.run.policies import Policy, policy_name
from envwrap.run.seeds import attempt_seeds
from envwrap.run.task_names import is_one_task, task_names
from envwrap.workers.commands import MakeHandler


def collect(
    name: str | Sequence[str],
    out: str | os.PathLike[str] | None = None,
    episodes: int = 1,
    *,
    policy: str | Policy = "expert",
    seed: int = 0,
    variations: int | str | None = None,
    offset: int = 0,
    attempts: int = 3,
    keep_failures: bool = False,
    expert_noise: NoiseScale | None = None,
    obs_stats: ObsStats | None = None,
    video: bool = False,
    format: str = "envwrap",
    overwrite: bool = False,
    dry_run: bool = False,
    workers: int | None = None,
    executor: str = "local",
    address: str | None = None,
    timeout: float | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Save demonstrations of each task and variation, or those that an earlier run left undone.

    The same call gives the same episodes for any workers, executor or interruptions, unless an attempt
    crashes. See docs/datasets/collecting.md.

    Args:
        name: A task, a pattern such as "tabletop_*", or a list of those.
        out: The dataset's folder. With a pattern or a list, each task gets a folder inside it.
        episodes: How many episodes to keep for each task and variation.
        policy: "expert", "random", "zero", "module:function", or a callable `policy(obs, info)`.
        seed: The seed of the run, from which each attempt's seed follows.
        variations: How many of each task's variations, by default all. "random" draws one for each episode.
        offset: The first variation.
        attempts: How many attempts are allowed for each episode wanted.
        keep_failures: Whether to keep episodes that end without success.
        expert_noise: The standard deviation of Gaussian noise that is added to each action, in the action's
            units: one number, one for each dimension, or a dict of those for a dict of actions. The noisy
            action is taken and recorded, and the policy's own is the info `expert_action`.
        obs_stats: For `normalize_obs=True`: the policy's `RunningStats`, or the path of their file.
        video: Whether to save a video of each episode, in the folder `videos`.
        format: The format of `out`: any that `convert` writes.
        overwrite: Whether to replace what envwrap wrote in `out`, rather than resume.
        dry_run: Whether to make the attempts and save nothing.
        workers: How many processes, by default one a core. 0 runs the attempts in this process, for
            debugging. On Ray, the most attempts under way.
        executor: "local" or "ray".
        address: The address of a Ray cluster. Without it, one is started on this machine.
        timeout: The seconds after which an attempt's worker is ended, and the attempt is made again.
        **options: Options of `make`.

    Returns:
        A dict for each task and variation: `task`, `variation`, `wanted`, the seeds that were `kept`,
        `failed` and `crashed`, the `reasons` by seed, and the format's `notes`.

    Raises:
        ShortfallError: If the attempts run out. It holds the report, and the kept episodes are saved.
        ValueError: If an argument is wrong, or `out` was collected with other settings.
        OSError: If `out` holds other files, or another run is collecting there.
        RuntimeError: If the policy raises. An env's exception arrives as itself, with notes that name
            the attempt and hold the worker's traceback.
    """
    episodes, seed = check_int("episodes", episodes), check_int("seed", seed, 0)
    max_attempts, offset = episodes * check_int("attempts", attempts), check_int("offset", offset, 0)
    overwrite, dry_run = check_bool("overwrite", overwrite), check_bool("dry_run", dry_run)
    keep_failures, video = check_bool("keep_failures", keep_failures), check_bool("video", video)
    if variations not in (None, planning.RANDOM_VARIATION):
        check_int(f'variations, if not "{planning.RANDOM_VARIATION}",', variations)
    if timeout is not None and not (isinstance(timeout, numbers.Real) and 0 < timeout < 1e9):
        raise ValueError(f"timeout must be a positive number of seconds; got {timeout!r}.")
    if timeout is not None and workers == 0:
        raise ValueError("A timeout ends the process of its attempt, so it cannot go with workers=0.")
    if not out and not dry_run:
        raise ValueError("Say where the episodes go, with out.")
    config, stats = ExecutorConfig(executor, workers, address), obs_stats_state(obs_stats)
    destination = Destination(Path(out or ""), format, is_one_task(name), overwrite)
    run_settings = {
        "policy": policy_name(policy),
        "seed": seed,
        "keep_failures": keep_failures or None,
        "video": video or None,
        "format": format,
        "variations": planning.RANDOM_VARIATION if variations == planning.RANDOM_VARIATION else None,
    }

    with contextlib.nullcontext() if dry_run else lock_folder(destination.root):
        schedulers, keywords, noises, to_export = [], {}, {}, []
        for task in sorted(task_names(name)):
            own_options, noises[task] = split_noise(task, options, expert_noise, policy)
            keywords[task], resolved = planning.task_options(task, own_options, policy)
            chosen, folder = planning.chosen_variations(resolved, variations, offset), None
            if chosen and not dry_run:
                settings = planning.env_settings(resolved, stats) | run_settings
                settings.setdefault("expert_noise", noises[task])
                settings = {key: value for key, value in settings.items() if value is not None}
                path = destination.folder_for(resolved)
                keywords[task], settings = settle_changed_defaults(
                    resolved, keywords[task], settings, path, overwrite
                )
                folder = CollectionFolder(path, settings, overwrite)
                to_export.append((resolved, folder.path))
            for variation in chosen:
                seed_of = attempt_seeds(resolved, seed, variation, max_attempts)
                schedulers.append(AttemptScheduler(task, variation, episodes, max_attempts, seed_of, folder))
        if not schedulers:
            raise ValueError(f"The offset {offset} lies past the last variation of every task.")
        saves = not dry_run
        make_handler = functools.partial(
            AttemptHandler, keywords, noises, policy, stats, keep_failures, saves, saves and video, timeout
        )
        _make_attempts(schedulers, config, make_handler)
        notes = {each.task.name: destination.export(each, path) for each, path in to_export}

    report = [scheduler.report() | {"notes": list(notes.get(scheduler.task, ()))} for scheduler in schedulers]
    if lacking := sum(max(scheduler.wanted - scheduler.kept, 0) for scheduler in schedulers):
        shortfall = f"{lacking:,} of {episodes * len(schedulers):,} episodes are lacking."
        raise ShortfallError(f"{shortfall} Raise attempts to try further.", report)
    return report


def _make_attempts(
    schedulers: list[AttemptScheduler], config: ExecutorConfig, make_handler: MakeHandler
) -> None:
    """Run attempts until no scheduler wants another. Earlier schedulers are served first."""
    for scheduler in schedulers:
        scheduler.number_episodes()
    by_key = {(scheduler.task, scheduler.variation): scheduler for scheduler in schedulers}
    unfinished = collections.deque(scheduler for scheduler in schedulers if scheduler.is_due())
    if not unfinished:
        return

    def next_attempt() -> Attempt | None:
        while unfinished and unfinished[0].is_over():
            unfinished.popleft()
        return next((scheduler.start() for scheduler in unfinished if scheduler.is_due()), None)

    total = sum(max(scheduler.wanted, scheduler.kept) for scheduler in schedulers)
    with (
        contextlib.closing(config.run(make_handler, next_attempt)) as results,
        progress_bar(total=total, initial=sum(scheduler.kept for scheduler in schedulers)) as progress,
    ):
        for attempt, result in results:
            outcome = AttemptResult(CRASHED, result.reason) if isinstance(result, Crashed) else result
            by_key[attempt.task, attempt.variation].finish(attempt, outcome)
            progress.update(outcome.status == KEPT)
