"""Print the names of tasks."""

import argparse

import envwrap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's argument."""
    parser.add_argument("prefix", nargs="?", default="", help="list only the names that begin with this text")


def run(arguments: argparse.Namespace) -> int:
    """Print one name a line."""
    names = envwrap.names(arguments.prefix)
    if not names:
        raise ValueError(f"No task's name starts with {arguments.prefix!r}.")
    print("\n".join(names))
    return 0
