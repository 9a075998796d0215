"""What a worker does for either executor: run one job, under a time limit."""

import contextlib
import faulthandler
import os
import pickle
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Protocol

import cloudpickle

from envwrap.core.simulator import Env
from envwrap.registry import with_registrations
from envwrap.workers.errors import Failure

RETRIES = 2  # of a job whose worker died or hung


class Crashed(NamedTuple):
    """In place of a result, once the retries are spent."""

    reason: str


class Executor(Protocol):
    """Runs `work(job)` elsewhere. Results come in any order, and an error in `work` is raised here."""

    def has_room(self) -> bool: ...

    def submit(self, job: Any) -> None: ...

    def next_result(self) -> tuple[Any, Any]:
        """A job that was submitted, and what it gave."""

    def close(self) -> None: ...


def results(executor: Executor, next_job: Callable[[], Any]) -> Iterator[tuple[Any, Any]]:
    """`next_job` gives None when it has none for now. It is asked again after each result."""
    running = 0
    while True:
        while executor.has_room() and (job := next_job()) is not None:
            executor.submit(job)
            running += 1
        if not running:
            return
        running -= 1
        yield executor.next_result()


def pack_work(work: Callable[[Any], Any]) -> bytes:
    """With the tasks and wrappers that the user has registered, and the folder that paths start from."""
    try:
        packed = cloudpickle.dumps(work)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"This cannot be sent to a worker process: {error}") from error
    folder = os.getcwd()

    def unpack() -> Any:
        with contextlib.suppress(OSError):  # another machine may lack it
            os.chdir(folder)
        return pickle.loads(packed)

    return cloudpickle.dumps(with_registrations(unpack))  # type: ignore[no-any-return]


class _Bench:
    """What a worker keeps from one job to the next."""

    packed = b""
    work: Any = None
    envs: ClassVar[dict[str, tuple[Any, Env]]] = {}


def kept_env(key: Any, build: Callable[[], Env], slot: str = "") -> Env:
    """The last job's env if it had this key. The old one closes first, since RLBench allows only one."""
    if slot in _Bench.envs and _Bench.envs[slot][0] != key:
        _Bench.envs.pop(slot)[1].close()
    if slot not in _Bench.envs:
        _Bench.envs[slot] = key, build()
    return _Bench.envs[slot][1]


def close_envs() -> None:
    while _Bench.envs:
        _Bench.envs.popitem()[1][1].close()


def perform(packed: bytes, job: Any) -> Any:
    try:
        if packed != _Bench.packed:
            close_envs()
            _Bench.work, _Bench.packed = pickle.loads(packed)(), packed
        return _Bench.work(job)
    except Exception as error:
        return Failure.of(error)


def unwrapped(result: Any) -> Any:
    """Raises what the job raised, with its own type where that can be made again."""
    if not isinstance(result, Failure):
        return result
    error = result.error(result.message)
    error.add_note(f"In the worker:\n{result.traceback}")
    raise error


@contextlib.contextmanager
def deadline(seconds: float | None) -> Iterator[None]:
    """Ends the process, showing where it was. Its thread needs no GIL, so it works in any hang."""
    if seconds is not None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
