"""A worker process. Its arguments are its progress file and its number."""

import contextlib
import functools
import pickle
from multiprocessing.connection import Connection

import cloudpickle

from envwrap.vector.env_worker import Crew, EnvFailure
from envwrap.vector.shared_model import Answer, Question, Questions
from envwrap.workers.errors import Failure
from envwrap.workers.processes import join_parent


def _answer(crew: Crew, message: bytes) -> bytes:
    try:
        report = crew.obey(*pickle.loads(message))
        answer: bytes = cloudpickle.dumps(report)
    except Exception as error:  # the order, or its result, cannot cross between processes
        answer = cloudpickle.dumps(EnvFailure(int(crew.busy_with[0]), Failure.of(error)))
    return answer


def _ask(connection: Connection, questions: list[Question]) -> list[Answer]:
    try:
        connection.send(Questions(questions))
        answers: list[Answer] = connection.recv()
    except (EOFError, ConnectionError) as error:  # the envs unwind, and can then save their recordings
        return [error] * len(questions)
    return answers


def main() -> None:
    connection, arguments = join_parent()
    progress, worker = map(int, arguments)
    crew = Crew(progress, worker, functools.partial(_ask, connection))
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send_bytes(_answer(crew, connection.recv_bytes()))
    crew.close_all()


if __name__ == "__main__":
    main()
