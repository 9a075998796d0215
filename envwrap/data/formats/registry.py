"""The known formats: the built-in ones, those from `register_format`, and plug-ins."""

import dataclasses
import itertools
import pkgutil
import warnings
from pathlib import Path
from typing import get_args

from envwrap.core.checks import check_bool, check_choice
from envwrap.core.plugins import check_new_name, entry_points
from envwrap.data.errors import DatasetError, error_context
from envwrap.data.formats.base import Feature, Format, FormatSpec, Need
from envwrap.data.formats.envwrap_hdf5 import format as envwrap_hdf5

RECORDING_FORMAT = envwrap_hdf5.FORMAT
FOREIGN_FORMATS: tuple[FormatSpec, ...] = tuple(
    pkgutil.resolve_name(f"envwrap.data.formats.{name}")
    for name in (
        "robomimic.format:FORMAT",
        "aloha.format:FORMAT",
        "d4rl.format:FORMAT",
        "dppo.format:FORMAT",
        "dppo.format:PADDED_FORMAT",
        "zarr_buffer:FORMAT",
        "tensordict_tree:FORMAT",
        "minari_storage:FORMAT",
        "lerobot.format:FORMAT",
        "lerobot.format:V2_FORMAT",
        "ravens:FORMAT",
        "rlbench.format:FORMAT",
        "rlds.format:FORMAT",
        "dreamerv3:FORMAT",
        "episode_npz:FORMAT",
    )
)
"""Other projects' formats, in the order in which they are tried on a path."""
BUILT_IN = {
    name: dataclasses.replace(format, write=write)
    for format in (RECORDING_FORMAT, *FOREIGN_FORMATS)
    for name, write in {format.name: format.write, **format.variants}.items()
}

_registered: dict[str, FormatSpec] = {}


def _check_format(format: Format) -> FormatSpec:
    """Check a user's format, and return it with the private fields at their defaults."""
    if not isinstance(format, Format):
        raise TypeError(f"Expected an envwrap.data.Format; got {format!r}.")
    name = format.name
    check_new_name(name, is_built_in=name in BUILT_IN)
    functions = [function for function in (format.detect, format.read, format.write) if function is not None]
    if not functions or not all(map(callable, functions)) or bool(format.detect) != bool(format.read):
        raise ValueError(f"The format {name!r} needs the functions detect and read, or write, or all three.")
    lists = {"holds": get_args(Feature), "needs": get_args(Need), "files": (), "meta_keys": ()}
    for field, choices in lists.items():
        if not isinstance(values := getattr(format, field), list | tuple):
            raise ValueError(f"{field} of the format {name!r} must be a list or a tuple; got {values!r}.")
        for value in values:
            if choices:
                check_choice(f"entry of {field}", value, choices)
    for pattern in map(Path, format.files):
        if pattern.is_absolute() or ".." in pattern.parts or pattern.name in ("", "**"):
            raise ValueError(f"files must be patterns for entries of the folder; got {str(pattern)!r}.")
    if not check_bool("single_file", format.single_file) and format.write and not format.files:
        raise ValueError(f"The format {name!r} must list the files that it writes, or be single_file.")
    public = {field.name: getattr(format, field.name) for field in dataclasses.fields(Format)}
    # A format that lists no meta_keys may well store the frame rate, so no note says that it is lost.
    return FormatSpec(**public, holds_fps=not format.meta_keys)


def register_format(format: Format) -> None:
    """Add a dataset format, for `load`, `convert`, `collect` and `Windows` in this process.

    A package can do the same by an entry point in the group `envwrap.formats`, which the command line sees
    too. Registering a name again replaces it.

    Args:
        format: An `envwrap.data.Format`.

    Raises:
        TypeError: If it is not a `Format`.
        ValueError: If it has a built-in format's name, or a field is wrong or missing.
    """
    checked = _check_format(format)
    _registered[checked.name] = checked


def _user_format(name: str) -> FormatSpec:
    """Return a registered format or a plug-in. Raise ImportError if the plug-in is broken."""
    if name in _registered:
        return _registered[name]
    target = entry_points("formats")[name]
    try:
        format = _check_format(pkgutil.resolve_name(target))
        if format.name != name:
            raise ValueError(f"Its Format has another name, {format.name!r}.")
    except Exception as error:
        raise ImportError(f"The format plug-in {name} = {target} is broken: {error!r}") from error
    return format


def format_names() -> list[str]:
    """Return the names of all formats. No plug-in is imported."""
    return list(BUILT_IN | _registered | entry_points("formats"))


def find_format(name: str) -> FormatSpec:
    """Return the format of this name. A variant is its format with another `write`."""
    return BUILT_IN.get(name) or _user_format(check_choice("format", name, format_names()))


def _user_formats_at(path: Path) -> list[FormatSpec]:
    """Return the users' formats that recognise a path. One that fails is skipped with a warning."""
    found = []
    for name in _registered | entry_points("formats"):
        try:
            if (format := _user_format(name)).detect and format.detect(path):
                found.append(format)
        except Exception as error:
            warnings.warn(f"The format {name!r} is skipped. {type(error).__name__}: {error}", stacklevel=1)
    return found


def detect_format(path: Path) -> FormatSpec | None:
    """Return the format of the dataset at `path`, or None.

    A user's format goes before other projects' formats, since those are recognised by common containers such
    as .npz or HDF5 files. If several claim the path, a warning says so.
    """
    with error_context(path):
        if RECORDING_FORMAT.detect and RECORDING_FORMAT.detect(path):
            return RECORDING_FORMAT
    found = _user_formats_at(path)
    try:
        with error_context(path):
            claiming = (format for format in FOREIGN_FORMATS if format.detect and format.detect(path))
            found += itertools.islice(claiming, 1)
    except DatasetError:
        if not found:  # otherwise it is a user's file, which a built-in format took for damaged
            raise
    if len(found) > 1:
        first, second = (format.name for format in found[:2])
        warnings.warn(
            f"{path} is taken as the format {first!r}, but also looks like {second!r}.", stacklevel=1
        )
    return found[0] if found else None
