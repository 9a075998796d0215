"""Playing a list of seeded episodes in a vector env."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.batch import ALL, Info, success_in
from envwrap.core.simulator import Env, layers
from envwrap.data.video import AddFrame, video_file
from envwrap.run.collect.folder import episode_name
from envwrap.run.evaluate.report import Score
from envwrap.run.policies import VectorPolicy
from envwrap.run.rollout import set_frame_callback
from envwrap.vector.batches import empty_rows, put
from envwrap.vector.vector_env import VectorEnv, runner_of
from envwrap.wrappers.action_chunk import ActionChunk


class _FrameBuffer:
    """Keeps the frames that fall inside an env's step. It lives in the env's process."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._frames: list[Any] = []

    def __call__(self) -> list[Any]:
        """Return the frames since the last call, and one of the current state."""
        frames, self._frames = self._frames, []
        # This also restarts the simulator's count of time between frames.
        set_frame_callback(self._env, lambda: self._frames.append(self._env.render()))
        return [*frames, self._env.render()]


class _MaxRewardInChunks:
    """Reads the episode's best reward for one action, which a chunk's sum hides. It lives beside the env."""

    def __init__(self, env: Env) -> None:
        self._chunks = [layer for layer in layers(env) if isinstance(layer, ActionChunk)]

    def __call__(self) -> float | None:
        return self._chunks[-1]._max_reward if self._chunks else None


@dataclasses.dataclass
class _RunningEpisode:
    """An episode under way. `index` is its place among the seeds, and `video` closes its video file."""

    index: int
    video: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack)
    add_frame: AddFrame = lambda frame: None
    steps: int = 0
    total_reward: float = 0.0
    max_reward: float = -math.inf


class VectorRollout:
    """Plays episodes side by side. When an env's episode ends, it takes the next seed, if one is left.

    Every episode that starts is finished and counted, so short ones are not favoured.
    """

    def __init__(self, envs: VectorEnv, policy: VectorPolicy, video_folder: Path | None) -> None:
        self._envs, self._runner = envs, runner_of(envs)
        self._policy, self._video_folder = policy, video_folder
        self._observations = empty_rows(envs.single_observation_space, envs.num_envs)
        self._infos: dict[int, Info] = {}
        self._episodes: dict[int, _RunningEpisode] = {}  # by env id
        self._videos = contextlib.ExitStack()  # after an error, it discards those that are unfinished
        self._runner.add_helpers(_MaxRewardInChunks, range(envs.num_envs))
        if video_folder:
            self._runner.add_helpers(_FrameBuffer, range(envs.num_envs))

    def run(self, seeds: Sequence[int], on_end: Callable[[], object]) -> list[Score]:
        """Return the result of each seed's episode. `on_end` is called as each one ends."""
        waiting, results = enumerate(seeds), {}
        with self._videos:
            self._start(range(self._envs.num_envs), waiting)
            while self._episodes:
                ended = self._step()
                for env_id, result in ended.items():
                    episode = self._episodes.pop(env_id)
                    episode.video.close()
                    results[episode.index] = result
                    on_end()
                self._start(ended, waiting)
        return [results[index] for index in range(len(seeds))]

    def _start(self, free: Iterable[int], waiting: Iterator[tuple[int, int]]) -> None:
        """Start the next episodes that wait, as (index, seed), in the free envs."""
        seeds = {}
        for env_id, (index, seed) in zip(free, waiting, strict=False):
            self._episodes[env_id] = episode = _RunningEpisode(index)
            seeds[env_id] = seed
            if self._video_folder:
                path = self._video_folder / f"{episode_name(None, index)}.mp4"
                fps = self._envs.metadata.get("render_fps")
                self._videos.push(episode.video)
                episode.add_frame = episode.video.enter_context(video_file(path, fps))
        if seeds:
            observations, infos = self._runner.reset(np.array(list(seeds)), list(seeds.values()), None)
            self._observe(list(seeds), observations, infos)
            self._policy.start(seeds)

    def _step(self) -> dict[int, Score]:
        """Step the running episodes, and return the results of those that ended, by env id."""
        env_ids = sorted(self._episodes)
        actions = self._policy.actions(env_ids, self._observations, self._infos)
        chosen = ALL if len(env_ids) == self._envs.num_envs else np.array(env_ids)
        observations, rewards, terminated, truncated, infos = self._runner.step(chosen, actions)
        self._observe(env_ids, observations, infos)
        ended = {}
        for row, env_id in enumerate(env_ids):
            episode = self._episodes[env_id]
            episode.steps += 1
            episode.total_reward += float(rewards[row])
            episode.max_reward = max(episode.max_reward, float(rewards[row]))
            if terminated[row] or truncated[row]:
                (in_chunks,) = self._runner.call_helpers(_MaxRewardInChunks, [env_id])
                best = episode.max_reward if in_chunks is None else in_chunks
                success = success_in(self._infos[env_id])
                ended[env_id] = Score(episode.total_reward, episode.steps, best, success)
        return ended

    def _observe(self, env_ids: list[int], observations: Any, infos: Info) -> None:
        """Keep what a reset or a step returned, and add the new frames to the videos."""
        put(self._envs.single_observation_space, self._observations, env_ids, observations)
        self._infos.update({env_id: infos.get(env_id, {}) for env_id in env_ids})
        if self._video_folder:
            for env_id, frames in zip(env_ids, self._runner.call_helpers(_FrameBuffer, env_ids), strict=True):
                for frame in frames:
                    self._episodes[env_id].add_frame(frame)
