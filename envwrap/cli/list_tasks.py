"""Print the names of tasks."""

import argparse

import envwrap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", nargs="?", default="", help="only names that start with this")


def run(arguments: argparse.Namespace) -> int:
    names = envwrap.names(arguments.prefix)
    if not names:
        raise ValueError(f"No task's name starts with {arguments.prefix!r}.")
    print("\n".join(names))
    return 0
