"""Print what a dataset holds."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from envwrap.cli.tables import table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="the dataset to describe, in any format")
    parser.add_argument("--json", action="store_true", help="print the description as JSON")


def _number(value: float | None) -> str:
    return "not finite" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"


def _spread(figures: dict[str, Any] | None) -> str:
    """Format the minimum, mean, deviation and maximum on one line."""
    return ", ".join(f"{name} {_number(value)}" for name, value in (figures or {}).items()) or "none stored"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def _key_row(name: str, key: dict[str, Any], episodes: int) -> list[str]:
    """Return the table's row for one array: its name, shape, type and range."""
    remarks = [] if key["min"] is None else [f"{_number(key['min'])} to {_number(key['max'])}"]
    remarks += [f"{key['not_finite']:,} NaN or infinite"] if key["not_finite"] else []
    remarks += [f"in {key['episodes']:,} episodes"] if key["episodes"] < episodes else []
    shape = "varies" if key["shape"] is None else str(tuple(key["shape"]))
    return [name, shape, key["dtype"], ", ".join(remarks)]


def _table(rows: list[list[str]]) -> list[str]:
    """Return the lines of a left-aligned table."""
    # A dataset's own text must not drive the terminal, or break a row in two.
    from envwrap.data.errors import printable

    return table([list(map(printable, row)) for row in rows], left=len(rows[0])).split("\n")


def _lines(about: dict[str, Any]) -> Iterator[str]:
    """Yield the lines that show a dataset's description."""
    rate = about["success_rate"]
    yield from _table(
        [
            ["format", about["format"]],
            ["episodes", _number(about["episodes"])],
            ["steps", _number(about["steps"])],
            ["lengths", _spread(about["lengths"])],
            ["returns", _spread(about["returns"])],
            ["success rate", "none stored" if rate is None else f"{rate:.1%}"],
            ["endings", _counts(about["endings"])],
            ["final observation", "stored" if about["final_observation"] else "not stored"],
            *([["steps a second", str(about["fps"])]] if about["fps"] else []),
            *([["masks", _counts(about["masks"])]] if about["masks"] else []),
        ]
    )
    yield ""
    keys = [_key_row(name, key, about["episodes"]) for name, key in about["keys"].items()]
    yield from _table([["key", "shape", "dtype", "range"], *keys])
    yield from (f"note: {note}" for note in about["notes"])


def run(arguments: argparse.Namespace) -> int:
    """Read the whole dataset, and print its description."""
    # Imported here, so that `--help` and `list` start at once.
    from envwrap.data.loading import open_dataset
    from envwrap.data.viewer.description import describe

    about = describe(open_dataset(arguments.dataset))
    print(json.dumps(about, indent=2) if arguments.json else "\n".join(_lines(about)))
    return 0
