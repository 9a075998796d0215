"""Running a policy for an episode, on film if asked."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from envwrap.core.batch import Info
from envwrap.core.simulator import Env, Simulator
from envwrap.data.video import video_file
from envwrap.options import Options
from envwrap.run.policies import Policy

EPISODE_MARK = "{episode}"


class EpisodeResult(NamedTuple):
    steps: int
    total_reward: float
    terminated: bool
    success: bool | None
    """At the last step. None if the task has no goal."""


def success_in(info: Info) -> bool | None:
    """Gymnasium-Robotics and Stable-Baselines3 call it `is_success`."""
    success = info.get("success", info.get("is_success"))
    return None if success is None else bool(success)


def require_time_limit(options: Options) -> None:
    if options.time_limit is None and options.task.endless:
        raise ValueError(
            f"{options.task.name} has no time limit, so it could run for ever. Give --time-limit."
        )


def watch(env: Env, shoot: Callable[[], None] | None) -> None:
    """Have `shoot` called for the frames that fall inside a step."""
    if shoot and env.render_mode != "rgb_array":
        env.render()  # a backend that cannot draw says why
        raise ValueError('A video needs an env with render_mode="rgb_array".')
    if isinstance(env.unwrapped, Simulator):
        env.unwrapped.set_frame_callback(shoot, env.metadata.get("render_fps"))


def _nothing() -> None:
    pass


@contextlib.contextmanager
def record_video(env: Env, path: str | os.PathLike[str] | None) -> Iterator[Callable[[], None]]:
    """Gives a function that adds the present state to the video, if there is one."""
    if path is None:
        yield _nothing
        return
    with video_file(path, env.metadata.get("render_fps")) as add:

        def shoot() -> None:
            frame: Any = env.render()
            add(frame)

        watch(env, shoot)
        try:
            yield shoot
        finally:
            watch(env, None)


def play(
    env: Env,
    policy: Policy,
    start: tuple[Any, Info],
    shoot: Callable[[], None],
    on_step: Callable[[], Any] = _nothing,
) -> EpisodeResult:
    """From what a reset gave, to the episode's end."""
    (observation, info), steps, total = start, 0, 0.0
    shoot()
    while True:
        observation, reward, terminated, truncated, info = env.step(policy(observation, info))
        steps, total = steps + 1, total + float(reward)
        on_step()
        shoot()
        if terminated or truncated:
            return EpisodeResult(steps, total, terminated, success_in(info))


def roll_out(
    env: Env,
    policy_for: Callable[[Env], Policy],
    episodes: int,
    video: str | None,
    on_step: Callable[[], Any],
    on_end: Callable[[EpisodeResult], Any],
) -> None:
    """`video` takes all episodes in turn, or one each if its name holds `{episode}`."""
    films, each = (episodes, 1) if video and EPISODE_MARK in video else (1, episodes)
    for index in range(films):
        with record_video(env, video and video.replace(EPISODE_MARK, str(index))) as shoot:
            for _ in range(each):
                on_end(play(env, policy_for(env), env.reset(), shoot, on_step))
