"""Collect demonstrations, or resume a collection."""

import argparse
import json
from typing import Any

import envwrap
from envwrap.cli.env_flags import OBS_STATS_FLAG, POLICY_HELP, add_env_flags, env_options
from envwrap.cli.flags import NUMBER, SWITCH, Flags, add_flags, keywords
from envwrap.cli.tables import table

_SEEDS_SHOWN = 10


def _variations(text: str) -> int | str:
    """Return a number as an int, and anything else as text for `collect` to check."""
    return int(text) if text.lstrip("-").isdecimal() else text


_FLAGS: Flags = {
    "out": {"metavar": "FOLDER", "help": "where to save the episodes; several tasks get a folder each in it"},
    "episodes": {**NUMBER, "default": 1, "help": "episodes to keep for each task and variation"},
    "policy": {"default": "expert", "help": POLICY_HELP},
    "seed": {"type": int, "default": 0, "help": "the seed from which each attempt's seed follows"},
    "variations": {"type": _variations, "help": "how many variations (default: all), or random to draw them"},
    "offset": {**NUMBER, "default": 0, "help": "the first variation to collect"},
    "attempts": {**NUMBER, "default": 3, "help": "attempts allowed for each episode wanted"},
    "keep_failures": {**SWITCH, "help": "keep the episodes that miss the goal too"},
    "expert_noise": {
        "type": json.loads,
        "metavar": "STD",
        "help": "add Gaussian noise to the actions, in their units: a number, or a list or a dict as JSON",
    },
    "obs_stats": OBS_STATS_FLAG,
    "video": {**SWITCH, "help": "save a video of each episode"},
    "format": {"default": "envwrap", "help": "the format to save in: any that convert writes"},
    "overwrite": {**SWITCH, "help": "replace an earlier collection, rather than resume it"},
    "dry_run": {**SWITCH, "help": "make the attempts, and save nothing"},
    "workers": {**NUMBER, "help": "how many worker processes to use (default: one a core)"},
    "executor": {"default": "local", "help": "where the attempts run: local or ray"},
    "address": {"help": "the address of a Ray cluster; without it, one is started on this machine"},
    "timeout": {"type": float, "metavar": "SECONDS", "help": "restart an attempt that takes longer"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="+", help="the tasks to collect, or patterns such as 'tabletop_*'")
    add_flags(parser, _FLAGS)
    add_env_flags(parser, without=("record", "record_every", "seed"))


def _format_seeds(seeds: list[int]) -> str:
    more = f" and {len(seeds) - _SEEDS_SHOWN:,} more" if len(seeds) > _SEEDS_SHOWN else ""
    return ", ".join(map(str, seeds[:_SEEDS_SHOWN])) + more


def _print_report(report: list[dict[str, Any]]) -> None:
    """Print a table of the attempts, with the seeds of failures grouped by their reason."""
    statuses = ("kept", "failed", "crashed")
    rows = []
    for entry in report:
        variation = "-" if entry["variation"] is None else entry["variation"]
        rows.append((entry["task"], variation, entry["wanted"], *(len(entry[status]) for status in statuses)))
    heading, *lines = table([("task", "variation", "wanted", *statuses), *rows]).splitlines()
    print(f"{heading}  seeds kept")
    for line, entry in zip(lines, report, strict=True):
        print(f"{line}  {_format_seeds(entry['kept'])}".rstrip())
        for status in statuses[1:]:
            by_reason: dict[str, list[int]] = {}
            for seed in entry[status]:
                by_reason.setdefault(entry["reasons"][seed], []).append(seed)
            for reason, seeds in by_reason.items():
                print(f"  {status} ({reason}): {_format_seeds(seeds)}")
    for note in dict.fromkeys(note for entry in report for note in entry["notes"]):
        print(f"note: {note}")


def run(arguments: argparse.Namespace) -> int:
    """Collect, and print the report even if episodes are lacking."""
    name = arguments.name if len(arguments.name) > 1 else arguments.name[0]
    options = env_options(arguments) | keywords(arguments, _FLAGS)
    try:
        _print_report(envwrap.collect(name, **options))
    except envwrap.ShortfallError as error:
        _print_report(error.report)
        raise
    print("A dry run: nothing was saved." if arguments.dry_run else f"episodes: {arguments.out}")
    return 0
