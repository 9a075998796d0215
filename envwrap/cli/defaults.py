"""Flags whose defaults are those of the Python function that the command calls."""

import argparse
import inspect
from typing import Any

import envwrap
from envwrap.cli.flags import Flags, keywords


class PythonDefault:
    """A flag's `default` that leaves the choice to `envwrap.<function>`.

    The help prints it as the default in that function's signature. The function is imported only then, so
    that the other commands start at once.
    """

    def __init__(self, function: str, keyword: str) -> None:
        self._function, self._keyword = function, keyword

    def __str__(self) -> str:
        return str(inspect.signature(getattr(envwrap, self._function)).parameters[self._keyword].default)


def with_python_defaults(function: str, flags: Flags) -> Flags:
    """Return `flags` with a `PythonDefault` for each one whose help mentions its default."""
    return {
        name: {**flag, "default": PythonDefault(function, name)} if "%(default)s" in flag["help"] else flag
        for name, flag in flags.items()
    }


def given_keywords(arguments: argparse.Namespace, flags: Flags) -> dict[str, Any]:
    """Return the flags' values by keyword, without those that are left to the function."""
    values = keywords(arguments, flags)
    return {name: value for name, value in values.items() if not isinstance(value, PythonDefault)}
