"""Stepping a recorded episode again, and finding where it strays."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from envwrap import api
from envwrap.core.batch import Step, discount_of
from envwrap.core.simulator import Env
from envwrap.core.spaces import EMBEDDING_KEY
from envwrap.core.tree import get_in, leaves, map_leaves
from envwrap.data.episode import Episode
from envwrap.run.rollout import success_in
from envwrap.wrappers.video_embedding import find_embedding


class Strayed(ValueError):
    def __init__(self, step: int, what: str) -> None:
        super().__init__(f"its replay differs from the recording at step {step}: {what}")


def make_for_replay(recipe: dict[str, Any], device: Any = None) -> Env:
    """If it embeds, its starting states need that layer, but nothing needs the layer's vectors."""
    options: dict[str, Any] = {**recipe, "embed_deferred": True, "embed_device": device}
    env: Env = api.make(**options)
    if embedding := find_embedding(env):
        embedding._reports_at_end = False
    return env


def recorded_actions(env: Env, episode: Episode) -> Iterator[Any]:
    def by_position(value: Any) -> Any:
        """A file names a tuple's parts "0", "1" and so on."""
        if not isinstance(value, Mapping):
            return value
        parts = {key: by_position(part) for key, part in value.items()}
        return parts | {int(key): part for key, part in parts.items() if key.isdecimal()}

    columns = by_position(episode.actions)
    for row in range(len(episode)):
        yield map_leaves(lambda _, column, row=row: column[row], env.action_space, columns)


class Comparer:
    """Step n is the state after n actions. Unless `exact`, it forgives another processor's rounding."""

    def __init__(self, episode: Episode, exact: bool) -> None:
        self._episode, self._exact = episode, exact

    def _compare(self, step: int, name: str, replayed: Any, recorded: Any) -> None:
        replayed, recorded = np.asarray(replayed), np.asarray(recorded)
        if np.array_equal(replayed, recorded, equal_nan=recorded.dtype.kind == "f"):
            return
        if replayed.shape != recorded.shape:
            raise Strayed(step, f"{name} has shape {replayed.shape}, not {recorded.shape}")
        gap = np.abs(replayed.astype(float) - recorded) if recorded.dtype.kind in "biuf" else np.ones(())
        if recorded.dtype == np.uint8 and recorded.ndim >= 3:
            near = bool(gap.mean() < 0.1)
        else:
            near = recorded.dtype.kind == "f" and np.allclose(replayed, recorded, 1e-5, 1e-5, equal_nan=True)
        if self._exact or not near:
            how = f"off by up to {gap.max():.3g}" if recorded.ndim else f"{replayed}, not {recorded}"
            raise Strayed(step, f"{name} is {how}")

    def observation(self, step: int, env: Env, observation: Any) -> None:
        recorded: Any = self._episode.observations
        for path, _ in leaves(env.observation_space):
            key = tuple(map(str, path)) or ("pixels" if "pixels" in recorded else "state",)
            if key != (EMBEDDING_KEY,):
                self._compare(step, "/".join(key), get_in(observation, path), get_in(recorded, key)[step])

    def result(self, step: int, result: Step) -> None:
        """An episode that was cut short is truncated on record, though its env would go on."""
        episode, (_, reward, terminated, truncated, info) = self._episode, result
        last = step == len(episode)
        if episode.rewards is not None:
            self._compare(step, "the reward", reward, episode.rewards[step - 1])
        self._compare(step, "terminated", terminated, last and bool(episode.terminated))
        if truncated:
            self._compare(step, "truncated", True, last and bool(episode.truncated))
        if episode.discounts is not None:
            self._compare(step, "the discount", discount_of(terminated, info), episode.discounts[step - 1])
        if "success" in episode.infos and success_in(info) is not None:
            self._compare(step, "success", success_in(info), bool(episode.infos["success"][step - 1]))


def retrace(env: Env, episode: Episode, exact: bool) -> Iterator[None]:
    """Pauses at each of the episode's states. Raises `Strayed` at the first that is not as recorded."""
    comparer = Comparer(episode, exact)
    start = (
        env.reset(seed=episode.meta["seed"])[0] if episode.start is None else api.restore(env, episode.start)
    )
    comparer.observation(0, env, start)
    yield
    for step, action in enumerate(recorded_actions(env, episode), 1):
        result = env.step(action)
        comparer.observation(step, env, result[0])
        comparer.result(step, result)
        yield
