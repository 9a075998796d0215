"""Write a dataset in another format."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args, get_origin

import envwrap
from envwrap.cli.columns import split_commas
from envwrap.data.conversion.options import OPTIONS


class _FormatNames:
    """The list of formats in the help. It is made only when shown, since importing the formats is slow."""

    def __str__(self) -> str:
        from envwrap.data.formats.registry import format_names

        return ", ".join(format_names())


def _flag_settings(annotation: Any, metavar: str | None) -> dict[str, Any]:
    """Return the arguments of `add_argument` for an option of this type."""
    kind = (get_args(annotation) or [annotation])[0]  # without `| None`
    if kind is bool:
        return {"action": "store_true"}
    if get_origin(kind) in (Sequence, Mapping):
        return {"nargs": "+", "action": "extend", "metavar": metavar}
    return {"type": kind, "metavar": metavar}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments, and a flag for each of `convert`'s options."""
    parser.add_argument("source", nargs="+", help="the dataset to read, in any format. Several are merged")
    parser.add_argument("destination", help="the folder to write, or the file for a format that is one file")
    to = parser.add_argument("--to", default="envwrap", metavar="FORMAT")
    vars(to).update(help="the format to write (default: envwrap): %(formats)s", formats=_FormatNames())
    for name, field in OPTIONS.items():
        meaning = field.metadata["meaning"]
        if field.type is not bool and field.default not in (None, ""):
            meaning += f" (default: {field.default})"
        settings = _flag_settings(field.type, field.metadata["metavar"])
        parser.add_argument(f"--{name.replace('_', '-')}", help=meaning, **settings)
    parser.add_argument("--overwrite", action="store_true", help="replace the dataset that is there")


def _pairs(words: list[str], usage: str) -> dict[str, str]:
    """Read words of the form LEFT=RIGHT, in which no left side may be repeated."""
    pairs = [word.partition("=")[::2] for word in words]
    if not all(left and right for left, right in pairs) or len(dict(pairs)) < len(pairs):
        raise ValueError(f"{usage}; got {' '.join(words)}.")
    return dict(pairs)


def _parse_join(words: list[str]) -> dict[str, list[str]]:
    pairs = _pairs(words, "--join takes NEW=KEY+KEY, each NEW once")
    return {name: keys.split("+") for name, keys in pairs.items()}


def _parse_goal(words: list[str]) -> list[float]:
    try:
        return [float(word) for word in words]
    except ValueError:
        raise ValueError(f"--goal takes 3 numbers; got {' '.join(words)}.") from None


def _parse_size(words: list[str]) -> list[int]:
    if not re.fullmatch(r"[0-9]+([x ][0-9]+)?", text := " ".join(words)):
        raise ValueError(f"--resize takes a side, or HEIGHTxWIDTH; got {text}.")
    return [int(side) for side in re.split("[x ]", text)]


def _parse_episodes(words: list[str]) -> list[int]:
    """Read indices such as "3", and ranges such as "5-9", which include both ends."""
    indices: list[int] = []
    for word in words:
        found = re.fullmatch(r"([0-9]{1,7})(?:-([0-9]{1,7}))?", word)
        if not (found and (span := range(int(found[1]), int(found[2] or found[1]) + 1))):
            raise ValueError(f"--episodes takes indices, and ranges such as 5-9; got {word}.")
        indices += span
    return indices


_PARSERS: dict[str, Callable[[list[str]], object]] = {
    "rename": lambda words: _pairs(words, "--rename takes OLD=NEW, each OLD once"),
    "join": _parse_join,
    "goal": _parse_goal,
    "resize": _parse_size,
    "episodes": _parse_episodes,
}


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords for `convert`. Lists may be typed with spaces or with commas."""
    options = {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
    for name, value in options.items():
        if isinstance(value, list):
            options[name] = _PARSERS.get(name, list)(split_commas(value))
    return options


def run(arguments: argparse.Namespace) -> int:
    """Convert, then print the notes and what was written."""
    options = _options(arguments) | {"overwrite": arguments.overwrite}
    summary = envwrap.convert(arguments.source, arguments.destination, arguments.to, **options)
    for note in summary["notes"]:
        print(f"note: {note}")
    print(f"{summary['source_format']} to {summary['format']}: {', '.join(summary['output'])}")
    for name, split in summary["splits"].items():
        if split["episodes"]:
            print(f"{name}: {len(split['episodes']):,} episodes, {split['steps']:,} steps")
    for name in ("normalization", "summary"):
        if summary[name]:
            print(f"{name}: {summary[name]}")
    return 0
