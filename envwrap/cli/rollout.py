"""Run a policy, and save its episodes or a video."""

import argparse
import math
import time

import envwrap
from envwrap.cli.env_flags import POLICY_HELP, add_env_flags, env_options
from envwrap.cli.flags import NUMBER, Flags, add_flags

_EPISODE_MARK = "{episode}"
_FLAGS: Flags = {
    "episodes": {**NUMBER, "default": 1, "help": "how many episodes to play"},
    "policy": {"default": "random", "help": POLICY_HELP},
    "video": {"metavar": "FILE", "help": "save an .mp4 or a .gif; {episode} in it makes one per episode"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the task's name, as `envwrap list` prints it")
    add_flags(parser, _FLAGS)
    add_env_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Play the episodes, and print a line for each."""
    # Imported here, so that `--help` and `list` start at once.
    from envwrap.config import resolve
    from envwrap.core.checks import check_int
    from envwrap.core.progress import progress_bar
    from envwrap.data.video import check_video_path
    from envwrap.registry import find_task
    from envwrap.run.policies import load_policy, start_policy
    from envwrap.run.rollout import check_time_limit, play_episode, record_video

    episodes, options = check_int("--episodes", arguments.episodes), env_options(arguments)
    video = arguments.video
    if video is not None:
        check_video_path(video)
    resolved = resolve(find_task(arguments.name), options)
    check_time_limit(resolved)
    limit = None if resolved.time_limit == math.inf else resolved.time_limit
    total = limit and episodes * math.ceil(limit / resolved.action_repeat)
    episodes_per_video = 1 if video and _EPISODE_MARK in video else episodes
    steps = 0
    with (
        load_policy(arguments.policy) as policy,
        envwrap.make(arguments.name, **{**options, "api": "gymnasium"}) as env,
        progress_bar(total=total, unit="step") as bar,
    ):
        start = time.perf_counter()
        for first in range(0, episodes, episodes_per_video):
            with record_video(env, video and video.replace(_EPISODE_MARK, str(first))) as capture_frame:
                for index in range(first, first + episodes_per_video):
                    act = start_policy(policy, env)
                    result = play_episode(env, act, env.reset(), capture_frame, bar.update)
                    steps += result.steps
                    how = "terminated" if result.terminated else "truncated"
                    summary = f"{result.steps} steps, return {result.total_reward:.3f}, {how}"
                    bar.write(f"episode {index}: {summary}")
    print(f"{steps} steps in {time.perf_counter() - start:.1f} s")
    for what, path in (("episodes", arguments.record), ("video", video)):
        if path:
            print(f"{what}: {path}")
    return 0
