"""The flags with which `info` and `view` are told which of a dataset's columns are which."""

import argparse
from collections.abc import Iterable

from envwrap.data.conversion.options import OPTIONS

_FLAGS = ("actions", "observations")


def split_commas(texts: Iterable[str]) -> list[str]:
    """Return the words of a list that was typed with spaces, with commas or with both."""
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def add_column_flags(parser: argparse.ArgumentParser) -> None:
    for name in _FLAGS:
        meaning = OPTIONS[name].metadata["meaning"]
        parser.add_argument(f"--{name}", nargs="+", action="extend", metavar="COLUMN", help=meaning)


def column_keywords(arguments: argparse.Namespace) -> dict[str, list[str]]:
    """Return the keywords `actions` and `observations` of `load`, where their flags were given."""
    return {name: split_commas(texts) for name in _FLAGS if (texts := getattr(arguments, name)) is not None}
