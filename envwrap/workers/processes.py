"""The parent's side: starting worker processes, waiting for their replies, and making sure that they end."""

import contextlib
import os
import pickle
import select
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any

from envwrap.workers.commands import Requests, pack

_MAIN = """import sys
sys.path[:], sys.argv[3:] = sys.argv[3:], []
from envwrap.workers.worker_main import main
main()"""
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "LP")}
_POLL_MILLISECONDS = 500
_EXIT_SECONDS = 3.0


class WorkerProcess:
    """A worker in a new interpreter.

    Unlike a fork, it inherits no GL context or thread. Unlike multiprocessing's spawn, it does not run the
    user's script again.

    Args:
        make_handler: A packed `MakeHandler`.
        descriptors: Open files that the worker inherits, under the same numbers.
        **variables: Environment variables to set in the worker.
    """

    def __init__(self, make_handler: bytes, descriptors: Sequence[int] = (), **variables: str) -> None:
        ours, theirs = socket.socketpair()
        self.connection = Connection(ours.detach())
        # PYTHONPATH serves `sitecustomize` and the worker's own children, but a colon would split it.
        folders = [os.path.abspath(folder) for folder in sys.path]
        module_path = os.pathsep.join(folder for folder in folders if os.pathsep not in folder)
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, str(theirs.fileno()), str(os.getpid()), *folders],
                env={**_ONE_THREAD, **os.environ, **variables, "PYTHONPATH": module_path},
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *descriptors),
                start_new_session=True,  # Ctrl-C goes to the parent alone, which then ends its workers
            )
        self.send(make_handler)

    def send(self, message: bytes) -> None:
        """Send a packed message. If the worker is dead, `receive` will say so."""
        with contextlib.suppress(ConnectionError):
            self.connection.send_bytes(message)

    def hang_up(self) -> None:
        """End the exchange, from any thread: `receive` then raises `WorkerDied`, and the worker ends."""
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(self.connection.fileno())) as ours:
            ours.shutdown(socket.SHUT_RDWR)


class WorkerDied(Exception):
    """A worker ended while its parent waited for its reply."""

    def __init__(self, worker: WorkerProcess) -> None:
        self.worker = worker


def receive(workers: Iterable[WorkerProcess]) -> Iterator[tuple[WorkerProcess, bytes]]:
    """Yield each worker with its next message's bytes, as they come. Raise `WorkerDied` if one ends."""
    waiting = {worker.connection.fileno(): worker for worker in workers}
    poller = select.poll()
    for descriptor in waiting:
        poller.register(descriptor, select.POLLIN)
    while waiting:
        events = poller.poll(_POLL_MILLISECONDS)
        for descriptor, _ in events:
            worker = waiting.pop(descriptor)
            poller.unregister(descriptor)
            try:
                message = worker.connection.recv_bytes()
            except (EOFError, OSError):
                raise WorkerDied(worker) from None
            yield worker, message
        if not events:  # a fork made by compiled code may keep a dead worker's socket open
            for worker in waiting.values():
                if worker.child.poll() is not None:
                    raise WorkerDied(worker)


def exchange(
    messages: Mapping[WorkerProcess, bytes],
    answer: Callable[[list[Any]], list[Any]],
    before_waiting: Callable[[], object] | None = None,
) -> list[Any]:
    """Send each worker its command, and return all their replies in the same order.

    Workers may call `ask_parent` on the way. When each has either asked or replied, `answer` gets all the
    requests in one list, and returns an answer for each. `before_waiting` is called after each sending.
    """
    replies: dict[WorkerProcess, Any] = dict.fromkeys(messages)
    while True:
        for worker, message in messages.items():
            worker.send(message)
        if before_waiting:
            before_waiting()
        # Unpickle only when all have come: doing it sooner more often leaves two workers on one core.
        for worker, message in list(receive(messages)):
            replies[worker] = pickle.loads(message)
        asking = {worker: reply.items for worker, reply in replies.items() if type(reply) is Requests}
        if not asking:
            return list(replies.values())
        answers = iter(answer([request for requests in asking.values() for request in requests]))
        messages = {worker: pack([next(answers) for _ in requests]) for worker, requests in asking.items()}


def stop_workers(workers: Sequence[WorkerProcess]) -> None:
    """Tell workers to end by closing their connections, and kill those that have not within a few seconds."""
    for worker in workers:
        worker.hang_up()  # closing alone goes unnoticed while a fork has the socket too
        worker.connection.close()
    deadline = time.monotonic() + _EXIT_SECONDS
    try:
        for worker in workers:
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.child.wait(max(deadline - time.monotonic(), 0))
    finally:
        for worker in workers:
            worker.child.kill()
            worker.child.wait()
