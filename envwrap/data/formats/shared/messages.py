"""The notes and errors that all readers word alike."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from envwrap.data.errors import Caution, join_names, name_list

MISSING_EPISODES = "The episodes with these numbers are missing"


def left_out(names: Iterable[object], reason: str = "envwrap has no place for them") -> list[str]:
    """Return the note for columns, arrays, attributes or files that are not read. No names give no note."""
    listed = list(names)
    return [Caution(f"These are left out, since {reason}: {name_list(listed)}.")] if listed else []


def other_lengths(names: Iterable[object]) -> list[str]:
    """Return the note for arrays that lie among the observations, but have another length."""
    listed = list(names)
    return (
        [Caution(f"These do not have a row for each step, so they are extras: {name_list(listed)}.")]
        if listed
        else []
    )


def missing_video(key: str, pattern: object) -> str:
    """Return the note for an observation that is left out, since its file is not there.

    `pattern` says where the files should be. If it is the same for all episodes, the note appears once.
    """
    return Caution(
        f"The video of {key} is missing or was not downloaded ({pattern}), so that observation is left out."
    )


def missing_episodes(numbers: Iterable[int], first: int = 0, count: int | None = None) -> list[str]:
    """Return the note for the gaps in episodes that are numbered from `first`. No gap gives no note.

    `count` is how many there should be. Without it, the highest number is taken as the last.
    """
    present = sorted({*numbers})
    end = max(present, default=first - 1) + 1 if count is None else first + count
    edges = [first - 1, *(number for number in present if first <= number < end), end]
    gaps = [
        str(low + 1) if high - low == 2 else f"{low + 1} to {high - 1}"
        for low, high in itertools.pairwise(edges)
        if high - low > 1
    ]
    return [Caution(f"{MISSING_EPISODES}: {join_names(gaps)}.")] if gaps else []


def unknown_layout(expected: str, found: Iterable[object]) -> ValueError:
    """Return the error for a sound file whose arrays are not arranged as its format's are."""
    return ValueError(
        f"its layout is not one that envwrap knows. It should have {expected}, but has {join_names(found)}. "
        "envwrap.register_format can add a reader for it."
    )


def relative_names(paths: Iterable[Path], folder: Path) -> list[str]:
    """Return files' names within a dataset's folder, for `left_out`."""
    return [path.relative_to(folder).as_posix() for path in paths]
