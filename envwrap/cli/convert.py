"""Write a dataset in another format."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin

import envwrap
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
    parser.add_argument("source", help="the dataset to read, in any format")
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


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords for `convert`. Lists may be typed with spaces or with commas."""
    options = {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
    for name, value in options.items():
        if isinstance(value, list):
            options[name] = [word.strip() for text in value for word in text.split(",") if word.strip()]
    if "rename" in options:
        pairs = [text.partition("=")[::2] for text in options["rename"]]
        if not all(old and new for old, new in pairs) or len(dict(pairs)) < len(pairs):
            raise ValueError(f"--rename takes OLD=NEW, each OLD once; got {' '.join(options['rename'])}.")
        options["rename"] = dict(pairs)
    if "goal" in options:
        try:
            options["goal"] = [float(word) for word in options["goal"]]
        except ValueError:
            raise ValueError(f"--goal takes 3 numbers; got {' '.join(options['goal'])}.") from None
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
