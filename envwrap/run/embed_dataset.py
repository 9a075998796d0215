"""Adding video embeddings to recorded episodes."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envwrap.core.checks import check_bool
from envwrap.core.progress import progress_bar
from envwrap.core.spaces import EMBEDDING_KEY
from envwrap.core.tree import KeyPath
from envwrap.data.formats.envwrap_hdf5 import amending, listing
from envwrap.data.formats.envwrap_hdf5.header import NAME as HEADER_NAME
from envwrap.data.formats.envwrap_hdf5.header import observation_entries, read_header
from envwrap.data.formats.envwrap_hdf5.reader import open_episode
from envwrap.data.json_values import as_json
from envwrap.embed.embedder import Embedder
from envwrap.embed.frames import DEFAULT_FRAME_SIZE, choose_image, first_camera
from envwrap.embed.protocol import ClipFrame, VideoTextModel
from envwrap.embed.settings import EMBED_OPTIONS, EmbedSettings, embed_settings
from envwrap.options import OPTIONS
from envwrap.run.jobs import EnvCache
from envwrap.run.replay.rerender import replay_frames
from envwrap.run.replay.verify import make_for_replay, recipe_for_replay

_KEY = (EMBEDDING_KEY,)
_OPTIONS_THAT_CHANGE_VECTORS = [name for name in EMBED_OPTIONS if OPTIONS[name].in_snapshots]
_PROBE_NUMBERS = 16
_PROBE_TOLERANCE = 2e-3  # devices round differently


def embed_dataset(
    path: str | os.PathLike[str],
    model: str | VideoTextModel,
    *,
    weights: str | os.PathLike[str] | None = None,
    device: Any = None,
    precision: str | None = None,
    size: int | Sequence[int] | None = None,
    stride: int | None = None,
    batch_size: int | None = None,
    overwrite: bool = False,
) -> int:
    """Add to each episode of a recording the `clip_video` that `make(embed=...)` would have given it.

    Episodes that have it already are skipped, so an interrupted run can be repeated. Frames come from the
    recorded images. Without those, or with a `size`, they are rendered by replaying the episode.

    Args:
        path: A folder that envwrap recorded.
        model: "viclip", "viclip-l14", "internvideo2", "xclip", or a `VideoTextModel` of your own.
        weights: The path of the model's checkpoint, if it is not to be downloaded.
        device: The torch device of the model. By default it is CUDA, if there is one.
        precision: "float32", "float16" or "bfloat16".
        size: The side, or (height, width), of frames to render for the model.
        stride: Embed one clip in this many, and repeat its embedding in between.
        batch_size: The most clips in one forward pass.
        overwrite: Whether to replace embeddings that were added with other settings.

    Returns:
        The number of episodes that changed.

    Raises:
        FileNotFoundError: If `path` does not exist.
        PermissionError: If the folder is read-only.
        ValueError: If it is not an envwrap dataset, if an episode's frames cannot be had, or if an episode
            has other embeddings that may not be replaced.
    """
    settings = embed_settings(model, weights, device, precision, size, stride, None, batch_size)
    folder = Path(path).expanduser().absolute()
    if not folder.exists():
        raise FileNotFoundError(f"There is no dataset at {path}.")
    if not (folder / HEADER_NAME).is_file():
        raise ValueError(f"{path} is not an envwrap dataset, and only those can be added to.")
    header = read_header(folder)
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"Cannot add embeddings to {folder}: it is read-only.")
    embedder = Embedder(settings)
    planner = _EmbedPlanner(header, settings, embedder, check_bool("overwrite", overwrite))
    # Every episode is looked at before the first one changes.
    jobs = [job for file in listing.episode_files(folder) if (job := planner.plan(file))]
    with contextlib.closing(EnvCache()) as envs:
        for job in progress_bar(jobs):
            with _naming_file(job.file):
                frames: Iterable[ClipFrame]
                if job.image:
                    key, axis = job.image
                    frames = (first_camera(row, axis) for row in amending.entry_rows(job.file, key))
                else:
                    episode = open_episode(header, job.file)
                    recipe = recipe_for_replay(episode)
                    env = envs.get(recipe, functools.partial(make_for_replay, recipe, device))
                    frames = replay_frames(env, episode, settings.size or DEFAULT_FRAME_SIZE)
                vectors = embedder.episode(progress_bar(frames, unit="frame", total=job.frames))
                amending.set_entry(job.file, _KEY, vectors, {"embedding": job.provenance})
    return len(jobs)


@contextlib.contextmanager
def _naming_file(file: Path) -> Iterator[None]:
    """Put the file's name into the message of a ValueError or OSError from the `with` block."""
    try:
        yield
    except (ValueError, OSError) as error:
        if str(file) in str(error):
            raise
        raise (OSError if isinstance(error, OSError) else ValueError)(f"{file}: {error}") from error


class _EmbedJob(NamedTuple):
    """An episode that needs embeddings. `provenance` says how they are made, and is saved with them."""

    file: Path
    frames: int
    image: tuple[KeyPath, int] | None
    """Its key and its channel axis, or None if frames must be rendered."""
    provenance: dict[str, Any]


class _EmbedPlanner:
    """Decides which episodes need embeddings, and where their frames come from."""

    def __init__(
        self, header: dict[str, Any], settings: EmbedSettings, embedder: Embedder, overwrite: bool
    ) -> None:
        self._header, self._settings, self._overwrite = header, settings, overwrite
        space = header["observation_space"]
        self._images = {
            key: (entry["shape"], entry["channel_axis"])
            for key, entry in observation_entries(header).items()
            if entry.get("channel_axis") is not None and entry["dtype"] == "uint8"
        }
        self._recorded_with_embeddings = space["type"] == "Dict" and EMBEDDING_KEY in space["spaces"]
        # A name says little of the weights behind it, so a model is known by what it gives for one clip.
        clip_shape = (embedder.num_frames, 3, *DEFAULT_FRAME_SIZE)
        clip = np.random.RandomState(0).randint(0, 256, clip_shape).astype(np.uint8)
        self._probe = embedder.clips([clip])[0, :_PROBE_NUMBERS].round(6).tolist()

    def plan(self, file: Path) -> _EmbedJob | None:
        """Return the job for an episode, or None if it has these embeddings already."""
        with _naming_file(file):
            episode, settings = open_episode(self._header, file), self._settings
            recipe, done = episode.meta.get("recipe") or {}, amending.has_entry(file, _KEY)
            if self._recorded_with_embeddings:
                self._check_as_recorded(recipe)
                if done:
                    return None
            image = None if settings.size else self._choose_image(recipe)
            provenance = {
                "model": settings.source.name if settings.source else type(settings.model).__name__,
                "size": None if image else list(settings.size or DEFAULT_FRAME_SIZE),
                "stride": settings.stride,
                "probe": self._probe,
            }
            if done and not self._is_stale(episode.meta.get("embedding") or {}, provenance):
                return None
            count = amending.observation_count(file)
            if image is None and not (recipe and episode.start and count > len(episode)):
                raise ValueError(
                    "it has no recipe or no starting state, so its frames cannot be rendered, and "
                    + ("a size needs that." if settings.size else "it holds no single colour image a step.")
                )
            return _EmbedJob(file, count, image, provenance)

    def _choose_image(self, recipe: dict[str, Any]) -> tuple[KeyPath, int] | None:
        """Return the key and channel axis of the recorded image for the model, or None if none fits."""
        key = choose_image(self._images, len(recipe.get("cameras") or [None]))
        return None if key is None else (key, self._images[key][1])

    def _check_as_recorded(self, recipe: dict[str, Any]) -> None:
        """Raise ValueError unless the settings are those that the episode was recorded with.

        Only gaps may be filled in, or the recipe would no longer give the recorded observations.
        """
        asked = as_json(self._settings.arguments())
        recorded = {name: recipe.get(name) for name in _OPTIONS_THAT_CHANGE_VECTORS}
        if recorded != {name: asked[name] for name in _OPTIONS_THAT_CHANGE_VECTORS}:
            how = f", by {recorded}" if recipe.get("embed") else ""
            raise ValueError(f"it was recorded with embeddings{how}. Those cannot be replaced.")

    def _is_stale(self, old: dict[str, Any], new: dict[str, Any]) -> bool:
        """Return whether existing embeddings were made in another way. Without `overwrite`, raise if so."""
        differences = [f"{key} {old.get(key)}" for key in new if key != "probe" and old.get(key) != new[key]]
        alike = len(old.get("probe", ())) == len(self._probe)
        if not differences and not (alike and np.allclose(old["probe"], self._probe, 0, _PROBE_TOLERANCE)):
            differences = ["other weights or another precision"]
        if differences and not self._overwrite:
            raise ValueError(
                f"it has embeddings made with {', '.join(differences)}. Use overwrite=True to replace them."
            )
        return bool(differences)
