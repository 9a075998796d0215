"""Packing commands and replies as bytes, and running the commands in a worker."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import cloudpickle

from envwrap.workers.errors import PackedError


class Handler(Protocol):
    """The object that lives in a worker. It is called with each command, and closed when the worker ends."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def close(self) -> None: ...


MakeHandler: TypeAlias = Callable[[], Handler]


class Requests(NamedTuple):
    """What a worker sends in place of its reply, when it needs answers from its parent to go on."""

    items: list[Any]


def cannot_send_error(what: str, reason: object) -> TypeError:
    """Return the error for something that cannot be pickled or unpickled."""
    return TypeError(f"{what} cannot be sent to a worker process ({reason}). Try workers=0.")


def pack(message: object) -> bytes:
    """Return a message for a worker as bytes. It may hold lambdas, and classes from the user's script."""
    try:
        packed: bytes = cloudpickle.dumps(message)
    except (TypeError, pickle.PicklingError) as error:
        raise cannot_send_error("This", error) from error
    return packed


def result_or_raise(reply: Any) -> Any:
    """Return the result in an unpickled reply, or raise the exception that the worker's handler raised."""
    if type(reply) is PackedError:
        raise reply.unpack()
    return reply


class CommandServer:
    """The worker's side: runs packed commands on a handler.

    `make_handler` is a packed `MakeHandler`. It is called at the first command, so that a failure to make
    the handler comes back as that command's reply.
    """

    def __init__(self, make_handler: bytes) -> None:
        self.make_handler = make_handler
        self._handler: Handler | None = None

    def reply_to(self, command: bytes) -> bytes:
        """Run a command, and return its pickled result or exception."""
        try:
            if self._handler is None:
                self._handler = pickle.loads(self.make_handler)()
            reply: bytes = cloudpickle.dumps(self._handler(*pickle.loads(command)))
        except Exception as error:
            reply = pickle.dumps(PackedError(error))
        return reply

    def close(self) -> None:
        if self._handler is not None:
            self._handler.close()
