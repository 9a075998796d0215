"""One video model, in the parent process, for the envs of all workers.

An env needs its embedding in the middle of its step, below the recorder and any wrapper of the user's. So
a worker interleaves its envs: each pauses at the model until all the others have paused or finished.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from envwrap.embed.embedder import Embedder
from envwrap.embed.protocol import Embeddings
from envwrap.vector.interleaving import pause


class EmbedRequest(NamedTuple):
    """The clips or the texts that one env wants to have embedded."""

    items: Any
    is_text: bool


EmbedReply: TypeAlias = Embeddings | Exception
"""The embeddings, or the exception for the env to raise."""

AskModel: TypeAlias = Callable[[list[EmbedRequest]], list[EmbedReply]]


class RemoteModel:
    """Takes the video model's place in a worker's envs, and passes each call on to the parent."""

    def __init__(self, embedder: Embedder) -> None:
        self.num_frames, self.embedding_size = embedder.num_frames, embedder.size

    def embed_clips(self, clips: Any) -> Embeddings:
        return _pause_for(EmbedRequest(clips, is_text=False))

    def embed_texts(self, texts: Sequence[str]) -> Embeddings:
        return _pause_for(EmbedRequest(texts, is_text=True))


def _pause_for(request: EmbedRequest) -> Embeddings:
    embeddings: Embeddings = pause(request)
    return embeddings


class ModelServer:
    """The parent's side: answers the requests of all envs with as few calls of the model as it can."""

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder
        self.building = True
        """Whether the envs are being built. They then all ask for the same prompt, which is embedded once."""
        self.error: Exception | None = None
        """What the model raised during this command. The runner raises it once the envs have finished."""

    def answer(self, requests: list[EmbedRequest]) -> list[EmbedReply]:
        """Return a reply to each request."""
        if self.error is None:
            try:
                return self._embed(requests)
            except Exception as error:
                self.error = error
        return [RuntimeError(f"The video model failed: {self.error}") for _ in requests]

    def _embed(self, requests: list[EmbedRequest]) -> list[EmbedReply]:
        """Call the model once for all texts, and once for all clips of each shape."""
        assert self._embedder
        groups: dict[tuple[bool, tuple[int, ...]], list[int]] = {}
        for index, (items, is_text) in enumerate(requests):
            groups.setdefault((is_text, np.shape(items)[1:]), []).append(index)
        replies: dict[int, EmbedReply] = {}
        for (is_text, _), indices in groups.items():
            embed = self._embedder.texts if is_text else self._embedder.clips
            parts = [requests[index].items for index in indices]
            if self.building and all(np.array_equal(part, parts[0]) for part in parts):
                replies |= dict.fromkeys(indices, embed(parts[0]))
            else:
                edges = list(itertools.accumulate(map(len, parts)))[:-1]
                replies |= zip(indices, np.split(embed(list(itertools.chain(*parts))), edges), strict=True)
        return [replies[index] for index in range(len(requests))]
