"""A worker process. Its arguments are its socket, its progress file, its number and its parent's id."""

import contextlib
import functools
import os
import pickle
import sys
import threading
import time
from multiprocessing.connection import Connection

import cloudpickle

from envwrap.vector.crew import Crew, failure_of
from envwrap.vector.shared_model import Answer, Question, Questions

_GRACE_SECONDS = 2.0  # to save recordings, after the parent has gone


def _end_with(parent: int) -> None:
    """An idle worker notices its socket close. This is for one that is stuck in an env."""
    while os.getppid() == parent:
        time.sleep(0.25)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _answer(crew: Crew, message: bytes) -> bytes:
    try:
        report = crew.obey(*pickle.loads(message))
        answer: bytes = cloudpickle.dumps(report)
    except Exception as error:  # the order, or its result, cannot cross between processes
        answer = cloudpickle.dumps(failure_of(int(crew.busy_with[0]), error))
    return answer


def _ask(connection: Connection, questions: list[Question]) -> list[Answer]:
    try:
        connection.send(Questions(questions))
        answers: list[Answer] = connection.recv()
    except (EOFError, ConnectionError) as error:  # the envs unwind, and can then save their recordings
        return [error] * len(questions)
    return answers


def main() -> None:
    socket, progress, worker, parent = map(int, sys.argv[1:])
    os.set_inheritable(socket, False)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    connection = Connection(socket)
    crew = Crew(progress, worker, functools.partial(_ask, connection))
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send_bytes(_answer(crew, connection.recv_bytes()))
    crew.close_all()


if __name__ == "__main__":
    main()
