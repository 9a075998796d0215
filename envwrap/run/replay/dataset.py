"""Replaying every episode of a recording: to check it, to make videos, or to save other observations."""

import contextlib
import dataclasses
import functools
import sys
from pathlib import Path
from typing import Any, NamedTuple

import envwrap
from envwrap.core.errors import ActionError, PhysicsError
from envwrap.core.extras import installed_version
from envwrap.core.progress import progress_bar
from envwrap.data.episode import Episode
from envwrap.data.formats.envwrap_hdf5 import header
from envwrap.data.formats.envwrap_hdf5.reader import open_episode
from envwrap.run.executors import ExecutorConfig
from envwrap.run.jobs import Crashed, EnvCache
from envwrap.run.replay import rerender
from envwrap.run.replay.verify import ReplayMismatch, make_for_replay, recipe_for_replay, verify_episode
from envwrap.run.rollout import record_video
from envwrap.run.scratch import EpisodeFiles, ScratchFolder, write_atomically
from envwrap.workers.errors import noting_errors


class ReplayResult(NamedTuple):
    """What the replay of one episode found. `problem` is None if it went as recorded."""

    steps: int = 0
    total_reward: float = 0.0
    problem: str | None = None
    versions: tuple[str, ...] = ()
    """How the libraries here differ from those that recorded it."""


def _installed_version(library: str) -> str:
    """Return a library's version, or "not installed"."""
    return envwrap.__version__ if library == "envwrap" else installed_version(library) or "not installed"


def _version_changes(episode: Episode) -> tuple[str, ...]:
    """Return a phrase for each library whose version is not the one that recorded the episode."""
    recorded = episode.meta.get("versions", {})
    versions = [(name, was, _installed_version(name)) for name, was in recorded.items()]
    return tuple(f"{name} was {was}, and is now {now}" for name, was, now in versions if was != now)


@dataclasses.dataclass
class _ReplayHandler:
    """The handler that replays one episode file. `changes` are options that replace the recorded ones."""

    exact: bool
    changes: dict[str, Any]
    saves_episode: bool
    saves_video: bool
    imported: frozenset[str]
    """The modules of the user's process."""

    def __post_init__(self) -> None:
        self._scratch, self._as_recorded, self._changed = ScratchFolder(self.close), EnvCache(), EnvCache()

    def close(self) -> None:
        self._changed.close()
        self._as_recorded.close()

    def __call__(self, file: Path) -> tuple[ReplayResult, EpisodeFiles]:
        episode = open_episode(header.read_header(file.parent), file)
        total = 0.0 if episode.rewards is None else float(episode.rewards.sum())
        result = ReplayResult(len(episode), total, None, _version_changes(episode))
        if not episode.meta.get("recipe"):
            return result._replace(problem="it has no recipe, so its env cannot be built"), EpisodeFiles()
        if episode.start is None and episode.meta.get("seed") is None:
            return result._replace(problem="it has neither a starting state nor a seed"), EpisodeFiles()
        try:
            with noting_errors(f"In the replay of {file}."), self._scratch:
                self._replay(episode)
                return result, self._scratch.read_files()
        except (ReplayMismatch, ActionError, PhysicsError) as error:
            return result._replace(problem=str(error)), EpisodeFiles()

    def _replay(self, episode: Episode) -> None:
        """Replay an episode as recorded, and then with the changes if anything is to be saved.

        Only the first replay can be compared with the recorded observations.
        """
        recipe = recipe_for_replay(episode, self.imported)
        options = rerender.changed_options(recipe, self.changes)
        env = self._as_recorded.get(recipe, lambda: make_for_replay(recipe))
        for _ in verify_episode(env, episode, self.exact):
            pass
        if self.saves_episode or self.saves_video:
            options = options.replace(record=str(self._scratch.path) if self.saves_episode else None)
            env = self._changed.get(recipe, lambda: rerender.build_env(options))
            with record_video(env, self._scratch.video if self.saves_video else None) as capture_frame:
                rerender.rerender_episode(env, episode, capture_frame)


def _episode_files(root: Path) -> list[Path]:
    """Return the episode files of one recording, or of a collection with a folder for each task."""
    if not root.exists():
        raise FileNotFoundError(f"There is no dataset at {root}.")
    inside = sorted(path.parent for path in root.glob(f"*/{header.NAME}"))
    folders = inside if inside and not (root / header.NAME).exists() else [root]
    for folder in folders:
        header.read_header(folder)
    files = [path for folder in folders for path in sorted(folder.glob("[!.]*.h5"))]
    if not files:
        raise ValueError(f"{root} holds no episode.")
    return files


def _save(files: EpisodeFiles, name: Path, out: Path | None, video: Path | None) -> None:
    """Write a replayed episode and its video, under the original's `name`."""
    if out and files.header and files.episode:
        header_path = out / name.with_name(header.NAME)
        if header_path.exists() and header_path.read_bytes() != files.header:
            raise ValueError(f"{name} comes out with other spaces than the episodes before it.")
        write_atomically(header_path, files.header)
        write_atomically(out / name, files.episode)
    if video and files.video:
        write_atomically(video / name.with_suffix(".mp4"), files.video)


def replay(
    root: Path,
    exact: bool,
    changes: dict[str, Any],
    out: Path | None,
    video: Path | None,
    max_episodes: int | None,
    workers: int | None,
) -> dict[Path, ReplayResult]:
    """Replay a dataset, and return each episode's result by its path within `root`.

    An episode that differs from its recording is not saved, and gets no video.

    Args:
        root: A recording, or a collection with a folder for each task.
        exact: Whether differences as small as rounding count too.
        changes: Options of `make` that change what is observed.
        out: A new or empty folder for the episodes with those observations.
        video: A folder for a video of each episode.
        max_episodes: How many episodes to replay, or None for all.
        workers: How many processes, or None for one a core. 0 replays in this process.
    """
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FileExistsError(f"{out} is in use. Save the episodes in a new or empty folder.")
    files, outcomes = _episode_files(root)[:max_episodes], {}
    remaining, config = iter(files), ExecutorConfig("local", workers)
    imported = frozenset(sys.modules)
    make_handler = functools.partial(_ReplayHandler, exact, changes, bool(out), bool(video), imported)
    with contextlib.closing(config.run(make_handler, lambda: next(remaining, None))) as results:
        for file, result in progress_bar(results, total=len(files)):
            if isinstance(result, Crashed):
                outcomes[file] = ReplayResult(problem=result.reason)
            else:
                outcomes[file], made = result
                _save(made, file.relative_to(root), out, video)
    return {file.relative_to(root): outcomes[file] for file in files}
