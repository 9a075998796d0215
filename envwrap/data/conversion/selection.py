"""Choosing and renaming an episode's observations."""

from collections.abc import Mapping, Sequence

from envwrap.data.editing import with_observations
from envwrap.data.errors import Notes, join_names
from envwrap.data.formats.registry import FOREIGN_FORMATS
from envwrap.data.images import is_image_like
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, key_name

_CAMERA_SUFFIXES = ("", "_image", "_rgb", "_depth", "_mask", "_point_cloud")


def keys_under(name: str, columns: Columns) -> list[Key]:
    """Return the keys that a name stands for: one array's, or all those in a nested dict."""
    keys = [key for key in columns if any(key_name(key[: depth + 1]) == name for depth in range(len(key)))]
    if not keys:
        raise ValueError(f"it has no observation {name!r}. It has {join_names(map(key_name, columns))}.")
    return keys


def _take(rows: LazyArray, indices: list[int], axis: int) -> LazyArray:
    """Return some cameras or channels of each row. `axis` is 0 or -1, within a row."""
    return rows.map(lambda frames: frames.take(indices, -1 if axis == -1 else 1))


def _select_cameras(episode: LazyEpisode, images: Columns, cameras: Sequence[str]) -> Columns:
    """Return these cameras' images: parts of an array that several cameras share, or arrays of their own."""
    names: Sequence[str] = ()
    if stacked := next(filter(None, (format.stacked_cameras(images) for format in FOREIGN_FORMATS)), None):
        names, keys = stacked
        if all(camera in names for camera in cameras):
            return {key: _take(images[key], list(map(names.index, cameras)), 0) for key in keys}
    elif ("pixels",) in images and (axis := episode.meta["images"].get("pixels")) is not None:
        count, given = images["pixels",].shape[axis] // 3, (episode.meta["recipe"] or {}).get("cameras") or ()
        names = list(map(str, given if len(given) == count else range(count)))
        if all(camera in names for camera in cameras):
            channels = [3 * names.index(camera) + color for camera in cameras for color in range(3)]
            return {("pixels",): _take(images["pixels",], channels, axis)}
    chosen: Columns = {}
    for camera in cameras:
        wanted = [camera + suffix for suffix in _CAMERA_SUFFIXES]
        if not (found := {key: rows for key, rows in images.items() if key_name(key) in wanted}):
            known = join_names([*names, *map(key_name, images)])
            raise ValueError(f"it has no camera {camera!r}. It has {known}.")
        chosen |= found
    return chosen


def select_observations(
    episode: LazyEpisode, keys: Sequence[str] | None, cameras: Sequence[str] | None, notes: Notes
) -> LazyEpisode:
    """Keep the observations in `keys` and the images of `cameras`, in that order.

    With `cameras` alone, all that is not an image stays too.
    """
    if keys is None and cameras is None:
        return episode
    columns = episode.columns("observations")
    images = {key: rows for key, rows in columns.items() if cameras and is_image_like(episode, key, rows)}
    if keys is None:
        kept = {key: rows for key, rows in columns.items() if key not in images}
    else:
        kept = {key: columns[key] for name in keys for key in keys_under(name, columns)}
    kept |= _select_cameras(episode, images, cameras) if cameras else {}
    if list(kept.items()) == list(columns.items()):
        return episode
    if left_out := [key_name(key) for key in columns if key not in kept]:
        notes.add("These observations were not chosen (see the options keys and cameras)", left_out)
    return with_observations(episode, kept, episode.meta["images"])


def rename_observations(episode: LazyEpisode, names: Mapping[str, str] | None) -> LazyEpisode:
    """Return the episode with observations renamed, from old names to new."""
    if not names:
        return episode
    columns, new_keys = episode.columns("observations"), {}
    for old, new in names.items():
        for key in keys_under(old, columns):
            depth = next(depth for depth in range(1, len(key) + 1) if key_name(key[:depth]) == old)
            new_keys[key] = (new, *key[depth:])
    keys = [new_keys.get(key, key) for key in columns]
    if clashes := [key for key in keys if sum(other[: len(key)] == key for other in keys) > 1]:
        raise ValueError(f"renaming would give two observations the name {key_name(clashes[0])!r}.")
    axes = {key_name(new_keys.get(key, key)): episode.meta["images"].get(key_name(key)) for key in columns}
    old_names = {key_name(new): key_name(old) for old, new in new_keys.items()}
    return with_observations(episode, dict(zip(keys, columns.values(), strict=True)), axes, old_names)
