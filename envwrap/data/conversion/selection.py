"""Choosing and renaming an episode's observations."""

from collections.abc import Mapping, Sequence

from envwrap.data.editing import replace_fields, without_recipe
from envwrap.data.errors import Notes, listed
from envwrap.data.images import channel_axis, is_picture
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, label

_STREAMS = ("", "_image", "_rgb", "_depth", "_mask", "_point_cloud")
_RAVENS_CAMERAS = ("front", "left", "right")


def _under(name: str, columns: Columns) -> list[Key]:
    """A name stands for one array, or for all those in a nested dict."""
    keys = [key for key in columns if any(label(key[: depth + 1]) == name for depth in range(len(key)))]
    if not keys:
        raise ValueError(f"it has no observation {name!r}. It has {listed(map(label, columns))}.")
    return keys


def _joined_cameras(episode: LazyEpisode, pictures: Columns) -> list[str]:
    """The names of cameras that share one array."""
    if ("color",) in pictures and pictures["color",].shape[0] == 3 and len(pictures["color",].shape) == 4:
        return list(_RAVENS_CAMERAS)
    names = (episode.meta["recipe"] or {}).get("cameras") or ()
    if ("pixels",) in pictures and (axis := episode.meta["images"].get("pixels")) is not None:
        count = pictures["pixels",].shape[axis] // 3
        return list(map(str, names if len(names) == count else range(count)))
    return []


def _some_cameras(rows: LazyArray, axis: int | None, places: list[int]) -> LazyArray:
    """They are joined along channels if there is an `axis`, and otherwise stacked."""
    wanted = places if axis is None else [3 * place + color for place in places for color in range(3)]
    return rows.map(lambda frames: frames.take(wanted, -1 if axis == -1 else 1))


def _cameras(episode: LazyEpisode, pictures: Columns, cameras: Sequence[str]) -> Columns:
    joined = _joined_cameras(episode, pictures)
    if all(camera in joined for camera in cameras):
        places = [joined.index(camera) for camera in cameras]
        stacked = [
            key for key in (("color",), ("depth",)) if key in pictures and joined == list(_RAVENS_CAMERAS)
        ]
        axis = None if stacked else episode.meta["images"]["pixels"]
        return {key: _some_cameras(pictures[key], axis, places) for key in stacked or [("pixels",)]}
    chosen: Columns = {}
    for camera in cameras:
        found = {
            key: rows for key, rows in pictures.items() if label(key) in [camera + end for end in _STREAMS]
        }
        if not found:
            raise ValueError(
                f"it has no camera {camera!r}. It has {listed([*joined, *map(label, pictures)])}."
            )
        chosen |= found
    return chosen


def selected(
    episode: LazyEpisode, keys: Sequence[str] | None, cameras: Sequence[str] | None, notes: Notes
) -> LazyEpisode:
    """With `cameras` alone, all that is not a picture stays."""
    if keys is None and cameras is None:
        return episode
    columns = episode.columns("observations")
    pictures = {key: rows for key, rows in columns.items() if cameras and is_picture(episode, key, rows)}
    if keys is None:
        kept = {key: rows for key, rows in columns.items() if key not in pictures}
    else:
        kept = {key: columns[key] for name in keys for key in _under(name, columns)}
    kept |= _cameras(episode, pictures, cameras) if cameras else {}
    if list(kept.items()) == list(columns.items()):
        return episode
    if left_out := [label(key) for key in columns if key not in kept]:
        notes.add("These observations were not chosen (see --keys and --cameras)", left_out)
    return with_observations(episode, kept)


def with_observations(
    episode: LazyEpisode, columns: Columns, axes: Mapping[str, int] | None = None
) -> LazyEpisode:
    axes = episode.meta["images"] | dict(axes or {})
    images = {label(key): axes[label(key)] for key in columns if label(key) in axes}
    return replace_fields(without_recipe(episode), observations=columns, meta={"images": images})


def renamed(episode: LazyEpisode, names: Mapping[str, str] | None) -> LazyEpisode:
    if not names:
        return episode
    columns, new_keys = episode.columns("observations"), {}
    for old, new in names.items():
        for key in _under(old, columns):
            depth = next(depth for depth in range(1, len(key) + 1) if label(key[:depth]) == old)
            new_keys[key] = (new, *key[depth:])
    keys = [new_keys.get(key, key) for key in columns]
    if clashes := [key for key in keys if sum(other[: len(key)] == key for other in keys) > 1]:
        raise ValueError(f"renaming would give two observations the name {label(clashes[0])!r}.")
    axes = {
        label(new): channel_axis(episode, old, columns[old]) for old, new in zip(columns, keys, strict=True)
    }
    plain = replace_fields(
        episode, meta={"images": {name: axis for name, axis in axes.items() if axis is not None}}
    )
    return with_observations(plain, dict(zip(keys, columns.values(), strict=True)))
