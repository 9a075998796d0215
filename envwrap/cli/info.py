"""Print what a dataset holds."""

import argparse
import itertools
import json
from collections.abc import Iterator
from typing import Any

from envwrap.cli.columns import add_column_flags, column_keywords
from envwrap.cli.tables import table

_MOST_ROWS = 10  # of infos, of extras and of instructions, without --all


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's argument and flags."""
    parser.add_argument("dataset", help="the dataset to describe, in any format")
    parser.add_argument("--json", action="store_true", help="print the description as JSON")
    parser.add_argument("--all", action="store_true", help="list every info, extra and instruction")
    add_column_flags(parser)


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


def _folded(names: list[str]) -> dict[str, list[str]]:
    """Return the arrays that each row stands for. Long lists of infos or extras get a row for each group."""
    rows: dict[str, list[str]] = {}
    for field, group in itertools.groupby(names, lambda name: name.partition("/")[0]):
        members = list(group)
        if field not in ("infos", "extras") or len(members) <= _MOST_ROWS:
            rows |= {name: [name] for name in members}
            continue
        groups: dict[str, list[str]] = {}
        for name in members:
            label = "/".join(name.split("/")[:2]) + "/..." * (name.count("/") > 1)
            if label not in groups and len(groups) >= _MOST_ROWS - 1:
                label = f"{field}/..."
            groups.setdefault(label, []).append(name)
        rows |= groups
    return rows


def _key_lines(about: dict[str, Any], show_all: bool) -> list[str]:
    keys, rows = about["keys"], [["key", "shape", "dtype", "range"]]
    for label, names in ({name: [name] for name in keys} if show_all else _folded(list(keys))).items():
        if len(names) == 1:
            rows.append(_key_row(names[0], keys[names[0]], about["episodes"]))
        else:
            rows.append([label, "", "", f"{len(names):,} arrays, which --all lists"])
    return _table(rows)


def _instruction_lines(counts: dict[str, int], show_all: bool) -> list[str]:
    """Return the table of the instructions, each with the number of episodes that have it."""
    rows = [[f"{count:,}", text] for text, count in counts.items()]
    if not show_all and len(rows) > _MOST_ROWS:
        rows[_MOST_ROWS - 1 :] = [["", f"... and {len(rows) - _MOST_ROWS + 1:,} more, which --all lists"]]
    return _table([["episodes", "instruction"], *rows])


def _lines(about: dict[str, Any], show_all: bool) -> Iterator[str]:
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
            *([["robot", ", ".join(about["robot_types"])]] if about["robot_types"] else []),
            *([["masks", _counts(about["masks"])]] if about["masks"] else []),
        ]
    )
    yield ""
    yield from _key_lines(about, show_all)
    if about["instructions"]:
        yield ""
        yield from _instruction_lines(about["instructions"], show_all)
    yield from (f"note: {note}" for note in about["notes"])


def run(arguments: argparse.Namespace) -> int:
    """Read the whole dataset, and print its description."""
    # Imported here, so that `--help` and `list` start at once.
    from envwrap.data.loading import open_dataset
    from envwrap.data.viewer.description import describe

    about = describe(open_dataset(arguments.dataset, None, **column_keywords(arguments)))
    print(json.dumps(about, indent=2) if arguments.json else "\n".join(_lines(about, arguments.all)))
    return 0
