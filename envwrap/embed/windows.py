"""Which frames make the clip of each observation, alike step by step, deferred and offline."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from envwrap.embed.frames import as_frame
from envwrap.embed.protocol import Frame, Vectors, VideoTextModel, unit_vectors
from envwrap.embed.settings import EmbedSettings, embed_settings

_EPISODE_BATCH = 8  # clips; a whole episode's would not fit a GPU


class Embedder:
    def __init__(self, settings: EmbedSettings) -> None:
        self.model = settings.load()
        self.num_frames, self.size = int(self.model.num_frames), int(self.model.embedding_size)
        self._stride = settings.stride
        self.batch_size = settings.batch_size or (_EPISODE_BATCH if settings.deferred else None)

    def is_due(self, seen: int) -> bool:
        """Whether an episode's `seen`th frame ends a clip. Other frames keep the vector of the one before."""
        return seen >= self.num_frames and (seen - self.num_frames) % self._stride == 0

    def clips(self, clips: Sequence[Any]) -> Vectors:
        vectors, most = np.empty((len(clips), self.size), np.float32), self.batch_size or max(len(clips), 1)
        for start in range(0, len(clips), most):
            batch = np.array(clips[start : start + most])
            vectors[start : start + most] = unit_vectors(self.model.embed_clips(batch), len(batch), self.size)
        return vectors

    def texts(self, texts: Sequence[str]) -> Vectors:
        return unit_vectors(self.model.embed_texts(list(texts)), len(texts), self.size)

    def episode(self, frames: Iterable[Frame], known: Vectors | None = None) -> Vectors:
        """One row a frame, of which the first may be `known`. Only a batch of clips is held at a time."""
        known = np.zeros((0, self.size), np.float32) if known is None else known
        window: collections.deque[Frame] = collections.deque(maxlen=self.num_frames)
        distinct, waiting, due = [known[-1:].sum(0, keepdims=True)], [], []  # zeros if none is known
        for seen, frame in enumerate(frames, 1):
            window.append(frame)
            if seen <= len(known):
                continue
            due.append(self.is_due(seen))
            if due[-1]:
                waiting.append(list(window))
            if len(waiting) == (self.batch_size or _EPISODE_BATCH):
                distinct.append(self.clips(waiting))
                waiting = []
        rows = np.concatenate([*distinct, self.clips(waiting)])[np.cumsum(due, dtype=int)]
        return np.concatenate([known, rows])

    def last(self, frames: Sequence[Frame]) -> Vectors:
        """The last row of `episode(frames)`."""
        end = next(filter(self.is_due, range(len(frames), 0, -1)), None)
        clip = [] if end is None else [frames[end - self.num_frames : end]]
        vector: Vectors = self.clips(clip).sum(0)  # zeros without a clip
        return vector


class Track:
    """One episode's frames so far: all of them if `whole`, else just enough for a clip."""

    def __init__(self, embedder: Embedder, whole: bool, frames: Iterable[Frame] = (), seen: int = 0) -> None:
        self._embedder, self.seen = embedder, seen
        self.frames = collections.deque(frames, None if whole else embedder.num_frames)
        self._vectors: Vectors | None = None

    def add(self, frame: Frame) -> None:
        self.frames.append(frame)
        self.seen += 1

    def vectors(self) -> Vectors:
        """Of a whole track: one row a frame."""
        self._vectors = self._embedder.episode(self.frames, self._vectors)
        return self._vectors.copy()


def embed_frames(
    model: str | VideoTextModel, frames: Iterable[Any], *, stride: int = 1, batch_size: int | None = None
) -> Vectors:
    """The `clip_video` of each frame of one episode. Frames are RGB bytes, with channels first or last."""
    settings = embed_settings(model, stride=stride, batch_size=batch_size)
    return Embedder(settings).episode(map(as_frame, frames))
