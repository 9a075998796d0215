"""A list of seeded episodes, played out in a vector env."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.batch import ALL, Info
from envwrap.data.video import AddFrame, video_file
from envwrap.run.collect.folder import episode_name
from envwrap.run.evaluate.policy_runners import driver_for
from envwrap.run.policies import Policy
from envwrap.run.rollout import EpisodeResult, success_in, watch
from envwrap.vector.batches import empty_rows, put
from envwrap.vector.vector_env import VectorEnv


def _new_frames(env: Any, _: None) -> list[Any]:
    """Beside the env: those from inside its last step, and the present one."""
    inside, env._frames = getattr(env, "_frames", []), []
    watch(env, lambda: env._frames.append(env.render()))
    return [*inside, env.render()]


@dataclasses.dataclass
class _Running:
    index: int
    closing: contextlib.ExitStack
    add_frame: AddFrame | None
    steps: int = 0
    total: float = 0.0


class SideBySide:
    """An env takes the next episode when its own ends, and rests once none is left.

    Every episode that starts is counted, so short ones are not favoured.
    """

    def __init__(self, envs: VectorEnv, policy: str | Policy, batched: bool, video: Path | None) -> None:
        self._envs, self._video, self._driver = envs, video, driver_for(envs, policy, batched)
        self._observations = empty_rows(envs.single_observation_space, envs.num_envs)
        self._infos: dict[int, Info] = {}
        self._running: dict[int, _Running] = {}

    def run(self, seeds: Sequence[int], on_end: Callable[[], Any]) -> list[EpisodeResult]:
        waiting, outcomes = enumerate(seeds), {}
        with contextlib.ExitStack() as on_error:
            on_error.push(self._abandon)
            self._begin(range(self._envs.num_envs), waiting)
            while self._running:
                ended = self._step()
                for row, outcome in ended.items():
                    episode = self._running.pop(row)
                    episode.closing.close()
                    outcomes[episode.index] = outcome
                    on_end()
                self._begin(list(ended), waiting)
        return [outcomes[index] for index in range(len(seeds))]

    def _abandon(self, *error: Any) -> None:
        for episode in self._running.values():
            episode.closing.__exit__(*error)

    def _begin(self, free: Sequence[int], waiting: Iterator[tuple[int, int]]) -> None:
        seeds = {}
        for row, (index, seed) in zip(free, itertools.islice(waiting, len(free)), strict=False):
            closing, seeds[row] = contextlib.ExitStack(), seed
            film, fps = None, self._envs.metadata.get("render_fps")
            if self._video:
                film = closing.enter_context(
                    video_file(self._video / f"{episode_name(None, index)}.mp4", fps)
                )
            self._running[row] = _Running(index, closing, film)
        if seeds:
            self._see(
                list(seeds), *self._envs._runner.reset(np.array(list(seeds)), list(seeds.values()), None)
            )
            self._driver.begin(seeds)

    def _step(self) -> dict[int, EpisodeResult]:
        rows = sorted(self._running)
        actions = self._driver.actions(rows, self._observations, self._infos)
        chosen = ALL if len(rows) == self._envs.num_envs else np.array(rows)
        observations, rewards, terminated, truncated, infos = self._envs._runner.step(chosen, actions)
        self._see(rows, observations, infos)
        ended = {}
        for place, row in enumerate(rows):
            episode = self._running[row]
            episode.steps, episode.total = episode.steps + 1, episode.total + float(rewards[place])
            if terminated[place] or truncated[place]:
                success = success_in(self._infos[row])
                ended[row] = EpisodeResult(episode.steps, episode.total, bool(terminated[place]), success)
        return ended

    def _see(self, rows: list[int], observations: Any, infos: Info) -> None:
        put(self._envs.single_observation_space, self._observations, rows, observations)
        self._infos.update({row: infos.get(row, {}) for row in rows})
        if self._video:
            for row, frames in zip(
                rows, self._envs._apply(_new_frames, dict.fromkeys(rows).items()), strict=True
            ):
                add_frame = self._running[row].add_frame
                assert add_frame
                for frame in frames:
                    add_frame(frame)
