"""Running code under other environment variables."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

# After a failure, the errors of exit handlers and finalisers would come last and pass for the cause.
_EXIT_AT_FIRST_ERROR = """import os, sys
sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.stdout.flush(), os._exit(1))
"""


@contextlib.contextmanager
def temporary_environ(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables inside a `with` block, and put the earlier values back after it."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


class Trial(NamedTuple):
    """What came of running code in a new process."""

    output: str
    failure: str | None
    """Its last line on stderr, or None if it succeeded."""


def try_in_new_process(code: str, **variables: str) -> Trial:
    """Run Python code in a new process, where a crash does no harm."""
    command = [sys.executable, "-c", _EXIT_AT_FIRST_ERROR + code]
    trial = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    lines = trial.stderr.strip().splitlines() or [f"exit code {trial.returncode}"]
    return Trial(trial.stdout.strip(), lines[-1] if trial.returncode else None)
