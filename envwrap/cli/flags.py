"""Command-line flags from a table of Python keywords."""

import argparse
import contextlib
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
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


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--import`, for a command that builds the env of a recording."""
    text = "import this module first, which registers the recording's task; it may be in the working folder"
    parser.add_argument("--import", dest="modules", action="append", default=[], metavar="MODULE", help=text)


@contextlib.contextmanager
def importing_modules(arguments: argparse.Namespace) -> Iterator[None]:
    """Import what `--import` names, and suggest that flag if the `with` block meets an unknown task.

    The working folder stays on `sys.path`, for the workers.
    """
    from envwrap.core.errors import TaskNotRegistered  # here, so that `--help` starts at once

    if arguments.modules and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    for module in arguments.modules:
        importlib.import_module(module)
    try:
        yield
    except TaskNotRegistered as error:
        error.args = (f"{error} To import it, add --import {error.module or 'MODULE'}.",)
        raise
