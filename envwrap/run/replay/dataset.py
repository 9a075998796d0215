"""The parent's side of `replay`: it checks the arguments, hands out episodes, and saves what comes back."""

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any

from envwrap import registry
from envwrap.core.checks import check_bool, check_int, check_path
from envwrap.core.extras import require_installed
from envwrap.core.progress import progress_bar
from envwrap.data.formats.envwrap_hdf5 import header, listing
from envwrap.options import OPTIONS
from envwrap.run.executors import ExecutorConfig
from envwrap.run.jobs import Crashed
from envwrap.run.replay.handler import ReplayHandler, ReplayJob, ReplayResult
from envwrap.run.scratch import EpisodeFiles, write_atomically


class ReplayError(ValueError):
    """Some episodes do not replay as recorded. `report` is what `replay` would have returned."""

    def __init__(self, message: str, report: list[dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.report = report or []


def _episode_files(root: Path) -> list[Path]:
    """Return the episode files of one recording, or of a collection with a folder for each task."""
    if not root.exists():
        raise FileNotFoundError(f"There is no dataset at {root}.")
    inside = sorted(path.parent for path in root.glob(f"*/{header.NAME}"))
    folders = inside if inside and not (root / header.NAME).exists() else [root]
    for folder in folders:
        header.read_header(folder)
    files = [path for folder in folders for path in listing.episode_files(folder)]
    if not files:
        raise ValueError(f"{root} holds no episode.")
    return files


def _job_with_contents(file: Path) -> ReplayJob:
    return ReplayJob(file, EpisodeFiles(file.with_name(header.NAME).read_bytes(), file.read_bytes()))


def _save(result: ReplayResult, name: Path, out: Path | None, video: Path | None, gltf: Path | None) -> None:
    """Write a replayed episode, its video and its glTF file, under the original's `name`."""
    files = result.files
    if out and files.header and files.episode:
        header_path = out / name.with_name(header.NAME)
        if header_path.exists() and header_path.read_bytes() != files.header:
            raise ValueError(f"{name} comes out with other spaces than the episodes before it.")
        write_atomically(header_path, files.header)
        write_atomically(out / name, files.episode)
    if video and files.video:
        write_atomically(video / name.with_suffix(".mp4"), files.video)
    if gltf and result.gltf:
        write_atomically(gltf / name.with_suffix(".glb"), result.gltf)


def _absolute(name: str, path: object) -> Path:
    return Path(check_path(name, path)).expanduser().absolute()


def _split_options(options: dict[str, Any], task: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the changes to what is observed, and the options that are a sibling task's own."""
    changes = {name: value for name, value in options.items() if value is not None}
    if task is None:
        return changes, {}
    shown = (*OPTIONS, *registry.find_task(task).observation_options)
    own = {name: changes.pop(name) for name in list(changes) if name not in shown}
    return changes, own


def replay(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    task: str | None = None,
    check: bool = False,
    video: str | os.PathLike[str] | None = None,
    gltf: str | os.PathLike[str] | None = None,
    max_episodes: int | None = None,
    workers: int | None = None,
    executor: str = "local",
    address: str | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Step a recording's actions again: to check it, or to save it with other observations or rewards.

    Each episode is first replayed with its recorded settings. If the result differs, nothing is saved of it.
    See docs/datasets/replaying.md.

    Args:
        path: A recording, or a collection with a folder for each task.
        out: A new or empty folder for the replayed episodes.
        task: A task with the same physics, whose rewards the episodes get.
        check: Whether differences as small as rounding count too.
        video: A folder for a video of each episode.
        gltf: A folder for an animated glTF file of each episode, which Blender imports.
        max_episodes: Replay only so many episodes, from the first.
        workers: How many processes, by default one a core. 0 replays in this process. On Ray, the most
            episodes under way.
        executor: "local" or "ray".
        address: The address of a Ray cluster. Without it, one is started on this machine.
        **options: Options of `make` that change only what is observed, and the options of `task`.

    Returns:
        A dict for each episode: `episode` (its file, within `path`), `length`, `return`, `problem` (None if
        it replayed as recorded), `versions` (a phrase for each library whose version has changed) and
        `pictures` (None, or which version of envwrap drew them if this one draws them otherwise).

    Raises:
        ValueError: If an argument is wrong, or `task` is no sibling. Also if any episode has a problem: the
            others are then saved, and the error's attribute `report` is the list above.
        OSError: If there is no recording at `path`, or `out` is in use.
    """
    root, check = _absolute("path", path), check_bool("check", check)
    folders = {"out": out, "video": video, "gltf": gltf}
    out, video, gltf = (None if each is None else _absolute(name, each) for name, each in folders.items())
    count = None if max_episodes is None else check_int("max_episodes", max_episodes)
    config, (changes, task_options) = (
        ExecutorConfig(executor, workers, address),
        _split_options(options, task),
    )
    saves = bool(out), bool(video), bool(gltf)
    if changes and not any(saves):
        raise ValueError(f"{next(iter(changes))} has no effect without out, video or gltf.")
    if gltf:
        require_installed("pygltflib", "gltf")
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FileExistsError(f"{out} is in use. Save the episodes in a new or empty folder.")

    files, rows = _episode_files(root)[:count], {}
    jobs = map(_job_with_contents if executor == "ray" else ReplayJob, files)
    imported = frozenset(sys.modules)
    make_handler = functools.partial(ReplayHandler, check, changes, task, task_options, *saves, imported)
    with contextlib.closing(config.run(make_handler, lambda: next(jobs, None))) as results:
        for job, outcome in progress_bar(results, total=len(files)):
            result = ReplayResult(problem=outcome.reason) if isinstance(outcome, Crashed) else outcome
            _save(result, name := job.file.relative_to(root), out, video, gltf)
            rows[job.file] = {
                "episode": str(name),
                "length": result.steps,
                "return": result.total_reward,
                "problem": result.problem,
                "versions": list(result.versions),
                "pictures": result.pictures,
            }
    report = [rows[file] for file in files]
    if failed := [row for row in report if row["problem"]]:
        left_out = ", and were left out" if any(saves) else ""
        message = f"{len(failed):,} of {len(files):,} episodes do not replay as recorded{left_out}."
        raise ReplayError(f"{message} The first is {failed[0]['episode']}: {failed[0]['problem']}.", report)
    return report
