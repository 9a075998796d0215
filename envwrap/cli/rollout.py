"""Run a policy, and save its episodes or a video."""

import argparse
import itertools
import math
import time

import envwrap
from envwrap.cli.env_flags import POLICY_HELP, add_env_flags, env_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="a task, as in `envwrap list`")
    parser.add_argument("--episodes", type=int, default=1, metavar="N")
    parser.add_argument("--policy", default="random", help=POLICY_HELP)
    parser.add_argument(
        "--video", metavar="FILE", help=".mp4 or .gif; with {episode} in the name, one file each"
    )
    add_env_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    # Imported here, so that `--help` and `list` start at once.
    from tqdm import tqdm

    from envwrap.core.checks import check_int
    from envwrap.data.video import check_video_path
    from envwrap.options import resolve
    from envwrap.registry import find_task
    from envwrap.run.policies import find_policy
    from envwrap.run.rollout import EpisodeResult, require_time_limit, roll_out

    episodes, options = check_int("--episodes", arguments.episodes), env_options(arguments)
    if arguments.video is not None:
        check_video_path(arguments.video)
    resolved, policy_for = resolve(find_task(arguments.name), options), find_policy(arguments.policy)
    require_time_limit(resolved)
    limit = resolved.time_limit

    env = envwrap.make(arguments.name, **{**options, "api": "gymnasium"})
    total = limit and episodes * math.ceil(limit / resolved.action_repeat)
    with env, tqdm(total=total, unit="step", disable=None, leave=False) as progress:
        numbers, steps = itertools.count(), []

        def report(outcome: EpisodeResult) -> None:
            steps.append(outcome.steps)
            how = "terminated" if outcome.terminated else "truncated"
            progress.write(
                f"episode {next(numbers)}: {outcome.steps} steps, return {outcome.total_reward:.3f}, {how}"
            )

        start = time.perf_counter()
        roll_out(env, policy_for, episodes, arguments.video, progress.update, report)
    print(f"{sum(steps)} steps in {time.perf_counter() - start:.1f} s")
    for what, path in (("episodes", arguments.record), ("video", arguments.video)):
        if path:
            print(f"{what}: {path}")
    return 0
