"""Choosing the frames of each observation's clip. Live, deferred and offline embedding share this rule."""

import collections
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from envwrap.embed.frames import check_frame
from envwrap.embed.protocol import ClipFrame, Embeddings, VideoTextModel, unit_vectors
from envwrap.embed.settings import EmbedSettings, embed_settings

_EPISODE_BATCH = 8  # clips in one forward pass; a whole episode's would not fit on a GPU


class Embedder:
    """A model with a stride and a batch size, which turns frames and texts into checked unit vectors."""

    def __init__(self, settings: EmbedSettings) -> None:
        self.model = settings.load()
        self.num_frames, self.size = int(self.model.num_frames), int(self.model.embedding_size)
        self._stride = settings.stride
        self.batch_size = settings.batch_size or (_EPISODE_BATCH if settings.deferred else None)

    def is_due(self, seen: int) -> bool:
        """Return whether an episode's `seen`th frame ends a clip. Other frames keep the last vector."""
        return seen >= self.num_frames and (seen - self.num_frames) % self._stride == 0

    def clips(self, clips: Sequence[Collection[ClipFrame]]) -> Embeddings:
        """Return a vector for each clip, from forward passes of at most `batch_size` clips."""
        vectors = np.empty((len(clips), self.size), np.float32)
        most = self.batch_size or max(len(clips), 1)
        for start in range(0, len(clips), most):
            batch = np.array(clips[start : start + most])
            vectors[start : start + most] = unit_vectors(self.model.embed_clips(batch), len(batch), self.size)
        return vectors

    def texts(self, texts: Sequence[str]) -> Embeddings:
        return unit_vectors(self.model.embed_texts(list(texts)), len(texts), self.size)

    def episode(self, frames: Iterable[ClipFrame], known: Embeddings | None = None) -> Embeddings:
        """Return a vector for each frame of an episode. Those of the first frames may be `known` already.

        Only one batch of clips is held at a time.
        """
        known = np.zeros((0, self.size), np.float32) if known is None else known
        window: collections.deque[ClipFrame] = collections.deque(maxlen=self.num_frames)
        # Each distinct vector, from the one that holds until the first clip is due.
        distinct = [known[-1:] if len(known) else np.zeros((1, self.size), np.float32)]
        waiting, due = [], []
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

    def last(self, frames: Sequence[ClipFrame]) -> Embeddings:
        """Return the last row of `episode(frames)`, from at most one clip."""
        end = next(filter(self.is_due, range(len(frames), 0, -1)), None)
        if end is None:
            return np.zeros(self.size, np.float32)
        return np.asarray(self.clips([frames[end - self.num_frames : end]])[0])


class EpisodeFrames:
    """One episode's frames: all if `whole`, else just enough for a clip. `seen` counts them all."""

    def __init__(
        self, embedder: Embedder, whole: bool, frames: Iterable[ClipFrame] = (), seen: int = 0
    ) -> None:
        self._embedder, self.seen = embedder, seen
        self.frames = collections.deque(frames, None if whole else embedder.num_frames)
        self._vectors: Embeddings | None = None

    def add(self, frame: ClipFrame) -> None:
        self.frames.append(frame)
        self.seen += 1

    def vectors(self) -> Embeddings:
        """Return a vector for each frame of an episode that is kept `whole`. Only new frames are embedded."""
        self._vectors = self._embedder.episode(self.frames, self._vectors)
        return self._vectors.copy()


def embed_frames(
    model: str | VideoTextModel,
    frames: Iterable[ArrayLike],
    *,
    stride: int = 1,
    batch_size: int | None = None,
) -> Embeddings:
    """Embed the frames of one episode, as an env with `embed=` would.

    Args:
        model: A published model's name, or any `VideoTextModel`.
        frames: RGB images in uint8, oldest first, as (3, height, width) or (height, width, 3).
        stride: Embed the first clip and every nth after it. Frames in between repeat the last vector.
        batch_size: The most clips in one forward pass. By default 8.

    Returns:
        A float32 array of shape (frames, embedding_size). Each row is the unit vector of the clip that
        ends at that frame, or zeros until there are enough frames for a clip.

    Raises:
        ValueError: If an argument or a frame is wrong, or the model returns vectors that are not usable.
    """
    settings = embed_settings(model, stride=stride, batch_size=batch_size)
    return Embedder(settings).episode(map(check_frame, frames))
