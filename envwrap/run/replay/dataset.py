"""`replay`: every episode of a recording again, to check it, film it or observe it anew."""

import collections
import dataclasses
import functools
import importlib.metadata
import itertools
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

import envwrap
from envwrap import registry
from envwrap.core.errors import ActionError, PhysicsError
from envwrap.data.episode import Episode
from envwrap.data.formats.envwrap_hdf5 import header
from envwrap.data.formats.envwrap_hdf5.reader import open_episode
from envwrap.run.executors import machines
from envwrap.run.jobs import Crashed, close_envs, kept_env, results
from envwrap.run.replay import rerender
from envwrap.run.replay.verify import Strayed, make_for_replay, retrace
from envwrap.run.rollout import record_video
from envwrap.run.scratch import Files, Scratch, write_whole


class Replayed(NamedTuple):
    steps: int = 0
    total_reward: float = 0.0
    problem: str | None = None
    versions: tuple[str, ...] = ()
    """How the libraries here differ from those that recorded it."""


@functools.cache
def _installed(library: str) -> str:
    try:
        return envwrap.__version__ if library == "envwrap" else importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _other_versions(episode: Episode) -> tuple[str, ...]:
    recorded = episode.meta.get("versions", {}).items()
    return tuple(
        f"{name} was {was}, and is now {_installed(name)}"
        for name, was in recorded
        if was != _installed(name)
    )


@dataclasses.dataclass
class _Replayer:
    exact: bool
    changes: dict[str, Any]
    saves: bool
    films: bool

    @functools.cached_property
    def _scratch(self) -> Scratch:
        return Scratch()

    def __call__(self, file: Path) -> tuple[Replayed, Files]:
        episode = open_episode(header.read_header(file.parent), file)
        total = 0.0 if episode.rewards is None else float(episode.rewards.sum())
        about = Replayed(len(episode), total, None, _other_versions(episode))
        if not episode.meta.get("recipe"):
            return about._replace(problem="it has no recipe, so its env cannot be built"), Files()
        if episode.start is None and episode.meta.get("seed") is None:
            return about._replace(problem="it has neither a starting state nor a seed"), Files()
        with self._scratch:
            try:
                self._replay(episode, episode.meta["recipe"])
            except (Strayed, ActionError, PhysicsError) as error:
                close_envs()  # or the next reset would save half an episode
                return about._replace(problem=str(error)), Files()
            return about, self._scratch.files()

    def _replay(self, episode: Episode, recipe: dict[str, Any]) -> None:
        """First as recorded: new observations could not show that the physics has gone astray."""
        try:
            registry.find_task(recipe["name"])
        except ValueError as error:
            hint = "A task of your own needs an entry point, for the command line to know it"
            raise ValueError(f"{error} {hint}: see docs/extending.md.") from None
        options = rerender.changed_options(recipe, self.changes)
        env = kept_env(recipe, functools.partial(make_for_replay, recipe))
        collections.deque(retrace(env, episode, self.exact), maxlen=0)
        if self.saves or self.films:
            options = dataclasses.replace(options, record=str(self._scratch.folder) if self.saves else None)
            env = kept_env(recipe, functools.partial(rerender.build, options), slot="changed")
            with record_video(env, self._scratch.video if self.films else None) as shoot:
                rerender.reobserve(env, episode, shoot)


def _episode_files(root: Path) -> list[Path]:
    """Of one recording, or of a collection with a folder for each task."""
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


def _save(files: Files, name: Path, out: Path | None, video: Path | None) -> None:
    if out and files.header and files.episode:
        spaces = out / name.with_name(header.NAME)
        if spaces.exists() and spaces.read_bytes() != files.header:
            raise ValueError(f"{name} comes out with other spaces than the episodes before it.")
        write_whole(spaces, files.header)
        write_whole(out / name, files.episode)
    if video and files.video:
        write_whole(video / name.with_suffix(".mp4"), files.video)


def replay(
    root: Path,
    exact: bool,
    changes: dict[str, Any],
    out: Path | None,
    video: Path | None,
    max_episodes: int | None,
    workers: int | None,
) -> dict[Path, Replayed]:
    """By each file's path within `root`. An episode that strays is neither saved nor filmed."""
    if changes and not (out or video):
        raise ValueError(f"{next(iter(changes))} has no effect without --out or --video.")
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FileExistsError(f"{out} is in use. Give --out a new or empty folder.")
    files, found = _episode_files(root)[:max_episodes], {}
    remaining = itertools.chain(files, itertools.repeat(None))
    with (
        machines("local", workers, None).start(_Replayer(exact, changes, bool(out), bool(video))) as executor,
        tqdm(total=len(files), unit="episode", disable=None, leave=False) as progress,
    ):
        for file, result in results(executor, lambda: next(remaining)):
            found[file], made = (
                (Replayed(problem=result.reason), Files()) if isinstance(result, Crashed) else result
            )
            _save(made, file.relative_to(root), out, video)
            progress.update()
    return {file.relative_to(root): found[file] for file in files}
