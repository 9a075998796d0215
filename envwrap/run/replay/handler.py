"""The worker's side of `replay`: one episode."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import envwrap
from envwrap.core.batch import Step
from envwrap.core.errors import ActionError, PhysicsError
from envwrap.core.extras import installed_version
from envwrap.core.simulator import Env
from envwrap.data.episode import Episode
from envwrap.data.formats.envwrap_hdf5 import header
from envwrap.data.formats.envwrap_hdf5.reader import open_episode
from envwrap.run.jobs import EnvCache
from envwrap.run.replay import rerender
from envwrap.run.replay.gltf.capture import record_gltf
from envwrap.run.replay.relabel import NotRelabelled, Sibling, sibling_recipe
from envwrap.run.replay.verify import (
    ReplayMismatch,
    StepChecker,
    make_for_replay,
    recipe_for_replay,
    verify_episode,
)
from envwrap.run.rollout import record_video
from envwrap.run.scratch import EpisodeFiles, ScratchFolder
from envwrap.workers.errors import noting_errors


class ReplayJob(NamedTuple):
    """One episode's file. Its `contents` come along if the worker may be on another machine."""

    file: Path
    contents: EpisodeFiles | None = None


class ReplayResult(NamedTuple):
    """What the replay of one episode found and made. `problem` is None if it went as recorded."""

    steps: int = 0
    total_reward: float = 0.0
    problem: str | None = None
    versions: tuple[str, ...] = ()
    """How the libraries here differ from those that recorded it."""
    pictures: str | None = None
    """Which version of envwrap drew its pictures, if this one draws them otherwise."""
    files: EpisodeFiles = EpisodeFiles()
    gltf: bytes | None = None


def _installed_version(library: str) -> str:
    """Return a library's version, or "not installed"."""
    return envwrap.__version__ if library == "envwrap" else installed_version(library) or "not installed"


def _version_changes(episode: Episode) -> tuple[str, ...]:
    """Return a phrase for each library whose version is not the one that recorded the episode."""
    recorded = episode.meta.get("versions", {})
    versions = [(name, was, _installed_version(name)) for name, was in recorded.items()]
    return tuple(f"{name} was {was}, and is now {now}" for name, was, now in versions if was != now)


@contextlib.contextmanager
def _opened(job: ReplayJob) -> Iterator[Episode]:
    """Open a job's episode for a `with` block."""
    file, contents = job
    with contextlib.ExitStack() as closing:
        if contents:
            file = Path(closing.enter_context(tempfile.TemporaryDirectory(prefix="envwrap-")), file.name)
            file.write_bytes(contents.episode or b"")
            file.with_name(header.NAME).write_bytes(contents.header or b"")
        yield open_episode(header.read_header(file.parent), file)


@dataclasses.dataclass
class ReplayHandler:
    """The handler that replays one episode. `changes` are options that replace the recorded ones."""

    exact: bool
    changes: dict[str, Any]
    task: str | None
    task_options: dict[str, Any]
    saves_episode: bool
    saves_video: bool
    saves_gltf: bool
    imported: frozenset[str]
    """The modules of the user's process."""

    def __post_init__(self) -> None:
        self._scratch, self._as_recorded, self._changed = ScratchFolder(self.close), EnvCache(), EnvCache()
        self._sibling: tuple[dict[str, Any], Sibling] | None = None  # with the recipe that it is for

    def close(self) -> None:
        self._changed.close()
        self._as_recorded.close()
        self._close_sibling()

    def _close_sibling(self) -> None:
        if self._sibling:
            self._sibling[1].close()
        self._sibling = None

    def __call__(self, job: ReplayJob) -> ReplayResult:
        with noting_errors(f"In the replay of {job.file}."), _opened(job) as episode:
            total = 0.0 if episode.rewards is None else float(episode.rewards.sum())
            result = ReplayResult(len(episode), total, None, _version_changes(episode))
            if not episode.meta.get("recipe"):
                return result._replace(problem="it has no recipe, so its env cannot be built")
            if episode.start is None and episode.meta.get("seed") is None:
                return result._replace(problem="it has neither a starting state nor a seed")
            try:
                with self._scratch:
                    return self._replay(episode, result)
            except (ReplayMismatch, NotRelabelled, ActionError, PhysicsError) as error:
                return result._replace(problem=str(error))

    def _replay(self, episode: Episode, result: ReplayResult) -> ReplayResult:
        """Replay an episode as recorded, and then with the changes if there is anything new to give.

        Only the first replay can be compared with the recorded observations.
        """
        recipe = recipe_for_replay(episode, self.imported)
        wanted = recipe if self.task is None else sibling_recipe(recipe, self.task, self.task_options)
        options = rerender.changed_options(wanted, self.changes)
        sibling = None if self.task is None else self._sibling_for(recipe, wanted)
        as_recorded = self._as_recorded.get(recipe, lambda: make_for_replay(recipe))
        positions = []
        for checker in verify_episode(as_recorded, episode, self.exact):
            positions.append(sibling and sibling.positions(as_recorded))
            result = result._replace(pictures=checker.redrawn)
        if not (sibling or self.saves_episode or self.saves_video or self.saves_gltf):
            return result
        options = options.replace(record=str(self._scratch.path) if self.saves_episode else None)
        env: Env = self._changed.get(recipe, lambda: rerender.build_env(options))
        check: Callable[[int, Step], None] = StepChecker(episode, exact=False).check_result
        if sibling:
            sibling.prepare(episode)
            check = lambda step, _: sibling.check_positions(step, env, positions[step])  # noqa: E731
        gltf = self._scratch.path / ".episode.glb"
        with (
            record_video(env, self._scratch.video if self.saves_video else None) as film,
            record_gltf(env, gltf if self.saves_gltf else None, film) as capture_frame,
        ):
            rewards = rerender.rerender_episode(env, episode, capture_frame, check)
        if sibling:
            result = result._replace(steps=len(rewards), total_reward=float(np.sum(rewards)))
        return result._replace(
            files=self._scratch.read_files(), gltf=gltf.read_bytes() if self.saves_gltf else None
        )

    def _sibling_for(self, recipe: dict[str, Any], wanted: dict[str, Any]) -> Sibling:
        """Return the last `Sibling` if it was for the same recipe, and otherwise a new one."""
        if self._sibling is None or self._sibling[0] != recipe:
            self._close_sibling()
            self._sibling = recipe, Sibling(recipe, wanted)
        return self._sibling[1]
