"""Step a recording's actions again: to check it, or to get other images, other rewards or glTF files."""

import argparse
from typing import Any

from envwrap.cli.env_flags import add_env_flags, env_options
from envwrap.cli.flags import NUMBER, SWITCH, Flags, add_flags, add_import_flag, importing_modules, keywords
from envwrap.cli.tables import table
from envwrap.options import Stage, options_at

_FLAGS: Flags = {
    "check": {**SWITCH, "help": "demand exactly the recorded values, with no room for rounding"},
    "task": {
        "metavar": "NAME",
        "help": "give the episodes the rewards of this task, which has the same physics",
    },
    "out": {"metavar": "FOLDER", "help": "save the episodes here, with the new observations"},
    "video": {"metavar": "FOLDER", "help": "save a video of each episode in this folder"},
    "gltf": {"metavar": "FOLDER", "help": "save an animated glTF file of each episode in this folder"},
    "max_episodes": {**NUMBER, "help": "replay only the first N episodes"},
    "workers": {**NUMBER, "help": "how many worker processes to use (default: one a core)"},
    "executor": {"default": "local", "help": "where the episodes are replayed: local or ray"},
    "address": {"help": "the address of a Ray cluster; without it, one is started on this machine"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="a folder that envwrap recorded or collected")
    add_flags(parser, _FLAGS)
    add_import_flag(parser)
    add_env_flags(parser, without=options_at(Stage.DYNAMICS, Stage.OUTER, Stage.RUN))


def _print_report(report: list[dict[str, Any]], with_table: bool) -> None:
    """Print the episodes that replayed if asked, the versions that have changed, and each problem."""
    if with_table:
        good = [each for each in report if not each["problem"]]
        rows = [(each["episode"], each["length"], f"{each['return']:.3f}") for each in good]
        print(table([("episode", "steps", "return"), *rows]))
    for difference in sorted({difference for each in report for difference in each["versions"]}):
        print(f"version: {difference}")
    for sentence in sorted({each["pictures"] for each in report if each["pictures"]}):
        print(f"pictures: {sentence}")
    for each in report:
        if each["problem"]:
            print(f"{each['episode']}: {each['problem']}")


def run(arguments: argparse.Namespace) -> int:
    """Replay, and print what differs. Raise ValueError if any episode does."""
    # Imported here, so that `--help` and `list` start at once.
    from envwrap.run.replay.dataset import ReplayError, replay

    changes = {name: value for name, value in env_options(arguments).items() if value is not None}
    if changes and not (arguments.out or arguments.video or arguments.gltf or arguments.task):
        raise ValueError(f"{next(iter(changes))} has no effect without --out, --video or --gltf.")
    with_table = bool(arguments.task) or not arguments.check
    try:
        with importing_modules(arguments):
            report = replay(arguments.dataset, **changes | keywords(arguments, _FLAGS))
    except ReplayError as error:
        _print_report(error.report, with_table)
        raise
    _print_report(report, with_table)
    how_near = "no difference" if arguments.check else "no difference beyond rounding"
    but = " except in their pictures" if any(each["pictures"] for each in report) else ""
    print(f"episodes replayed: {len(report):,}, with {how_near}{but}")
    return 0
