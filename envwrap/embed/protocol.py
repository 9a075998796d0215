"""What a video-text model must offer, and the checks on what it gives."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.core.checks import check_int

Frame: TypeAlias = NDArray[np.uint8]
"""RGB, as (3, height, width)."""

Vectors: TypeAlias = NDArray[np.float32]


class VideoTextModel(Protocol):
    """Clips and texts as vectors of one space. envwrap scales them to unit length."""

    @property
    def num_frames(self) -> int: ...

    @property
    def embedding_size(self) -> int: ...

    def embed_clips(self, clips: NDArray[np.uint8]) -> ArrayLike:
        """From RGB bytes of shape (clips, num_frames, 3, height, width), oldest frame first."""

    def embed_texts(self, texts: Sequence[str]) -> ArrayLike: ...


def check_model(model: Any) -> None:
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


def unit_vectors(given: ArrayLike, count: int, size: int) -> Vectors:
    vectors = np.asarray(given).astype(np.float64)
    if vectors.shape != (count, size):
        raise ValueError(f"The video model must give shape {(count, size)}; it gave {vectors.shape}.")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ValueError(
            "The video model gave a vector that is zero, NaN or infinite. "
            "Its weights may be damaged, or its precision too low."
        )
    scaled: Vectors = (vectors / lengths).astype(np.float32)
    return scaled
