"""Collect demonstrations, or carry on with a collection."""

import argparse
from typing import Any

import envwrap
from envwrap.cli.env_flags import OBS_STATS_FLAG, POLICY_HELP, add_env_flags, env_options
from envwrap.cli.flags import NUMBER, SWITCH, Flags, add_flags, keywords
from envwrap.cli.tables import table

_SEEDS_SHOWN = 10


def _variations(text: str) -> int | str:
    return int(text) if text.lstrip("-").isdecimal() else text


_FLAGS: Flags = {
    "out": {"metavar": "FOLDER", "help": "several tasks get a folder each inside it"},
    "episodes": {**NUMBER, "default": 1, "help": "wanted for each task and variation"},
    "policy": {"default": "expert", "help": f"{POLICY_HELP} (default: expert)"},
    "seed": {"type": int, "default": 0, "help": "of the run"},
    "variations": {"type": _variations, "help": "how many, by default all; or random, to draw one each time"},
    "offset": {**NUMBER, "default": 0, "help": "the first variation"},
    "attempts": {**NUMBER, "default": 3, "help": "allowed for each episode wanted (default: 3)"},
    "keep_failures": {**SWITCH, "help": "keep episodes that miss the goal"},
    "obs_stats": OBS_STATS_FLAG,
    "video": {**SWITCH, "help": "film each episode"},
    "format": {"default": "envwrap", "help": "any that convert writes"},
    "overwrite": {**SWITCH, "help": "start afresh"},
    "dry_run": {**SWITCH, "help": "make the attempts, and save nothing"},
    "workers": {**NUMBER, "help": "by default one a core"},
    "executor": {"default": "local", "help": "local or ray"},
    "address": {"help": "of a Ray cluster; without it, a local one is started"},
    "timeout": {"type": float, "metavar": "SECONDS", "help": "for one attempt"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="+", help="tasks, or patterns such as 'tabletop_*'")
    add_flags(parser, _FLAGS)
    add_env_flags(parser, without=("record", "record_every", "seed"))


def _listed(seeds: list[int]) -> str:
    more = f" and {len(seeds) - _SEEDS_SHOWN:,} more" if len(seeds) > _SEEDS_SHOWN else ""
    return ", ".join(map(str, seeds[:_SEEDS_SHOWN])) + more


def _print(report: list[dict[str, Any]]) -> None:
    kinds = ("kept", "failed", "crashed")
    rows = []
    for entry in report:
        variation = "-" if entry["variation"] is None else entry["variation"]
        rows.append((entry["task"], variation, entry["wanted"], *(len(entry[kind]) for kind in kinds)))
    heading, *lines = table([("task", "variation", "wanted", *kinds), *rows]).splitlines()
    print(f"{heading}  seeds kept")
    for line, entry in zip(lines, report, strict=True):
        print(f"{line}  {_listed(entry['kept'])}".rstrip())
        for kind in kinds[1:]:
            by_reason: dict[str, list[int]] = {}
            for seed in entry[kind]:
                by_reason.setdefault(entry["reasons"][seed], []).append(seed)
            for reason, seeds in by_reason.items():
                print(f"  {kind} ({reason}): {_listed(seeds)}")
    for note in dict.fromkeys(note for entry in report for note in entry["notes"]):
        print(f"note: {note}")


def run(arguments: argparse.Namespace) -> int:
    name = arguments.name if len(arguments.name) > 1 else arguments.name[0]
    options = env_options(arguments) | keywords(arguments, _FLAGS)
    try:
        _print(envwrap.collect(name, **options))
    except envwrap.ShortfallError as error:
        _print(error.report)
        raise
    print("A dry run: nothing was saved." if arguments.dry_run else f"episodes: {arguments.out}")
    return 0
