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
    "episodes": {**NUMBER, "default": 10},
    "seed": {"type": int, "default": 0, "help": "of the first episode"},
    "num_envs": {**NUMBER, "help": "by default one a core"},
    "workers": NUMBER,
    "batched": {**SWITCH, "help": "the policy takes all envs' observations at once"},
    "obs_stats": OBS_STATS_FLAG,
    "video": {"metavar": "FOLDER", "help": "film each episode"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="a task, as in `envwrap list`")
    add_flags(parser, _FLAGS)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_env_flags(parser, without=("seed", "normalize_reward"))


def _tables(report: dict[str, Any]) -> str:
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
    options = env_options(arguments) | keywords(arguments, _FLAGS)
    report = envwrap.evaluate(name=arguments.name, **options)
    print(json.dumps(report) if arguments.json else _tables(report))
    return 0
