"""Running a policy for some episodes, on film if asked."""

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from envwrap.collect.policies import Policy
from envwrap.core.simulator import Env
from envwrap.data.video import write_video

EPISODE_MARK = "{episode}"
_FALLBACK_FPS = 30


class Outcome(NamedTuple):
    steps: int
    total_reward: float
    terminated: bool


def _moments(
    env: Env, policy: Policy, on_step: Callable[[], Any], on_end: Callable[[Outcome], Any]
) -> Iterator[None]:
    """Play one episode, pausing at each of its states."""
    observation, info = env.reset()
    yield
    total = 0.0
    for steps in itertools.count(1):
        observation, reward, terminated, truncated, info = env.step(policy(observation, info))
        total += float(reward)
        on_step()
        yield
        if terminated or truncated:
            on_end(Outcome(steps, total, terminated))
            return


def roll_out(
    env: Env,
    policy: Policy,
    episodes: int,
    video: str | None,
    on_step: Callable[[], Any],
    on_end: Callable[[Outcome], Any],
) -> None:
    """`video` takes all episodes in turn, or one each if its name holds `{episode}`."""
    plays = (_moments(env, policy, on_step, on_end) for _ in range(episodes))
    if video is None:
        collections.deque(itertools.chain.from_iterable(plays), maxlen=0)
        return
    if env.render_mode != "rgb_array":
        env.render()  # a backend that cannot draw says why
        raise ValueError('A video needs an env with render_mode="rgb_array".')
    films = plays if EPISODE_MARK in video else [itertools.chain.from_iterable(plays)]
    for index, film in enumerate(films):
        frames: Iterator[Any] = (env.render() for _ in film)
        write_video(
            video.replace(EPISODE_MARK, str(index)), frames, env.metadata.get("render_fps") or _FALLBACK_FPS
        )
