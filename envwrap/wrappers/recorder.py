"""Saving episodes as they happen."""

import itertools
import math
import os
from typing import Any

import numpy as np

from envwrap.core.batch import EnvId, Info, Step, discount_of
from envwrap.core.checks import check_int
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space, is_embedding
from envwrap.core.tree import get_in, leaves, map_leaves
from envwrap.data.formats.envwrap_hdf5 import unclosed
from envwrap.data.formats.envwrap_hdf5.writer import DatasetWriter, LateRows
from envwrap.embed.embedder import EpisodeFrames
from envwrap.wrappers.action_chunk import ActionChunk
from envwrap.wrappers.action_repeat import ActionRepeat
from envwrap.wrappers.base import Wrapper, is_built_in, layers
from envwrap.wrappers.recipes import find_recipe
from envwrap.wrappers.snapshots import take_start
from envwrap.wrappers.validate import check_action
from envwrap.wrappers.video_embedding import VideoEmbedding, find_embedding


def _find_deferred_embedding(env: Env) -> VideoEmbedding | None:
    """Return the stack's embedding wrapper if it is deferred, and None otherwise.

    Its vectors are added when an episode is saved, so each of its frames must belong to one recorded
    observation.
    """
    embedding = find_embedding(env)
    if embedding is None or not embedding._deferred:
        return None
    vector = get_in(embedding.observation_space, embedding._path)
    for layer in itertools.takewhile(lambda layer: layer is not embedding, layers(env)):
        intact = dict(leaves(layer.observation_space)).get(embedding._path) == vector
        if not intact or not is_built_in(layer) or isinstance(layer, ActionRepeat):
            raise ValueError(
                f"Deferred embeddings cannot be recorded through {type(layer).__name__}. "
                "Record inside it, or embed at each step."
            )
    return embedding


def _steps_a_second(env: Env) -> float | None:
    """Return a stack's rate, if it is known. `render_fps` is that of a video, which looks inside chunks."""
    fps: float | None = env.metadata.get("render_fps")
    chunks = [layer.action_steps for layer in layers(env) if isinstance(layer, ActionChunk)]
    return fps / math.prod(chunks) if fps and chunks else fps


def _vectors_from_now(track: EpisodeFrames) -> LateRows:
    """Return what computes a deferred embedding's vectors, from the latest frame on."""
    first = track.seen - 1
    return lambda count: (VideoEmbedding._path, track.vectors()[first : first + count])


class Recorder(Wrapper):
    """Saves episodes, as they are seen at this layer, to a folder that `envwrap.load` reads.

    A reset, a restore, `close` or the program's exit saves the episode in progress as truncated.

    Args:
        env: The env to wrap.
        folder: Where the episodes go. It is created, or added to.
        every: Save one episode in this many, starting with the first.

    Raises:
        ValueError: The folder holds episodes of other spaces.
        OSError: The folder holds something else, or cannot be written.
    """

    supports_batch = True
    _is_recorder = True
    _observer: Any = None  # see `StatesRecorder`

    def __init__(self, env: Env, folder: str | os.PathLike[str], every: int = 1) -> None:
        super().__init__(env)
        self._every = check_int("record_every", every)
        self._deferred_embedding = _find_deferred_embedding(env)
        self._saved_obs_space = (self._observer or env).observation_space
        self._saved_action_space = env.action_space
        late_paths = [VideoEmbedding._path] if self._deferred_embedding else []  # added when an episode ends
        self._dataset = DatasetWriter(folder, self._saved_obs_space, env.action_space, late_paths)
        unclosed.watch(self, self._dataset)
        self._episodes = np.zeros(self.env_batch.shape, int)  # for each env: its episodes that took a step
        self._not_stepped: set[EnvId] = set()  # the envs whose current episode has taken none yet
        self._checks_actions = True

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Save any episode in progress as truncated, reset the env, and begin a new one."""
        self._truncate_episode()
        observation, info = self.env.reset(seed=seed, options=options)
        seen = self._observer._current_observation() if self._observer else observation
        for env_id, row in self.env_batch.each():
            own_info = self.env_batch.info_of(dict(info), env_id)
            own_observation = self._row_of(self._saved_obs_space, seen, row)
            self._begin(env_id, own_observation, self.env_batch.take(seed, row), own_info)
        return observation, info

    def _after_restore(self, ended: bool) -> None:
        self._truncate_episode()
        for env_id, _ in self.env_batch.each(not ended):
            info: Info = getattr(self.unwrapped, "_restored_info", dict)()  # such as the instruction
            self._begin(env_id, (self._observer or self)._current_observation(), None, info)

    def _begin(self, env_id: EnvId, observation: Any, seed: int | None, info: Info) -> None:
        """Count an env's new episode, and open a file for it if it is one of those to be saved."""
        self._not_stepped.add(env_id)
        if self._episodes[env_id] % self._every == 0:
            with self.env_batch.select(env_id):
                start = take_start(self.env)
            recipe, fps = find_recipe(self.env), _steps_a_second(self.env)
            meta = {"seed": seed, "recipe": recipe and recipe.for_recordings, "fps": fps, "reset_info": info}
            late = (
                _vectors_from_now(self._deferred_embedding._track(env_id))
                if self._deferred_embedding
                else None
            )
            self._dataset.begin(env_id, observation, meta, start, late)

    def step(self, action: Any) -> Step:
        """Take a step, add it to each open episode, and save the episodes that it ends."""
        batch, dataset = self.env_batch, self._dataset
        dataset.leave_parent()
        if self._checks_actions:  # the env must take exactly the action that is stored
            action = check_action(self._saved_action_space, action, batch._call_shape())
        recording = []
        for env_id, row in batch.each():
            if episode := dataset.open.get(env_id):
                recording.append((env_id, row, episode))
                episode.stage(self._row_of(self._saved_action_space, action, row))
        result = observation, reward, terminated, truncated, info = self.env.step(action)
        if self._not_stepped:
            for env_id, _ in batch.each():
                self._episodes[env_id] += env_id in self._not_stepped
                self._not_stepped.discard(env_id)
        if self._observer and recording:
            observation = self._observer._current_observation()
        ended = []
        for env_id, row, episode in recording:
            own_info = batch.info_of(dict(info), env_id) if info else {}
            ends = bool(batch.take(terminated, row)), bool(batch.take(truncated, row))
            own = self._row_of(self._saved_obs_space, observation, row), batch.take(reward, row)
            if self._deferred_embedding:
                own_info = {key: value for key, value in own_info.items() if not is_embedding((key,))}
            episode.add(*own, discount_of(ends[0], own_info), own_info, ends)
            if any(ends):
                ended.append(env_id)
        if ended or dataset.waiting:
            dataset.finish(ended)
        return result

    def _row_of(self, space: Space, value: Any, row: EnvId) -> Any:
        """Return one env's part of a nested observation or action."""
        return value if row == () else map_leaves(lambda _, array: array[row], space, value)

    def _truncate_episode(self) -> None:
        """Save the current envs' episodes in progress, as truncated."""
        self._dataset.finish(env_id for env_id, _ in self.env_batch.each())

    def close(self) -> None:
        """Save the episodes in progress as truncated, and close the env."""
        try:
            self._dataset.close()
        finally:
            super().close()


class StatesRecorder(Recorder):
    """A recorder that saves the observations of `observer`, a second stack over the same backend."""

    supports_batch = True

    def __init__(self, env: Env, folder: str, every: int, observer: Env) -> None:
        self._observer = observer
        super().__init__(env, folder, every)
