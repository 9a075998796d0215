"""Running a policy in one env, with a video if asked."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from envwrap.config import EnvConfig
from envwrap.core.batch import Info, success_in
from envwrap.core.simulator import Env, Simulator
from envwrap.data.video import video_file
from envwrap.run.policies import Policy


class EpisodeResult(NamedTuple):
    """How an episode went."""

    steps: int
    total_reward: float
    terminated: bool
    success: bool | None
    """At the last step. None if the task has no goal."""


def check_time_limit(options: EnvConfig) -> None:
    """Raise ValueError if an episode with these options might never end."""
    if options.time_limit in (None, math.inf) and options.task.endless:
        raise ValueError(
            f"{options.task.name} has no time limit, so it could run for ever. Give time_limit=..."
        )


def set_frame_callback(env: Env, capture_frame: Callable[[], None] | None) -> None:
    """Have `capture_frame` called for the video frames that fall inside a step. None turns that off."""
    if capture_frame and env.render_mode != "rgb_array":
        env.render()  # a backend that cannot render says why
        raise ValueError('A video needs an env with render_mode="rgb_array".')
    if isinstance(env.unwrapped, Simulator):
        env.unwrapped.set_frame_callback(capture_frame, env.metadata.get("render_fps"))


@contextlib.contextmanager
def record_video(env: Env, path: str | os.PathLike[str] | None) -> Iterator[Callable[[], None]]:
    """Open a video for a `with` block, and give a function that adds a frame of the env's current state.

    Without a path, the function does nothing.
    """
    if path is None:
        yield lambda: None
        return
    with video_file(path, env.metadata.get("render_fps")) as add_frame:

        def capture_frame() -> None:
            frame: Any = env.render()
            add_frame(frame)

        set_frame_callback(env, capture_frame)
        try:
            yield capture_frame
        finally:
            set_frame_callback(env, None)


def play_episode(
    env: Env,
    policy: Policy,
    start: tuple[Any, Info],
    capture_frame: Callable[[], None],
    on_step: Callable[[], object] = lambda: None,
) -> EpisodeResult:
    """Play from `start`, which is what `reset` returned, to the episode's end."""
    observation, info = start
    steps, total_reward = 0, 0.0
    capture_frame()
    while True:
        observation, reward, terminated, truncated, info = env.step(policy(observation, info))
        steps, total_reward = steps + 1, total_reward + float(reward)
        on_step()
        capture_frame()
        if terminated or truncated:
            return EpisodeResult(steps, total_reward, terminated, success_in(info))
