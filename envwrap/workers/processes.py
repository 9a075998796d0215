"""Starting worker processes, talking to them, and making sure that they end."""

import contextlib
import os
import pickle
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

_ONE_THREAD = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LP_NUM_THREADS",
)
_POLL_MILLISECONDS = 500
_EXIT_SECONDS = 3.0
_GRACE_SECONDS = 2.0  # to save recordings, after the parent has gone


class Process:
    """A new interpreter, rather than a fork or multiprocessing's spawn.

    It inherits no GL context or thread, and does not run the user's script again.
    """

    def __init__(self, module: str, arguments: Sequence[Any], descriptors: Sequence[int] = ()) -> None:
        """The module's `main` starts with `join_parent`."""
        ours, theirs = socket.socketpair()
        self.connection = Connection(ours.detach())
        arguments = (theirs.fileno(), os.getpid(), *arguments)
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *map(str, arguments)],
                env={**dict.fromkeys(_ONE_THREAD, "1"), **os.environ, "PYTHONPATH": _module_path()},
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *descriptors),
                start_new_session=True,  # Ctrl-C goes to the parent alone, which then ends its workers
            )


def join_parent() -> tuple[Connection, list[str]]:
    """In a worker: its connection, and its arguments."""
    descriptor, parent = map(int, sys.argv[1:3])
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    return Connection(descriptor), sys.argv[3:]


def _end_with(parent: int) -> None:
    """An idle worker notices its socket close. This is for one that is stuck in an env."""
    while os.getppid() == parent:
        time.sleep(0.25)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


class WorkerDied(Exception):
    def __init__(self, process: Process) -> None:
        self.process = process


def pack(order: Sequence[Any]) -> bytes:
    try:
        return cloudpickle.dumps(order)  # type: ignore[no-any-return]
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"This cannot be sent to a worker process ({error}). Try workers=0.") from error


def exchange(messages: Mapping[Process, bytes]) -> list[Any]:
    """Send each its order, and wait for all the answers."""
    for process, message in messages.items():
        with contextlib.suppress(ConnectionError):  # found below
            process.connection.send_bytes(message)
    answers = {}
    waiting = {process.connection.fileno(): process for process in messages}
    poller = select.poll()
    for descriptor in waiting:
        poller.register(descriptor, select.POLLIN)
    while waiting:
        ready = poller.poll(_POLL_MILLISECONDS)
        for descriptor, _ in ready:
            process = waiting.pop(descriptor)
            poller.unregister(descriptor)
            try:
                answers[process] = process.connection.recv_bytes()
            except (EOFError, OSError):
                raise WorkerDied(process) from None
        # A process that an env has forked may keep the socket open after its worker's death.
        for process in () if ready else waiting.values():
            if process.child.poll() is not None:
                raise WorkerDied(process)
    return [pickle.loads(answers[process]) for process in messages]


def _module_path() -> str:
    return os.pathsep.join(map(os.path.abspath, sys.path))


def stop(processes: Sequence[Process], owner: int) -> None:
    if os.getpid() != owner:  # a fork of the parent is exiting
        return
    for process in processes:
        process.connection.close()
    deadline = time.monotonic() + _EXIT_SECONDS
    try:
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.child.wait(max(deadline - time.monotonic(), 0))
    finally:
        for process in processes:
            process.child.kill()
            process.child.wait()
