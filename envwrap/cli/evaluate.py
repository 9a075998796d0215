"""Score a policy on fixed seeds."""

import argparse
import json
from typing import Any

import envwrap
from envwrap.cli.env_flags import OBS_STATS_FLAG, POLICY_HELP, add_env_flags, env_options
from envwrap.cli.flags import NUMBER, SWITCH, Flags, add_flags, keywords
from envwrap.cli.tables import table

_FLAGS: Flags = {
    "policy": {"required": True, "help": POLICY_HELP},
    "episodes": {**NUMBER, "default": 10, "help": "how many episodes to play"},
    "seed": {"type": int, "default": 0, "help": "the first episode's seed; the others count up"},
    "num_envs": {**NUMBER, "help": "how many envs play at once (default: one a core)"},
    "workers": {**NUMBER, "help": "how many threads or processes run the envs (default: one a core)"},
    "batched": {**SWITCH, "help": "give the policy all envs' observations at once"},
    "obs_stats": OBS_STATS_FLAG,
    "video": {"metavar": "FOLDER", "help": "save a video of each episode in this folder"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's argument and flags."""
    parser.add_argument("name", help="the task's name, as `envwrap list` prints it")
    add_flags(parser, _FLAGS)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_env_flags(parser, without=("seed", "normalize_reward"))


def _format_report(report: dict[str, Any]) -> str:
    """Return a table of the episodes, and one of their means."""
    outcome = {True: "yes", False: "no", None: "-"}
    episodes = [
        (index, each["seed"], f"{each['return']:.3f}", each["length"], outcome[each["success"]])
        for index, each in enumerate(report["episodes"])
    ]
    means = [
        (name, *("-" if value is None else f"{value:.3f}" for value in report[name].values()))
        for name in ("return", "length", "success")
        if report[name]
    ]
    above = table([("episode", "seed", "return", "length", "success"), *episodes], left=0)
    return f"{above}\n\n{table([('', 'mean', '95% from', 'to'), *means])}"


def run(arguments: argparse.Namespace) -> int:
    """Evaluate, and print the report."""
    options = env_options(arguments) | keywords(arguments, _FLAGS)
    report = envwrap.evaluate(name=arguments.name, **options)
    print(json.dumps(report) if arguments.json else _format_report(report))
    return 0
