"""An exception on its way from a worker process to the parent."""

import contextlib
import pickle
import traceback
from typing import NamedTuple, Self

import cloudpickle


class Failure(NamedTuple):
    """Exceptions themselves may not survive pickling, and their tracebacks never do."""

    kind: bytes
    name: str
    message: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        kind = b""
        with contextlib.suppress(Exception):
            kind = cloudpickle.dumps(type(error))
        return cls(kind, type(error).__name__, str(error), "".join(traceback.format_exception(error)))

    def error(self, text: str) -> Exception:
        """Of the original type where possible, so that callers catch the same with or without workers."""
        with contextlib.suppress(Exception):
            error = pickle.loads(self.kind)(text)
            if isinstance(error, Exception) and text in str(error):
                return error
        return RuntimeError(f"{self.name}: {text}")
