"""`collect`: demonstrations on disk."""

import collections
import contextlib
import fcntl
import numbers
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from envwrap.core.checks import check_bool, check_int
from envwrap.core.errors import ShortfallError
from envwrap.run.collect import planning
from envwrap.run.collect.attempts import CRASHED, KEPT, Attempt, Attempter, Result
from envwrap.run.collect.export import Destination
from envwrap.run.collect.folder import Store
from envwrap.run.collect.scheduler import Stream
from envwrap.run.executors import Machines, machines
from envwrap.run.jobs import Crashed, results
from envwrap.run.obs_stats import Statistics, statistics_state
from envwrap.run.policies import Policy, policy_name
from envwrap.run.seeds import attempt_seeds

_MOST_EPISODES = 10_000_000  # their names have seven digits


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
    obs_stats: Statistics = None,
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
    """Save `episodes` demonstrations of each task and variation, or the rest. See `docs/collecting.md`.

    Further keywords are `make`'s. The report has an entry for each task and variation, with the seeds that
    were `kept`, `failed` and `crashed`. If episodes are lacking, a `ShortfallError` carries it.
    """
    episodes, seed = check_int("episodes", episodes, most=_MOST_EPISODES), check_int("seed", seed, 0)
    limit, offset = episodes * check_int("attempts", attempts), check_int("offset", offset, 0)
    overwrite, dry_run = check_bool("overwrite", overwrite), check_bool("dry_run", dry_run)
    keep_failures, video = check_bool("keep_failures", keep_failures), check_bool("video", video)
    if variations not in (None, planning.DRAWN):
        check_int(f'variations, if not "{planning.DRAWN}",', variations)
    if timeout is not None and not (isinstance(timeout, numbers.Real) and 0 < timeout < 1e9):
        raise ValueError(f"timeout must be a positive number of seconds; got {timeout!r}.")
    if not out and not dry_run:
        raise ValueError("Say where the episodes go, with out.")
    where, statistics = machines(executor, workers, address), statistics_state(obs_stats)
    destination = Destination(Path(out or ""), format, planning.is_one_task(name), overwrite)
    shared = {
        "policy": policy_name(policy),
        "seed": seed,
        "keep_failures": keep_failures or None,
        "video": video or None,
        "format": format,
        "variations": planning.DRAWN if variations == planning.DRAWN else None,
    }

    with contextlib.nullcontext() if dry_run else _locked(destination.root):
        streams, keywords, stores = [], {}, []
        for task in planning.task_names(name):
            keywords[task], resolved = planning.task_options(task, options, policy)
            chosen, store = planning.chosen_variations(resolved, variations, offset), None
            if chosen and not dry_run:
                settings = planning.env_settings(resolved, statistics) | shared
                settings = {key: value for key, value in settings.items() if value is not None}
                store = Store(destination.folder_for(resolved), settings, overwrite)
                stores.append((resolved, store))
            for variation in chosen:
                seed_of = attempt_seeds(resolved, seed, variation, limit)
                streams.append(Stream(task, variation, episodes, limit, seed_of, store))
        if not streams:
            raise ValueError(f"The offset {offset} lies past the last variation of every task.")
        _run(
            streams,
            where,
            Attempter(keywords, policy, statistics, keep_failures, not dry_run, video, timeout),
        )
        notes = {resolved.task.name: destination.export(resolved, store.folder) for resolved, store in stores}

    report = [stream.report() | {"notes": list(notes.get(stream.task, ()))} for stream in streams]
    if lacking := sum(max(stream.wanted - stream.kept, 0) for stream in streams):
        message = (
            f"{lacking:,} of {episodes * len(streams):,} episodes are lacking. Raise attempts to try further."
        )
        raise ShortfallError(message, report)
    return report


def _run(streams: list[Stream], where: Machines, attempter: Attempter) -> None:
    for stream in streams:
        stream.settle()
    by_key = {(stream.task, stream.variation): stream for stream in streams}
    unfinished = collections.deque(stream for stream in streams if stream.is_due())
    if not unfinished:
        return

    def next_attempt() -> Attempt | None:
        while unfinished and unfinished[0].is_over():
            unfinished.popleft()
        return next((stream.start() for stream in unfinished if stream.is_due()), None)

    total, done = sum(max(s.wanted, s.kept) for s in streams), sum(stream.kept for stream in streams)
    with (
        where.start(attempter) as executor,
        tqdm(total=total, initial=done, unit="episode", disable=None, leave=False) as progress,
    ):
        for attempt, result in results(executor, next_attempt):
            outcome = Result(CRASHED, result.reason) if isinstance(result, Crashed) else result
            by_key[attempt[:2]].finish(attempt, outcome)
            progress.update(outcome.status == KEPT)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two runs in one folder would give two episodes one number."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"Cannot collect into {folder}: it is a file.")
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BlockingIOError(f"Another run is collecting into {folder}.") from None
        try:
            yield
        finally:
            (folder / ".lock").unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # unless they are empty
                for path in made:
                    path.rmdir()
