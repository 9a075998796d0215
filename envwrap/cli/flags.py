"""Command-line flags from a table of Python keywords."""

import argparse
from collections.abc import Mapping
from typing import Any

Flags = Mapping[str, Mapping[str, Any]]
"""By keyword, what `add_argument` takes."""

SWITCH: dict[str, Any] = {"action": "store_true"}
NUMBER: dict[str, Any] = {"type": int, "metavar": "N"}


def add_flags(parser: argparse._ActionsContainer, flags: Flags) -> None:
    """Add a flag for each keyword, with hyphens for its underscores. Its help shows any `default`."""
    for name, settings in flags.items():
        text = settings["help"] + (" (default: %(default)s)" if "default" in settings else "")
        parser.add_argument(f"--{name.replace('_', '-')}", **{**settings, "help": text})


def keywords(arguments: argparse.Namespace, flags: Flags) -> dict[str, Any]:
    """Return the parsed values of these flags, by keyword."""
    return {name: getattr(arguments, name) for name in flags}
