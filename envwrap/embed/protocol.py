"""What a video-text model must offer, and the checks on what it returns."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.core.checks import check_int

ClipFrame: TypeAlias = NDArray[np.uint8]
"""One frame of a clip: RGB, as (3, height, width)."""

Embeddings: TypeAlias = NDArray[np.float32]
"""Embeddings, along the last axis."""


class VideoTextModel(Protocol):
    """A model that turns clips and texts into vectors of one space.

    Any object with these four members will do. envwrap scales its vectors to unit length.
    """

    @property
    def num_frames(self) -> int:
        """The number of frames in a clip."""

    @property
    def embedding_size(self) -> int:
        """The length of a vector."""

    def embed_clips(self, clips: NDArray[np.uint8]) -> ArrayLike:
        """Embed clips of video.

        Args:
            clips: RGB in uint8, of shape (clips, num_frames, 3, height, width), oldest frame first.

        Returns:
            An array of shape (clips, embedding_size).
        """

    def embed_texts(self, texts: Sequence[str]) -> ArrayLike:
        """Embed texts.

        Args:
            texts: A list of strings.

        Returns:
            An array of shape (texts, embedding_size).
        """


def check_model(model: object) -> None:
    """Raise ValueError unless `model` is an object with the members of `VideoTextModel`."""
    members = ("num_frames", "embedding_size", "embed_clips", "embed_texts")
    if isinstance(model, type):
        raise ValueError(f"Expected a video model's name or a model object; got the class {model.__name__}.")
    if missing := [name for name in members if not hasattr(model, name)]:
        raise ValueError(
            f"Expected a video model's name or a model object; got {model!r}, "
            f"which lacks {', '.join(missing)}."
        )
    for name in members[:2]:
        check_int(f"A model's {name}", getattr(model, name))


def unit_vectors(given: ArrayLike, count: int, size: int) -> Embeddings:
    """Return a model's output scaled to unit length, and raise ValueError if it is not usable."""
    vectors = np.asarray(given).astype(np.float64)
    if vectors.shape != (count, size):
        raise ValueError(f"The video model must give shape {(count, size)}; it gave {vectors.shape}.")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ValueError(
            "The video model gave a vector that is zero, NaN or infinite. "
            "Its weights may be damaged, or its precision too low."
        )
    return np.asarray(vectors / lengths, np.float32)
