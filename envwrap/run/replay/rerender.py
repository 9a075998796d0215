"""Replaying a recorded episode with other observations, such as other cameras."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from envwrap import registry, stack
from envwrap.config import EnvConfig, resolve
from envwrap.core.batch import Info, Step
from envwrap.core.simulator import Env, RenderSpec, Simulator
from envwrap.core.tree import map_values
from envwrap.data.editing import EXPERT_ACTION_KEY
from envwrap.data.episode import Episode
from envwrap.embed.protocol import ClipFrame
from envwrap.options import Stage, options_at
from envwrap.run.replay.verify import ReplayMismatch, replay_steps, verify_episode
from envwrap.wrappers import snapshots
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.pixels import FrameSource
from envwrap.wrappers.variations import distract_as_recorded


class _StartAsRecorded(Wrapper):
    """Makes `reset` restore a recorded episode's start, and `step` report the expert's recorded action.

    It lies beneath all the wrappers that observe, so that they take the restore for a reset.
    """

    episode: Episode
    steps_taken = 0  # as the recorder counts them. A wrapper in between may take several for each

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Restore the recorded start, or reset with the seed if the episode has none."""
        if self.episode.start is None:
            return self.env.reset(seed=seed)
        observation = snapshots.restore(self, snapshots.inner_part(self, self.episode.start))
        backend, info = self.unwrapped, dict(self.episode.meta["reset_info"])
        return observation, backend.replace_sensor_info(info) if isinstance(backend, Simulator) else info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if EXPERT_ACTION_KEY not in info and (clean := self.episode.infos.get(EXPERT_ACTION_KEY)) is not None:
            info = {**info, EXPERT_ACTION_KEY: map_values(operator.itemgetter(self.steps_taken), clean)}
        return observation, reward, terminated, truncated, info


def changed_options(recipe: dict[str, Any], changes: dict[str, Any]) -> EnvConfig:
    """Return a recipe's options with some changes. Raise ValueError for one that could alter the physics."""
    task = registry.find_task(recipe["name"])
    allowed = {*options_at(Stage.OBSERVATION), *task.observation_options}
    if others := [name for name in changes if name not in allowed]:
        raise ValueError(f"A replay may change only what is observed, and so not {', '.join(others)}.")
    given = {name: value for name, value in recipe.items() if name != "name"}
    is_default = tuple(recipe["img_size"]) in (task.img_size, task.dict_img_size)
    if is_default and changes.get("obs_type", recipe["obs_type"]) != recipe["obs_type"]:
        del given["img_size"]  # each obs_type may have its own
    return resolve(task, given | changes)


def build_env(options: EnvConfig) -> Env:
    """Build an env that `rerender_episode` can start from any recorded episode."""
    backend = options.task.load_for(options.task_options, options.renderer)
    return stack.build(backend, options, _StartAsRecorded)


def rerender_episode(
    env: Env, episode: Episode, capture_frame: Callable[[], None], check: Callable[[int, Step], None]
) -> list[float]:
    """Replay an episode in an env from `build_env`, and return its rewards. `check` gets each step's result.

    If the env records, the episode is saved on return. A sibling task may end it early.
    """
    inner = next(layer for layer in layers(env) if isinstance(layer, _StartAsRecorded))
    inner.episode, inner.steps_taken, rewards = episode, 0, []
    distract_as_recorded(env, episode.start, episode.meta["seed"])
    env.reset(seed=episode.meta["seed"])
    capture_frame()
    for step, result in replay_steps(env, episode):
        check(step, result)
        inner.steps_taken = step
        rewards.append(float(result[1]))
        capture_frame()
        if result[2] or result[3]:
            return rewards
    env.reset(seed=episode.meta["seed"])  # cuts it short, as the original was
    return rewards


def replay_frames(env: Env, episode: Episode, size: tuple[int, int]) -> Iterator[ClipFrame]:
    """Yield a frame from the first camera for each observation. `env` is from `make_for_replay`.

    Raises ValueError as soon as the replay differs from the recording.
    """
    camera = (episode.meta["recipe"].get("cameras") or [None])[0]
    frame_source = FrameSource(env, RenderSpec((camera,), size, channels_last=False), "Embeddings")
    try:
        for _ in verify_episode(env, episode, exact=False):
            yield frame_source.take()
    except ReplayMismatch as error:
        cause = f"{error}, so its frames cannot be rendered."
        raise ValueError(f"{cause} It was recorded with {episode.meta.get('versions')}.") from None
