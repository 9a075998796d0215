"""Taking a step while the caller does something else."""

import concurrent.futures
import contextvars
import threading
from collections.abc import Callable

from envwrap.core.batch import Step
from envwrap.vector.runners import EnvRunner


class BackgroundStep:
    """Runs one step at a time on a thread of its own.

    Args:
        runner: The runner that the steps use.
        use_thread: With False, `start` takes the whole step in the calling thread.
    """

    def __init__(self, runner: EnvRunner, use_thread: bool) -> None:
        self._runner = runner
        # Its thread starts with the first step.
        self._executor = concurrent.futures.ThreadPoolExecutor(1, "envwrap-step") if use_thread else None
        self.pending: concurrent.futures.Future[Step] | None = None
        """The step whose result has not been collected."""

    def start(self, step: Callable[[], Step]) -> None:
        """Start a step, and return when threads or workers have taken it over.

        If this returned sooner, a caller that goes on in Python would keep the GIL, and the step would not
        begin for some milliseconds.
        """
        if self._executor is None:
            future: concurrent.futures.Future[Step] = concurrent.futures.Future()
            try:
                future.set_result(step())
            except Exception as error:
                future.set_exception(error)
            self.pending = future
            return
        under_way = threading.Event()

        def run() -> Step:
            self._runner.call_before_waiting(under_way.set)
            try:
                return step()
            finally:
                self._runner.call_before_waiting(None)
                under_way.set()

        self.pending = self._executor.submit(contextvars.copy_context().run, run)
        under_way.wait()

    def wait(self) -> None:
        """Wait until no step runs. An interrupt ends the workers, as one in `step` does."""
        if self.pending is None:
            return
        try:
            self.pending.exception()
        except BaseException:
            self._runner.abort()
            self.pending.exception()
            self.pending = None
            raise

    def collect(self) -> Step:
        """Wait for the pending step, and return its result or raise its error."""
        self.wait()
        future, self.pending = self.pending, None
        assert future
        return future.result()

    def close(self) -> None:
        """Let a pending step finish, drop its result, and end the thread."""
        self.wait()
        self.pending = None
        if self._executor:
            self._executor.shutdown()
