"""Errors that name the faulty file or episode, and notes on what a conversion loses."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_ALWAYS_ALLOWED = 1 << 30  # bytes
_BEST_COMPRESSION = 10_000  # ten times what deflate can reach
_LFS_POINTER = b"version https://git-lfs."
_MOST_FILES_SEARCHED = 20_000


class DatasetError(ValueError, OSError):
    """Something is wrong with a file or an episode, and the message names it."""


class Caution(str):
    """A note that `load` also gives as a warning, since something in the file does not reach the user."""


class Origin(str):
    """The name of a dataset or of one of its episodes in errors, with the path of that dataset."""

    dataset: Path

    @staticmethod
    def of(name: str, dataset: Path) -> "Origin":
        origin = Origin(printable(name))
        origin.dataset = dataset
        return origin


def is_lfs_pointer(path: Path) -> bool:
    """Return whether a file is the few lines that Git LFS leaves in place of one that was not downloaded."""
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size < 1024:
            return path.read_bytes().startswith(_LFS_POINTER)
    return False


def check_not_lfs_pointer(path: Path, problem: str = "") -> None:
    """Raise DatasetError if a file, or a file in a folder, is a Git LFS pointer.

    For a folder the message begins with `problem`, since the pointer may not be its cause.
    """
    files = itertools.chain([path], itertools.islice(path.rglob("*"), _MOST_FILES_SEARCHED))
    if pointer := next(filter(is_lfs_pointer, files), None):
        message = f"{pointer} is a Git LFS pointer, and not the file itself. Download it with `git lfs pull`."
        raise DatasetError(printable(message if pointer == path else f"{problem} {message}".lstrip()))


# Not a generator: from Python 3.12 on, `contextmanager` leaves a reference cycle that keeps files open.
class error_context:
    """Turn an error inside the block into a DatasetError that names `origin`.

    Each library fails in its own way on a damaged file, and few of them name the file. A plain
    ValueError keeps its words, and is not called damage. Nor is a dataset with a Git LFS pointer in it.
    """

    def __init__(self, origin: object) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, Exception) or isinstance(
            error, DatasetError | ImportError | PermissionError
        ):
            return
        origin = self._origin
        if isinstance(path := origin.dataset if isinstance(origin, Origin) else origin, Path):
            check_not_lfs_pointer(path, f"{origin} cannot be read ({error}).")
        if type(error) is ValueError:
            raise DatasetError(printable(f"{origin}: {error}")) from error
        message = f"{origin} is damaged or incomplete ({type(error).__name__}: {error})"
        raise DatasetError(printable(message)) from error


def check_size(what: str, claimed: int, stored: int) -> None:
    """Raise ValueError if an array claims more bytes than its size on disk could hold."""
    if claimed > max(_ALWAYS_ALLOWED, stored * _BEST_COMPRESSION):
        raise ValueError(f"{what} claims {claimed:,} bytes, which the {stored:,} on disk cannot hold.")


def check_shape(what: str, shape: Sequence[int]) -> None:
    """Raise ValueError for a shape that passes a check of its size only by a side of 0 or less."""
    if min(shape, default=0) < 0 or (0 in shape and math.prod(filter(None, shape)) > _ALWAYS_ALLOWED):
        raise ValueError(f"{what} claims shape {tuple(shape)}, which no real array has.")


def check_leading_axes(name: str, shape: Sequence[int], needed: Sequence[int], reason: str) -> None:
    """Raise ValueError unless an array's shape begins with `needed`. `reason` says why it should."""
    if tuple(shape[: len(needed)]) != tuple(needed):
        raise ValueError(f"lengths disagree. {name} has shape {shape}, but {reason}.")


def join_names(names: Iterable[object], most: int = 40) -> str:
    """Return up to `most` names, separated by commas, for a message."""
    texts = [printable(str(name)) for name in names]
    return ", ".join([*texts[:most], "..."] if len(texts) > most else texts) or "nothing"


def name_list(names: Iterable[object]) -> str:
    """Return names for a note. None is left out, unless they are the numbers of many episodes."""
    listed = list(names)
    return (
        join_names(listed)
        if all(isinstance(name, int) for name in listed)
        else join_names(listed, len(listed))
    )


def printable(text: str) -> str:
    """Escape control characters, so that a dataset's own text cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class Notes:
    """Sentences for the user. Each appears once, followed by all the names that were added to it."""

    def __init__(self, sentences: Iterable[str] = ()) -> None:
        self._names: dict[str, dict[object, None]] = {}
        self.extend(sentences)

    def add(self, sentence: str, names: Iterable[object] = ()) -> None:
        """Add a sentence, and perhaps names to list after it."""
        self._names.setdefault(sentence.rstrip("."), {}).update(dict.fromkeys(names))

    def extend(self, sentences: Iterable[str]) -> None:
        for sentence in sentences:
            self.add(sentence)

    def __iter__(self) -> Iterator[str]:
        for sentence, names in self._names.items():
            yield printable(f"{sentence}: {name_list(names)}." if names else f"{sentence}.")
