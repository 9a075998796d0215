"""One video model, in the parent, for the envs of all workers.

An env needs its vector in the middle of its step, below the recorder and any wrapper of the user's. So each
env runs in a greenlet, which pauses at the model until all the others have paused or finished. Unlike a
thread, a greenlet leaves an env on the thread that owns its GL context.
"""

import contextvars
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from envwrap.embed.catalog import require
from envwrap.embed.windows import Embedder


class Question(NamedTuple):
    kind: str
    """The Embedder's method."""
    items: Any


Answer = Any
"""Vectors, or the exception to raise in their place."""


class Questions(NamedTuple):
    """A worker's message in the place of its report, when its envs wait for the model."""

    asked: list[Question]


class RemoteModel:
    """What a worker's envs have in the model's place."""

    def __init__(self, embedder: Embedder) -> None:
        require("greenlet")
        self.num_frames, self.embedding_size = embedder.num_frames, embedder.size

    def embed_clips(self, clips: Any) -> Any:
        return _ask(Question("clips", clips))

    def embed_texts(self, texts: Sequence[str]) -> Any:
        return _ask(Question("texts", texts))


def _ask(question: Question) -> Any:
    import greenlet

    turn = greenlet.getcurrent()
    if turn.parent is None:
        raise RuntimeError("The video model is in the vector env's own process, which is out of reach.")
    answer = turn.parent.switch(question)
    if isinstance(answer, Exception):
        raise answer
    return answer


def take_turns(
    serve: Callable[[int], Any],
    rows: Iterable[int],
    ask: Callable[[list[Question]], list[Answer]],
    busy_with: Any,
) -> dict[int, Any]:
    """`serve(row)` for each, with their questions asked together."""
    import greenlet

    turns = {row: greenlet.greenlet(serve) for row in rows}
    for turn in turns.values():
        turn.gr_context = contextvars.copy_context()  # which holds NumPy's error settings
    outcomes: dict[int, Any] = {}
    messages: dict[int, Any] = {row: row for row in turns}
    while messages:
        for row, message in messages.items():
            busy_with[0] = row
            outcomes[row] = turns[row].switch(message)
        waiting = [row for row in messages if not turns[row].dead]
        messages = dict(zip(waiting, ask([outcomes[row] for row in waiting]) if waiting else [], strict=True))
    return outcomes


def _answers(embedder: Embedder, questions: list[Question], alike: bool) -> list[Answer]:
    """One call of the model for all questions of a kind and size. `alike` ones are worked out once."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for index, (kind, items) in enumerate(questions):
        groups.setdefault((kind, np.shape(items)[1:]), []).append(index)
    found: dict[int, Answer] = {}
    for (kind, _), members in groups.items():
        embed, parts = getattr(embedder, kind), [questions[index].items for index in members]
        if alike and all(np.array_equal(part, parts[0]) for part in parts):
            found |= dict.fromkeys(members, embed(parts[0]))
        else:
            edges = list(itertools.accumulate(map(len, parts)))[:-1]
            found |= zip(members, np.split(embed(list(itertools.chain(*parts))), edges), strict=True)
    return [found[index] for index in range(len(questions))]


class ModelServer:
    """The parent's side."""

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder
        self.building = True
        """While they are built, all envs ask for the same prompt."""
        self.error: Exception | None = None
        """What the model raised, which the envs were told of so that they could finish their order."""

    def answer(self, questions: list[Question]) -> list[Answer]:
        assert self._embedder
        if self.error is None:
            try:
                return _answers(self._embedder, questions, self.building)
            except Exception as error:
                self.error = error
        return [RuntimeError(f"The video model failed: {self.error}") for _ in questions]
