"""Saving episodes as they happen."""

import os
from typing import Any

import numpy as np

from envwrap.core.batch import Info, Step, discount_of
from envwrap.core.errors import whole_number
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space, map_leaves
from envwrap.data.formats.native.episode_writer import EpisodeWriter
from envwrap.data.formats.native.writer import DatasetWriter
from envwrap.wrappers import snapshots
from envwrap.wrappers.base import Wrapper
from envwrap.wrappers.checked import checked_action
from envwrap.wrappers.recipes import recipe_or_none


class Recorder(Wrapper):
    """Writes one episode in `every`, starting with the first, to a folder that `envwrap.load` reads."""

    only_watches = True

    def __init__(self, env: Env, folder: str | os.PathLike[str], every: int = 1) -> None:
        super().__init__(env)
        self._every = whole_number("record_every", every)
        self._dataset = DatasetWriter(folder, env.observation_space, env.action_space)
        self._open: dict[Any, EpisodeWriter] = {}
        self._episodes = np.zeros(self.batch.shape, int)  # that have taken a step
        self._fresh: set[Any] = set()  # the envs whose episode has not
        self._seen_space, self._taken_space = env.observation_space, env.action_space
        self.trusts_actions = False
        """Whether a guard further out has already checked and cast them."""

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._cut_short()
        observation, info = self.env.reset(seed=seed, options=options)
        for row, place in self.batch.each():
            own_info = self.batch.info_of(dict(info), row)
            self._begin(
                row, self._part(self._seen_space, observation, place), self.batch.pick(seed, place), own_info
            )
        return observation, info

    def resume(self, ended: bool) -> None:
        self._cut_short()
        for row, _ in self.batch.each(not ended):
            self._begin(row, self.current_observation(), None, {})

    def _begin(self, row: Any, observation: Any, seed: int | None, info: Info) -> None:
        self._fresh.add(row)
        if self._episodes[row] % self._every == 0:
            with self.batch.only(row):
                start = snapshots.take(self.env, ended=False) if snapshots.declares_state(self.env) else None
            about = {"seed": seed, "recipe": recipe_or_none(self.env), "fps": self.metadata.get("render_fps")}
            self._open[row] = self._dataset.begin(observation, {**about, "reset_info": info}, start)

    def step(self, action: Any) -> Step:
        batch = self.batch
        if self._dataset.forked():
            self._open.clear()
        # The env must take exactly the action that is stored.
        action = action if self.trusts_actions else checked_action(self._taken_space, action)
        recording = []
        for row, place in batch.each():
            if row in self._open:
                recording.append((row, place))
                self._open[row].stage(self._part(self._taken_space, action, place))
        result = observation, reward, terminated, truncated, info = self.env.step(action)
        if self._fresh:
            for row, _ in batch.each():
                self._episodes[row] += row in self._fresh
                self._fresh.discard(row)
        for row, place in recording:
            own_info = batch.info_of(dict(info), row) if info else info
            ends = bool(batch.pick(terminated, place)), bool(batch.pick(truncated, place))
            own = self._part(self._seen_space, observation, place), batch.pick(reward, place)
            self._open[row].add(*own, discount_of(ends[0], own_info), own_info)
            if any(ends):
                self._dataset.finish(self._open.pop(row), *ends)
        if self._dataset.waiting:
            self._dataset.save_waiting()
        return result

    def _part(self, space: Space, value: Any, place: Any) -> Any:
        return value if place == () else map_leaves(lambda _, array: array[place], space, value)

    def _cut_short(self, everywhere: bool = False) -> None:
        if self._dataset.forked():
            self._open.clear()
        for row in (
            list(self._open) if everywhere else [row for row, _ in self.batch.each() if row in self._open]
        ):
            self._dataset.finish(self._open.pop(row), terminated=False, truncated=True)
        self._dataset.save_waiting()

    def close(self) -> None:
        try:
            self._cut_short(everywhere=True)
        finally:
            self._dataset.close()
            super().close()
