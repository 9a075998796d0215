"""Step a recording's actions again: to check it, film it, or observe it with other cameras."""

import argparse
from pathlib import Path

from envwrap.cli.env_flags import add_env_flags, env_options
from envwrap.cli.tables import table

_FIXED = (
    *("action_repeat", "frame_stack", "time_limit", "normalize_actions", "normalize_obs", "normalize_reward"),
    *("dtype", "wrappers", "record", "record_every", "record_obs", "seed"),
)


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=_path, help="a folder that envwrap recorded or collected")
    parser.add_argument("--check", action="store_true", help="demand exactly the recorded values")
    parser.add_argument("--out", type=_path, metavar="FOLDER", help="save the episodes as observed now")
    parser.add_argument("--video", type=_path, metavar="FOLDER", help="film each episode")
    parser.add_argument("--max-episodes", type=int, metavar="N")
    parser.add_argument("--workers", type=int, metavar="N", help="by default one a core")
    add_env_flags(parser, without=_FIXED)


def run(arguments: argparse.Namespace) -> int:
    # Imported here, so that `--help` and `list` start at once.
    from envwrap.core.checks import check_int
    from envwrap.run.replay.dataset import replay

    changes = {name: value for name, value in env_options(arguments).items() if value is not None}
    most = arguments.max_episodes
    most = most if most is None else check_int("--max-episodes", most)
    found = replay(
        arguments.dataset, arguments.check, changes, arguments.out, arguments.video, most, arguments.workers
    )
    if not arguments.check:
        rows = [
            (name, each.steps, f"{each.total_reward:.3f}") for name, each in found.items() if not each.problem
        ]
        print(table([("episode", "steps", "return"), *rows]))
    for difference in sorted({difference for each in found.values() for difference in each.versions}):
        print(f"version: {difference}")
    problems = {name: each.problem for name, each in found.items() if each.problem}
    for name, problem in problems.items():
        print(f"{name}: {problem}")
    if problems:
        left_out = ", and were left out" if arguments.out or arguments.video else ""
        raise ValueError(f"{len(problems):,} of {len(found):,} episodes do not replay as recorded{left_out}.")
    how_near = "no difference" if arguments.check else "no difference beyond rounding"
    print(f"episodes replayed: {len(found):,}, with {how_near}")
    return 0
