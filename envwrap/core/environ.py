"""Running code under other environment variables."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping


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


def failure_in_new_process(code: str, **variables: str) -> str | None:
    """Run Python code in a new process, where a crash does no harm. Return its last error line, or None."""
    trial = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    )
    lines = trial.stderr.strip().splitlines() or [f"exit code {trial.returncode}"]
    return lines[-1] if trial.returncode else None
