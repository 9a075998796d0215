"""Saying what is wrong with a dataset, and what a conversion leaves behind."""

import contextlib
from collections.abc import Iterable, Iterator

_SURELY_FINE = 1 << 30  # bytes
_BEST_COMPRESSION = 10_000  # ten times what deflate can reach


class DatasetError(ValueError, OSError):
    """Something is wrong with a file or an episode, and the message says which."""


@contextlib.contextmanager
def error_context(origin: object) -> Iterator[None]:
    """Each library fails in its own way on a damaged file, and few of them name it."""
    try:
        yield
    except (DatasetError, ImportError, PermissionError):
        raise
    except Exception as error:
        if type(error) is ValueError:
            raise DatasetError(printable(f"{origin}: {error}")) from error
        said = f"{origin} is damaged or incomplete ({type(error).__name__}: {error})"
        raise DatasetError(printable(said)) from error


def check_size(what: str, claimed: int, stored: int) -> None:
    if claimed > max(_SURELY_FINE, stored * _BEST_COMPRESSION):
        raise ValueError(f"{what} claims {claimed:,} bytes, which the {stored:,} on disk cannot hold.")


def listed(names: Iterable[object], most: int = 40) -> str:
    texts = [printable(str(name)) for name in names]
    return ", ".join(texts[:most] + ["..."] * (len(texts) > most)) or "nothing"


def printable(text: str) -> str:
    """A dataset's own text must not drive the terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class Notes:
    """Sentences for the user. Each is said once, with all the names that were given for it."""

    def __init__(self, sentences: Iterable[str] = ()) -> None:
        self._names: dict[str, dict[object, None]] = {sentence.rstrip("."): {} for sentence in sentences}

    def add(self, sentence: str, names: Iterable[object] = ()) -> None:
        self._names.setdefault(sentence, {}).update(dict.fromkeys(names))

    def __iter__(self) -> Iterator[str]:
        for sentence, names in self._names.items():
            yield printable(f"{sentence}: {listed(names)}." if names else f"{sentence}.")
