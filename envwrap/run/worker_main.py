"""A worker of the local executor. Its one argument is a folder for temporary files."""

import contextlib
import tempfile

from envwrap.workers.processes import join_parent


def main() -> None:
    connection, (tempfile.tempdir,) = join_parent()
    with contextlib.suppress(EOFError, ConnectionError):
        work = connection.recv()  # before the slow imports, so that the parent can start the next worker
        from envwrap.run import jobs

        with contextlib.ExitStack() as closing:
            closing.callback(jobs.close_envs)
            while True:
                connection.send(jobs.perform(work, connection.recv()))


if __name__ == "__main__":
    main()
