"""The main loop of every worker process."""

import contextlib
import functools
import os
import sys
import threading
import time
from multiprocessing.connection import Connection
from typing import Any

from envwrap.workers.commands import CommandServer, Requests

_GRACE_SECONDS = 2.0  # to save recordings, after the parent has gone


@functools.cache
def _parent_connection() -> Connection:
    """Return this worker's connection, which the processes that it starts or forks do not keep open."""
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    os.register_at_fork(after_in_child=connection.close)
    return connection


def ask_parent(requests: list[Any]) -> list[Any]:
    """In the middle of a command, send requests to the parent and return its answer to each."""
    _parent_connection().send(Requests(requests))
    answers: list[Any] = _parent_connection().recv()
    return answers


def _exit_after(parent_pid: int) -> None:
    """End this process once its parent has gone, even if it is stuck in a command."""
    while os.getppid() == parent_pid:
        time.sleep(0.25)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def main() -> None:
    """Reply to commands until the parent closes the connection. The first message makes the handler.

    The process's arguments are the descriptor of its socket and its parent's process id.
    """
    connection = _parent_connection()
    threading.Thread(target=_exit_after, args=(int(sys.argv[2]),), daemon=True).start()
    with (
        contextlib.suppress(EOFError, ConnectionError),
        contextlib.closing(CommandServer(connection.recv_bytes())) as server,
    ):
        while True:
            connection.send_bytes(server.reply_to(connection.recv_bytes()))
