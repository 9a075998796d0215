"""Step a recording's actions again: to check it, make videos, or render it with other cameras."""

import argparse
from pathlib import Path

from envwrap.cli.env_flags import add_env_flags, env_options
from envwrap.cli.flags import NUMBER, SWITCH, Flags, add_flags, add_import_flag, importing_modules
from envwrap.cli.tables import table
from envwrap.options import Stage, options_at


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


_FLAGS: Flags = {
    "check": {**SWITCH, "help": "demand exactly the recorded values, with no room for rounding"},
    "out": {"type": _path, "metavar": "FOLDER", "help": "save the episodes here, with the new observations"},
    "video": {"type": _path, "metavar": "FOLDER", "help": "save a video of each episode in this folder"},
    "max_episodes": {**NUMBER, "help": "replay only the first N episodes"},
    "workers": {**NUMBER, "help": "how many worker processes to use (default: one a core)"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=_path, help="a folder that envwrap recorded or collected")
    add_flags(parser, _FLAGS)
    add_import_flag(parser)
    add_env_flags(parser, without=options_at(Stage.DYNAMICS, Stage.OUTER, Stage.RUN))


def run(arguments: argparse.Namespace) -> int:
    """Replay, and print what differs. Raise ValueError if any episode does."""
    # Imported here, so that `--help` and `list` start at once.
    from envwrap.core.checks import check_int
    from envwrap.run.replay.dataset import replay

    changes = {name: value for name, value in env_options(arguments).items() if value is not None}
    out, video, count = arguments.out, arguments.video, arguments.max_episodes
    if changes and not (out or video):
        raise ValueError(f"{next(iter(changes))} has no effect without --out or --video.")
    if count is not None:
        check_int("--max-episodes", count)
    with importing_modules(arguments):
        found = replay(arguments.dataset, arguments.check, changes, out, video, count, arguments.workers)
    if not arguments.check:
        good = {name: each for name, each in found.items() if not each.problem}
        rows = [(name, each.steps, f"{each.total_reward:.3f}") for name, each in good.items()]
        print(table([("episode", "steps", "return"), *rows]))
    for difference in sorted({difference for each in found.values() for difference in each.versions}):
        print(f"version: {difference}")
    problems = {name: each.problem for name, each in found.items() if each.problem}
    for name, problem in problems.items():
        print(f"{name}: {problem}")
    if problems:
        left_out = ", and were left out" if out or video else ""
        raise ValueError(f"{len(problems):,} of {len(found):,} episodes do not replay as recorded{left_out}.")
    how_near = "no difference" if arguments.check else "no difference beyond rounding"
    print(f"episodes replayed: {len(found):,}, with {how_near}")
    return 0
