"""Score a policy on fixed seeds."""

import argparse
import json
from typing import Any

import envwrap
from envwrap.cli.env_flags import OBS_STATS_FLAG, POLICY_HELP, add_env_flags, env_options
from envwrap.cli.flags import NUMBER, SWITCH, Flags, add_flags, keywords
from envwrap.cli.tables import table

_MEASURES = ("return", "length", "success", "max_reward")
_FLAGS: Flags = {
    "policy": {"required": True, "help": POLICY_HELP},
    "episodes": {**NUMBER, "default": 10, "help": "how many episodes of each task to play"},
    "seed": {"type": int, "default": 0, "help": "the first episode's seed; the others count up"},
    "num_envs": {**NUMBER, "help": "how many envs play at once (default: one a core)"},
    "workers": {**NUMBER, "help": "how many threads or processes run the envs (default: one a core)"},
    "batched": {**SWITCH, "help": "give the policy all envs' observations at once"},
    "obs_stats": OBS_STATS_FLAG,
    "video": {"metavar": "FOLDER", "help": "save a video of each episode in this folder"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's argument and flags."""
    parser.add_argument("name", nargs="+", help="the tasks to score on, or patterns such as 'tabletop_*'")
    add_flags(parser, _FLAGS)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_env_flags(parser, without=("seed", "normalize_reward"))


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _format_episodes(report: dict[str, Any]) -> str:
    """Return a table with a row for each episode of one task."""
    outcome = {True: "yes", False: "no", None: "-"}
    rows = []
    for index, each in enumerate(report["episodes"]):
        total, best = _shown(each["return"]), _shown(each["max_reward"])
        rows.append((index, each["seed"], total, each["length"], outcome[each["success"]], best))
    return table([("episode", "seed", *_MEASURES), *rows], left=0)


def _format_tasks(report: dict[str, Any]) -> str:
    """Return a table with a row for each task, and one for their mean."""
    rows = [
        (each.get("task", "mean"), *(_shown(each[name] and each[name]["mean"]) for name in _MEASURES))
        for each in (*report["tasks"], report)
    ]
    return table([("task", *_MEASURES), *rows])


def _format_report(report: dict[str, Any]) -> str:
    """Return a table of the episodes or the tasks, and one of the means with their intervals."""
    above = _format_tasks(report) if "tasks" in report else _format_episodes(report)
    means = [(name, *map(_shown, report[name].values())) for name in _MEASURES if report[name]]
    return f"{above}\n\n{table([('', 'mean', '95% from', 'to'), *means])}"


def run(arguments: argparse.Namespace) -> int:
    """Evaluate, and print the report."""
    options = env_options(arguments) | keywords(arguments, _FLAGS)
    name = arguments.name if len(arguments.name) > 1 else arguments.name[0]
    report = envwrap.evaluate(name=name, **options)
    print(json.dumps(report) if arguments.json else _format_report(report))
    return 0
