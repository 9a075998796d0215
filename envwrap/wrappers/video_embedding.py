"""A video model's embedding of the latest frames, as part of the observation."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.batch import EnvId, Info, Step
from envwrap.core.checks import CameraId, check_cameras
from envwrap.core.images import default_key
from envwrap.core.simulator import Env, RenderSpec
from envwrap.core.spaces import EMBEDDING_KEY, channel_axis, ordered_dict
from envwrap.core.tree import KeyPath, get_in, leaves
from envwrap.embed.embedder import Embedder, EpisodeFrames
from envwrap.embed.frames import DEFAULT_FRAME_SIZE, choose_image, first_camera
from envwrap.embed.protocol import Embeddings, VideoTextModel
from envwrap.embed.settings import embed_settings
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.frame_stack import FrameStack
from envwrap.wrappers.pixels import FrameSource, Pixels


class VideoEmbedding(Wrapper):
    """Adds "clip_video" to the observation: a video model's unit vector of the latest frames.

    It is zero until an episode has enough frames. The frames are those that are observed. If none are, or if
    `size` is given, it renders its own.

    Args:
        env: The env to wrap.
        model: A published model's name, or an object that fits `envwrap.embed.VideoTextModel`.
        weights: The checkpoint of a named model. None downloads it.
        device: The torch device of a named model. None takes CUDA if there is one.
        precision: The type that a named model computes in: "float16", "bfloat16", or "float32" if None.
        size: Render frames of this size for the model.
        stride: Embed one clip in this many, and repeat its vector in between.
        deferred: Embed each episode when it ends. The entry then stays zero, and the last info has
            "clip_video", with a row for each observation.
        batch_size: The most clips in one forward pass.
        camera: The camera of the frames that it renders.

    Raises:
        ValueError: A setting is wrong, or the env neither observes images nor can render.
        ImportError: A named model needs the extra `embed`.
    """

    supports_batch = True
    _path = (EMBEDDING_KEY,)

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
        self._flat_key = default_key(channel_axis(space))
        self._is_dict = isinstance(space, spaces.Dict)
        if EMBEDDING_KEY in list(self._entries(space)):  # `in` on a space asks about samples
            raise ValueError(f"This env's observation already has {EMBEDDING_KEY}.")
        self._image = None if settings.size else _observed_image(env)
        self._frame_source = None
        if self._image is None:
            frame_size = settings.size or DEFAULT_FRAME_SIZE
            render_spec = RenderSpec(check_cameras([camera]), frame_size, channels_last=False)
            self._frame_source = FrameSource(env, render_spec, "Embeddings")
        self._embedder, self._deferred = Embedder(settings), settings.deferred
        self._reports_at_end = self._deferred
        """Whether an episode's last info gets all its vectors. Otherwise `_track` gives them on request."""
        vector = spaces.Box(-1, 1, (self._embedder.size,), np.float32)
        self.observation_space = ordered_dict({**self._entries(space), EMBEDDING_KEY: vector})
        self._vectors: Embeddings = np.zeros((*self.env_batch.shape, self._embedder.size), np.float32)
        self._tracks: dict[EnvId, EpisodeFrames] = {}

    @property
    def video_model(self) -> VideoTextModel:
        """The model, for embedding texts or other clips."""
        return self._embedder.model

    def _track(self, env_id: EnvId) -> EpisodeFrames:
        """Return the frames of an env's current episode. A reset or a restore makes a new object."""
        return self._tracks.get(env_id) or EpisodeFrames(self._embedder, self._deferred)

    def _latest(self) -> Embeddings:
        """Return a copy of the current envs' latest vectors."""
        return np.array(self._vectors[self.env_batch.env_ids])

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        for env_id, _ in self.env_batch.each():
            self._tracks[env_id], self._vectors[env_id] = EpisodeFrames(self._embedder, self._deferred), 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._embed_latest(observation), info

    def step(self, action: Any) -> Step:
        """Step the env and embed its new frame. With `deferred`, the last info gets all the vectors."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._embed_latest(observation)
        for env_id, _ in self.env_batch.each(self._reports_at_end and (terminated | truncated)):
            info = dict(info)
            self.env_batch.info_of(info, env_id)[EMBEDDING_KEY] = self._tracks[env_id].vectors()
        return observation, reward, terminated, truncated, info

    def _embed_latest(self, observation: Any) -> Any:
        """Add the new frame of each env, embed the clips that are due, and return the observation."""
        if self._frame_source:
            images, axis = self._frame_source.take(), 0
        else:
            assert self._image
            images, axis = get_in(observation, self._image[0]), self._image[1]
        due = []
        for env_id, row in self.env_batch.each():
            track = self._tracks[env_id]
            track.add(first_camera(self.env_batch.take(images, row), axis))
            if not self._deferred and self._embedder.is_due(track.seen):
                due.append(env_id)
        vectors = self._embedder.clips([self._tracks[env_id].frames for env_id in due])
        for env_id, vector in zip(due, vectors, strict=True):
            self._vectors[env_id] = vector
        return self._add_to(observation)

    def _entries(self, observation: Any) -> Any:
        """Return an observation, or its space, as a dict."""
        return observation if self._is_dict else {self._flat_key: observation}

    def _add_to(self, observation: Any) -> dict[str, Any]:
        return {**self._entries(observation), EMBEDDING_KEY: self._latest()}

    def _current_observation(self) -> Any:
        return self._add_to(super()._current_observation())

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
        """Set the frames and the vector. A state from an env that defers its embedding fits too.

        That is needed because a recording's recipe always embeds at each step.
        """
        env_id, frames, vector = self.env_batch.env_ids, state["frames"], state["vector"]
        self._tracks[env_id] = EpisodeFrames(self._embedder, self._deferred, frames, state["seen"])
        if self._deferred:
            self._vectors[env_id] = 0
        else:
            self._vectors[env_id] = self._embedder.last(frames) if vector is None else vector


def _observed_image(env: Env) -> tuple[KeyPath, int] | None:
    """Return the path and the channel axis of the observed image that the model can use, or None."""
    if any(isinstance(layer, FrameStack) for layer in layers(env)):
        return None
    cameras = next((len(layer._render_spec.cameras) for layer in layers(env) if isinstance(layer, Pixels)), 1)
    images = {
        path: (leaf.shape or (), axis)
        for path, leaf in leaves(env.observation_space)
        if (axis := channel_axis(leaf)) is not None and leaf.dtype == np.uint8
    }
    path = choose_image(images, cameras)
    return None if path is None else (path, images[path][1])


def find_embedding(env: Env) -> VideoEmbedding | None:
    """Return the stack's embedding wrapper, or None."""
    return next((layer for layer in layers(env) if isinstance(layer, VideoEmbedding)), None)
