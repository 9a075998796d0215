"""A video model's embedding of the latest frames, as part of the observation."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.batch import Info, Step
from envwrap.core.checks import CameraId, check_cameras
from envwrap.core.simulator import Env, RenderSpec
from envwrap.core.spaces import EMBEDDING_KEY, channel_axis, ordered_dict
from envwrap.core.tree import get_in, leaves
from envwrap.embed.frames import OWN_SIZE, choose_picture, first_camera
from envwrap.embed.protocol import Vectors, VideoTextModel
from envwrap.embed.settings import embed_settings
from envwrap.embed.windows import Embedder, Track
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.frame_stack import FrameStack
from envwrap.wrappers.pixels import FrameSource, Pixels


class VideoEmbedding(Wrapper):
    """Adds "clip_video": the unit vector of the last frames, or zeros until an episode has enough.

    The frames are those observed. With `size`, or if none are, it draws its own. With `deferred` the entry
    stays zero, and an episode's last info has "clip_video", with a row for each observation.
    """

    def __init__(
        self,
        env: Env,
        model: str | VideoTextModel,
        *,
        weights: str | os.PathLike[str] | None = None,
        device: Any = None,
        precision: str | None = None,
        size: int | Sequence[int] | None = None,
        stride: int = 1,
        deferred: bool = False,
        batch_size: int | None = None,
        camera: CameraId = None,
    ) -> None:
        super().__init__(env)
        settings = embed_settings(model, weights, device, precision, size, stride, deferred, batch_size)
        space = env.observation_space
        self._flat_key = "state" if channel_axis(space) is None else "pixels"
        self._is_dict = isinstance(space, spaces.Dict)
        if EMBEDDING_KEY in list(self._entries(space)):  # `in` on a space asks about samples
            raise ValueError(f"This env's observation already has {EMBEDDING_KEY}.")
        self._picture = None if settings.size else _observed_picture(env)
        self._frame_source = None
        if self._picture is None:
            render_spec = RenderSpec(check_cameras([camera]), settings.size or OWN_SIZE, channels_last=False)
            self._frame_source = FrameSource(env, render_spec, "Embeddings")
        self._embedder, self._deferred = Embedder(settings), settings.deferred
        self._reports_at_end = self._deferred
        """Whether the last info gets the episode's rows. Without that, a `_track` gives them on request."""
        vector = spaces.Box(-1, 1, (self._embedder.size,), np.float32)
        self.observation_space = ordered_dict({**self._entries(space), EMBEDDING_KEY: vector})
        self._vectors: Vectors = np.zeros((*self.env_batch.shape, self._embedder.size), np.float32)
        self._tracks: dict[Any, Track] = {}

    @property
    def video_model(self) -> VideoTextModel:
        return self._embedder.model

    def _track(self, row: Any) -> Track:
        """That of an env's present episode. A reset or a restore begins another, and leaves this one be."""
        return self._tracks.get(row) or Track(self._embedder, self._deferred)

    def _latest(self) -> Vectors:
        return np.array(self._vectors[self.env_batch.env_ids])

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        for row, _ in self.env_batch.each():
            self._tracks[row], self._vectors[row] = Track(self._embedder, self._deferred), 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._watch(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._watch(observation)
        for row, _ in self.env_batch.each(self._reports_at_end and (terminated | truncated)):
            info = dict(info)
            self.env_batch.info_of(info, row)[EMBEDDING_KEY] = self._tracks[row].vectors()
        return observation, reward, terminated, truncated, info

    def _watch(self, observation: Any) -> Any:
        if self._frame_source:
            pictures, axis = self._frame_source.take(), 0
        else:
            assert self._picture
            pictures, axis = get_in(observation, self._picture[0]), self._picture[1]
        due = []
        for row, place in self.env_batch.each():
            track = self._tracks[row]
            track.add(first_camera(self.env_batch.take(pictures, place), axis))
            if not self._deferred and self._embedder.is_due(track.seen):
                due.append(row)
        for row, vector in zip(due, self._embedder.clips([self._tracks[r].frames for r in due]), strict=True):
            self._vectors[row] = vector
        return self._beside(observation)

    def _entries(self, observation: Any) -> Any:
        return observation if self._is_dict else {self._flat_key: observation}

    def _beside(self, observation: Any) -> dict[str, Any]:
        return {**self._entries(observation), EMBEDDING_KEY: self._latest()}

    def _current_observation(self) -> Any:
        return self._beside(super()._current_observation())

    def state_dict(self) -> dict[str, Any]:
        track = self._track(self.env_batch.env_ids)
        vector = None if self._deferred else self._latest()
        return {"frames": list(track.frames), "seen": track.seen, "vector": vector}

    def _check_state(self, state: dict[str, Any]) -> None:
        if self._deferred and len(state["frames"]) < state["seen"]:
            raise ValueError(
                "A deferred embedding needs the episode's earlier frames, which the snapshot lacks."
            )
        if state["vector"] is not None and len(state["vector"]) != self._embedder.size:
            raise ValueError("The snapshot is of another video model.")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A recording's recipe embeds at each step, so that mode also takes a deferred env's state."""
        row, frames, vector = self.env_batch.env_ids, state["frames"], state["vector"]
        self._tracks[row] = Track(self._embedder, self._deferred, frames, state["seen"])
        if self._deferred:
            self._vectors[row] = 0
        else:
            self._vectors[row] = self._embedder.last(frames) if vector is None else vector


def _observed_picture(env: Env) -> tuple[tuple[Any, ...], int] | None:
    """Its place and its channel axis."""
    if any(isinstance(layer, FrameStack) for layer in layers(env)):
        return None
    cameras = next((len(layer._render_spec.cameras) for layer in layers(env) if isinstance(layer, Pixels)), 1)
    images = {
        path: (leaf.shape or (), axis)
        for path, leaf in leaves(env.observation_space)
        if (axis := channel_axis(leaf)) is not None and leaf.dtype == np.uint8
    }
    path = choose_picture(images, cameras)
    return None if path is None else (path, images[path][1])


def find_embedding(env: Env) -> VideoEmbedding | None:
    return next((layer for layer in layers(env) if isinstance(layer, VideoEmbedding)), None)
