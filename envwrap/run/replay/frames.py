"""Frames that a recording does not hold, drawn by replaying it."""

from collections.abc import Iterator
from typing import Any

from envwrap.core.simulator import Env, RenderSpec
from envwrap.data.episode import Episode
from envwrap.embed.protocol import Frame
from envwrap.run.replay.verify import Strayed, make_for_replay, retrace
from envwrap.wrappers.pixels import FrameSource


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
            self._env, self._recipe = make_for_replay(recipe, self._device), recipe
        camera = (recipe.get("cameras") or [None])[0]
        frame_source = FrameSource(self._env, RenderSpec((camera,), size, channels_last=False), "Embeddings")
        try:
            for _ in retrace(self._env, episode, exact=False):
                yield frame_source.take()
        except Strayed as error:
            raise ValueError(
                f"{error}, so its frames cannot be drawn again. "
                f"It was recorded with {episode.meta.get('versions')}."
            ) from None

    def close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            env.close()
