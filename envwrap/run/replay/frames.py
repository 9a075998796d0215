"""Rendering the frames that a recording does not hold, by replaying it."""

from collections.abc import Iterator

from envwrap.core.simulator import Env, RenderSpec
from envwrap.data.episode import Episode
from envwrap.embed.protocol import Frame
from envwrap.run.replay.verify import ReplayMismatch, verify_episode
from envwrap.wrappers.pixels import FrameSource


def replay_frames(env: Env, episode: Episode, size: tuple[int, int]) -> Iterator[Frame]:
    """Yield a frame from the first camera for each observation. `env` is from `make_for_replay`.

    Raises ValueError as soon as the replay differs from the recording.
    """
    camera = (episode.meta["recipe"].get("cameras") or [None])[0]
    frame_source = FrameSource(env, RenderSpec((camera,), size, channels_last=False), "Embeddings")
    try:
        for _ in verify_episode(env, episode, exact=False):
            yield frame_source.take()
    except ReplayMismatch as error:
        versions = episode.meta.get("versions")
        raise ValueError(
            f"{error}, so its frames cannot be rendered. It was recorded with {versions}."
        ) from None
