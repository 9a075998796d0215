"""Frames that a recording does not hold, drawn by replaying it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from envwrap import api
from envwrap.core.simulator import Env, Shot
from envwrap.core.spaces import EMBEDDING, at, leaves, map_leaves
from envwrap.data.episode import Episode
from envwrap.embed.protocol import Frame
from envwrap.wrappers.pixels import Photographer
from envwrap.wrappers.video_embedding import embedding_in


def _matches(replayed: Any, recorded: Any) -> bool:
    """Another processor may round differently, and so shade a pixel differently."""
    kind = np.asarray(recorded).dtype
    if kind == np.uint8 and np.ndim(recorded) == 3:
        return bool(np.abs(replayed.astype(int) - recorded).mean() < 0.1)
    if kind.kind == "f":
        return np.allclose(replayed, recorded, 1e-5, 1e-5, equal_nan=True)
    return np.array_equal(replayed, recorded)


def _shows(env: Env, observation: Any, episode: Episode, row: int) -> bool:
    recorded: Any = episode.observations
    for path, _ in leaves(env.observation_space):
        key = tuple(map(str, path)) or ("pixels" if "pixels" in recorded else "state",)
        if key != (EMBEDDING,) and not _matches(at(observation, path), at(recorded, key)[row]):
            return False
    return True


def _actions(env: Env, episode: Episode) -> Iterator[Any]:
    def by_position(value: Any) -> Any:
        """A file names a tuple's parts "0", "1" and so on."""
        if not isinstance(value, Mapping):
            return value
        parts = {key: by_position(part) for key, part in value.items()}
        return parts | {int(key): part for key, part in parts.items() if key.isdecimal()}

    columns = by_position(episode.actions)
    for row in range(len(episode)):
        yield map_leaves(lambda _, column, row=row: column[row], env.action_space, columns)


class Redrawer:
    """Keeps its env from one episode to the next."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._recipe: dict[str, Any] | None = None
        self._env: Env | None = None

    def frames(self, episode: Episode, size: tuple[int, int]) -> Iterator[Frame]:
        """One for each observation, from the first camera. Raises as soon as the replay strays."""
        recipe = episode.meta["recipe"]
        if self._env is None or recipe != self._recipe:
            self.close()
            self._env, self._recipe = self._make(recipe), recipe
        env, camera = self._env, (recipe.get("cameras") or [None])[0]
        photographer = Photographer(env, Shot((camera,), size, channels_last=False), "Embeddings")
        observation, actions, same_reward = api.restore(env, episode.start), _actions(env, episode), True
        for row in range(len(episode) + 1):
            if row:
                observation, reward, *_ = env.step(next(actions))
                same_reward = episode.rewards is None or _matches(reward, episode.rewards[row - 1])
            if not (same_reward and _shows(env, observation, episode, row)):
                raise ValueError(
                    f"its replay differs from the recording at step {row}, so its frames cannot be drawn "
                    f"again. It was recorded with {episode.meta.get('versions')}."
                )
            yield photographer.take()

    def _make(self, recipe: dict[str, Any]) -> Env:
        """If it embeds, its starting states need that layer, but nothing needs the layer's vectors."""
        options: dict[str, Any] = {**recipe, "embed_deferred": True, "embed_device": self._device}
        env: Env = api.make(**options)
        if embedding := embedding_in(env):
            embedding.reports_at_end = False
        return env

    def close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            env.close()
