"""Showing declared options in `help` for a function that takes them as `**options`."""

import inspect
import textwrap
from collections.abc import Iterable
from typing import Any


def show_keywords(function: Any, keywords: Iterable[tuple[str, object, object, str]]) -> None:
    """Add each (name, type, default, meaning) to the signature, and to the docstring before `**options`."""
    signature = inspect.signature(function)
    *parameters, rest = signature.parameters.values()
    before, marker, after = inspect.cleandoc(function.__doc__ or "").partition("    **options:")
    for name, kind, default, meaning in keywords:
        parameters.append(inspect.Parameter(name, rest.KEYWORD_ONLY, default=default, annotation=kind))
        before += textwrap.fill(f"    {name}: {meaning}", 100, subsequent_indent=" " * 8) + "\n"
    function.__signature__ = signature.replace(parameters=[*parameters, rest])
    function.__doc__ = before + marker + after
