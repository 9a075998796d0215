"""DreamerV3's replay: chunks of each env's stream of steps. Row t holds o[t], a[t] and r[t-1].

A chunk's name has its own id and the next one's. Episodes begin and end anywhere in the chunks.
"""

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envwrap.core.forks import PerProcess
from envwrap.data.episode import Dataset
from envwrap.data.errors import check_leading_axes, error_context, join_names
from envwrap.data.files import list_files
from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.shared import messages
from envwrap.data.formats.shared.archives import Archive, read_archive, zip_names
from envwrap.data.formats.shared.columns import Roles, assign_roles
from envwrap.data.formats.shared.key_map import read_actions
from envwrap.data.images import guess_images
from envwrap.data.json_values import as_json
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, LazyArray

_NAME = re.compile(r"[0-9]{8}T[0-9]{6}(?:F[0-9]+)?-(\w+)-(\w+)-([0-9]+)\.npz")
_FLAGS = ("is_first", "is_last", "is_terminal")
_NOT_COLUMNS = (*_FLAGS, "reset", "reward")  # `reset` is a copy of `is_last`
_LOGGED = re.compile("log[_/].+")
_AGENTS = re.compile("stepid|id|consec|stoch|deter[0-9]*|(enc|dyn|dec)/.+")

_Opener = PerProcess[Callable[[Path], Archive]]


class _Chunk(NamedTuple):
    """A file. One that was renamed has lost its ids, and stands alone."""

    path: Path
    id: str
    successor: str | None
    length: int | None


class _Piece(NamedTuple):
    """The rows of one chunk that belong to an episode."""

    path: Path
    start: int
    stop: int


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(list_files(path, "*.npz"))


def _is_chunk(file: Path) -> bool:
    return bool(_NAME.fullmatch(file.name)) or "stepid.npy" in zip_names(file)


def _detect(path: Path) -> bool:
    files = _files(path)
    return any(_NAME.fullmatch(file.name) for file in files) or any(map(_is_chunk, files[:1]))


def _streams(files: list[Path]) -> Iterator[list[_Chunk]]:
    """Yield each run of chunks that follow one another, the oldest first.

    The first release saved a chunk again as it grew, so of those with one id the longest counts.
    """
    chunks: dict[str, _Chunk] = {}
    for path in files:
        found = _NAME.fullmatch(path.name)
        chunk = (
            _Chunk(path, found[1], found[2], int(found[3])) if found else _Chunk(path, path.name, None, None)
        )
        if (chunk.length or 0) >= (chunks.get(chunk.id, chunk).length or 0):
            chunks[chunk.id] = chunk
    successors = {chunk.successor for chunk in chunks.values()}
    for head in [name for name in chunks if name not in successors]:
        stream = [chunks.pop(head)]
        while (name := stream[-1].successor) in chunks:
            stream.append(chunks.pop(name))
        yield stream
    if chunks:
        raise ValueError(f"these chunks follow one another in a circle: {join_names(chunks, 5)}.")


def _starts(chunk: _Chunk) -> tuple[AnyArray, AnyArray]:
    """Check a chunk's lengths, and return its `is_first` and `is_last`."""
    with error_context(chunk.path):
        arrays = read_archive(chunk.path).arrays
        if "is_first" not in arrays:
            raise messages.unknown_layout("is_first", arrays)
        count = len(arrays["is_first"])
        # The first release also saved the rows that it had not yet filled.
        if (length := count if chunk.length is None else chunk.length) > count:
            raise ValueError(f"lengths disagree. Its name says {length:,} rows, but is_first has {count:,}.")
        for name in {*_NOT_COLUMNS, "action"} & arrays.keys():
            check_leading_axes(
                name, (len(arrays[name]), *arrays[name].shape), [count], f"is_first has {count} rows"
            )
        first, last = (
            arrays[name].read(0, length).reshape(length).astype(bool)
            if name in arrays
            else np.zeros(length, bool)
            for name in _FLAGS[:2]
        )
    return first, last


def _episodes(stream: list[_Chunk], notes: dict[str, None]) -> Iterator[list[_Piece]]:
    """Yield the pieces of each episode in a stream that has a step."""
    flags = [_starts(chunk) for chunk in stream]
    edges = [0, *itertools.accumulate(len(first) for first, _ in flags)]
    first, last = (np.concatenate(each) for each in zip(*flags, strict=True))
    starts = np.flatnonzero(first | np.append(True, last)[:-1]).tolist()
    for start, stop in itertools.pairwise([*starts, edges[-1]]):
        if not first[start]:
            notes["Some episodes lack their start, since the chunk before them is missing."] = None
        if not last[stop - 1]:
            notes["Some episodes are cut off, so they are truncated, and their last action is left out."] = (
                None
            )
        if stop - start < 2:
            notes["Some episodes have one row and so no step, and are left out."] = None
            continue
        held = range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop))
        yield [
            _Piece(stream[at].path, max(start - edges[at], 0), min(stop, edges[at + 1]) - edges[at])
            for at in held
        ]


def _recent_archives() -> Callable[[Path], Archive]:
    """Return a `read_archive` that keeps two files, so that the next episode finds its chunk open."""
    return functools.lru_cache(maxsize=2)(read_archive)


def _read(
    path: Path, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
) -> Dataset:
    """Open a folder of chunks, or one chunk. Only the flags are read."""
    files, notes = _files(path), dict[str, None]()
    chunks = [file for file in files if _is_chunk(file)]
    notes |= dict.fromkeys(
        messages.left_out((file.name for file in sorted({*files} - {*chunks})), "they are not chunks")
    )
    sources = [pieces for stream in _streams(chunks) for pieces in _episodes(stream, notes)]
    columns = [
        name
        for name, rows in read_archive(chunks[0]).arrays.items()
        if name not in _NOT_COLUMNS and rows.numeric
    ]
    usual = [name for name in columns if not (_LOGGED.fullmatch(name) or _AGENTS.fullmatch(name))]
    roles = assign_roles(columns, actions, observations, usual_actions=["action"], usual_observations=usual)
    return Dataset(
        LazyDataset(sources, functools.partial(_open, PerProcess(_recent_archives), roles), notes=notes)
    )


def _joined(archives: _Opener, pieces: list[_Piece], name: str, empty: AnyArray) -> LazyArray:
    """Return an episode's rows of one array, from all of its chunks."""
    edges = [0, *itertools.accumulate(piece.stop - piece.start for piece in pieces)]

    def part(index: int, start: int, stop: int) -> AnyArray:
        """Read those of the episode's rows from `start` up to `stop` that lie in one piece."""
        piece = pieces[index]
        with error_context(piece.path):
            rows = archives()(piece.path).arrays.get(name)
            if rows is None or len(rows) < piece.stop or rows.shape != empty.shape[1:]:
                raise ValueError(
                    f"{name} is missing, too short, or of another shape than in the chunk before."
                )
            shift = piece.start - edges[index]
            return rows.read(max(start + shift, piece.start), min(stop + shift, piece.stop))

    def read(start: int, stop: int) -> AnyArray:
        held = range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop))
        return np.concatenate([part(index, start, stop) for index in held])

    return LazyArray(edges[-1], read, empty=empty, seekable=False)


def _open(archives: _Opener, roles: Roles, pieces: list[_Piece]) -> LazyEpisode:
    """Return the episode in these pieces. Logged values are infos, and the agent's own arrays are extras."""
    stored = archives()(pieces[0].path).arrays
    count = len(stored["is_first"])
    arrays = {
        name: _joined(archives, pieces, name, rows.empty)
        for name, rows in stored.items()
        if rows.numeric and len(rows) == count
    }
    if lacking := [name for name in roles.actions if name not in arrays]:
        raise ValueError(f"it lacks {join_names(lacking)}, or their lengths disagree with is_first's.")
    lost = [
        name for piece in pieces for name in itertools.chain(*archives()(piece.path)) if name not in arrays
    ]
    length = len(arrays["is_first"]) - 1
    observations = {tuple(name.split("/")): arrays[name] for name in roles.observations if name in arrays}
    others = [name for name in arrays if name not in (*_NOT_COLUMNS, *roles.actions, *roles.observations)]
    logged = [name for name in others if _LOGGED.fullmatch(name)]
    fields: dict[str, Any] = {
        "observations": observations,
        "actions": read_actions(
            {name: arrays[name].slice(0, length) for name in roles.actions}, "action", {}
        ),
        "rewards": arrays["reward"].slice(1, length + 1) if "reward" in arrays else None,
        "infos": {(name,): arrays[name].slice(1, length + 1) for name in logged},
    }
    terminated = None
    if "is_terminal" in arrays:
        terminal = arrays["is_terminal"].read(1).reshape(length).astype(bool)
        fields["discounts"], terminated = 1 - terminal.astype(np.float32), bool(terminal[-1])
    meta = {
        "images": guess_images(observations),
        "reset_info": as_json({name: arrays[name].read(0, 1)[0] for name in logged}),
    }
    extras = {tuple(name.split("/")): arrays[name] for name in others if name not in logged}
    notes = messages.left_out(dict.fromkeys(lost), "they are not numbers with a row for each step")
    ending = terminated, None if terminated is None else not terminated
    return LazyEpisode(length, fields.get, *ending, meta, notes, extras=extras)


FORMAT = FormatSpec("dreamerv3", detect=_detect, read=_read, files=("[!.]*.npz",), is_own_file=_detect)
