"""Saving episodes as they happen."""

import itertools
import os
from typing import Any

import numpy as np

from envwrap.core.batch import Info, Step, discount_of
from envwrap.core.checks import check_int
from envwrap.core.simulator import Env
from envwrap.core.spaces import EMBEDDING_KEY, Space
from envwrap.core.tree import get_in, leaves, map_leaves
from envwrap.data.formats.envwrap_hdf5.episode_writer import EpisodeWriter
from envwrap.data.formats.envwrap_hdf5.writer import DatasetWriter
from envwrap.embed.windows import Track
from envwrap.wrappers import snapshots
from envwrap.wrappers.action_repeat import ActionRepeat
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.recipes import unwatched_recipe
from envwrap.wrappers.validate import check_action
from envwrap.wrappers.video_embedding import VideoEmbedding, find_embedding


def _recipe(env: Env) -> dict[str, Any] | None:
    """A recording holds each step's vector, however it was computed, and replays on any device."""
    recipe = unwatched_recipe(env)
    return (
        recipe | {"embed_deferred": False, "embed_device": None} if recipe and "embed" in recipe else recipe
    )


def _deferred_embedding(env: Env) -> VideoEmbedding | None:
    """If there is one, each of its frames must belong to one recorded observation."""
    embedding = find_embedding(env)
    if embedding is None or not embedding._deferred:
        return None
    vector = get_in(embedding.observation_space, (EMBEDDING_KEY,))
    for layer in itertools.takewhile(lambda layer: layer is not embedding, layers(env)):
        intact = dict(leaves(layer.observation_space)).get((EMBEDDING_KEY,)) == vector
        if not intact or not isinstance(layer, Wrapper) or isinstance(layer, ActionRepeat):
            raise ValueError(
                f"Deferred embeddings cannot be recorded through {type(layer).__name__}. "
                "Record inside it, or embed at each step."
            )
    return embedding


class Recorder(Wrapper):
    """Writes one episode in `every`, starting with the first, to a folder that `envwrap.load` reads."""

    _only_watches = True
    _observer: Any = None

    def __init__(self, env: Env, folder: str | os.PathLike[str], every: int = 1) -> None:
        super().__init__(env)
        self._every = check_int("record_every", every)
        self._deferring = _deferred_embedding(env)
        self._tracks: dict[Any, tuple[Track, int]] = {}  # with the frame at which the recording began
        late = [(EMBEDDING_KEY,)] if self._deferring else []
        self._seen_space, self._taken_space = (self._observer or env).observation_space, env.action_space
        self._dataset = DatasetWriter(folder, self._seen_space, self._taken_space, late)
        self._open: dict[Any, EpisodeWriter] = {}
        self._episodes = np.zeros(self.env_batch.shape, int)  # that have taken a step
        self._fresh: set[Any] = set()  # the envs whose episode has not
        self._trusts_actions = False
        """Whether a guard further out has already checked and cast them."""

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._truncate_episode()
        observation, info = self.env.reset(seed=seed, options=options)
        seen = self._observer._current_observation() if self._observer else observation
        for row, place in self.env_batch.each():
            own_info = self.env_batch.info_of(dict(info), row)
            self._begin(
                row, self._part(self._seen_space, seen, place), self.env_batch.take(seed, place), own_info
            )
        return observation, info

    def _resume(self, ended: bool) -> None:
        self._truncate_episode()
        for row, _ in self.env_batch.each(not ended):
            self._begin(row, (self._observer or self)._current_observation(), None, {})

    def _begin(self, row: Any, observation: Any, seed: int | None, info: Info) -> None:
        self._fresh.add(row)
        if self._episodes[row] % self._every == 0:
            with self.env_batch._select(row):
                start = (
                    snapshots.take_snapshot(self.env, ended=False)
                    if snapshots.declares_state(self.env)
                    else None
                )
            about = {"seed": seed, "recipe": _recipe(self.env), "fps": self.metadata.get("render_fps")}
            self._open[row] = self._dataset.begin(observation, {**about, "reset_info": info}, start)
            if self._deferring:
                track = self._deferring._track(row)
                self._tracks[row] = track, track.seen - 1

    def step(self, action: Any) -> Step:
        batch = self.env_batch
        if self._dataset.forked():
            self._open.clear()
        # The env must take exactly the action that is stored.
        action = action if self._trusts_actions else check_action(self._taken_space, action)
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
        if self._observer and recording:
            observation = self._observer._current_observation()
        ended = {}
        for row, place in recording:
            own_info = batch.info_of(dict(info), row) if info else info
            ends = bool(batch.take(terminated, place)), bool(batch.take(truncated, place))
            own = self._part(self._seen_space, observation, place), batch.take(reward, place)
            if self._deferring:
                own_info = {key: value for key, value in own_info.items() if key != EMBEDDING_KEY}
            self._open[row].add(*own, discount_of(ends[0], own_info), own_info)
            if any(ends):
                ended[row] = ends
        if ended or self._dataset.waiting:
            self._save(ended)
        return result

    def _save(self, ends: dict[Any, tuple[bool, bool]]) -> None:
        """If the model fails or is interrupted, episodes are saved without their deferred embeddings."""
        episodes = {row: self._open.pop(row) for row in ends}
        try:
            for row, episode in episodes.items() if self._deferring else ():
                track, first = self._tracks.pop(row)
                if episode.length:
                    episode.attach((EMBEDDING_KEY,), track.vectors()[first : first + episode.length + 1])
        finally:
            for row, episode in episodes.items():
                self._dataset.finish(episode, *ends[row])
            self._dataset.save_waiting()

    def _part(self, space: Space, value: Any, place: Any) -> Any:
        return value if place == () else map_leaves(lambda _, array: array[place], space, value)

    def _truncate_episode(self, everywhere: bool = False) -> None:
        """Save the episode in progress, as truncated."""
        if self._dataset.forked():
            self._open.clear()
        rows = self._open if everywhere else [row for row, _ in self.env_batch.each() if row in self._open]
        self._save(dict.fromkeys(rows, (False, True)))

    def close(self) -> None:
        try:
            self._truncate_episode(everywhere=True)
        finally:
            self._dataset.close()
            super().close()


class StatesRecorder(Recorder):
    """Saves the observations of `observer`, another stack over the same backend, in place of `env`'s."""

    def __init__(self, env: Env, folder: str, every: int, observer: Env) -> None:
        self._observer = observer
        super().__init__(env, folder, every)
