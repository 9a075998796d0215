"""Joining observations into one vector, and keeping track of what each vector is made of."""

import math
from collections.abc import Mapping, Sequence

from envwrap.core.spaces import is_embedding
from envwrap.data.conversion.selection import keys_under
from envwrap.data.editing import replace_fields, with_observations
from envwrap.data.facts import dimension_names
from envwrap.data.images import is_image_like
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, concat_features, key_name
from envwrap.data.normalization import Parts


def keys_with_parts(keys: Sequence[str] | None, join: Mapping[str, Sequence[str]]) -> list[str] | None:
    """Return the observations to choose before joining: `keys`, with each joined name's parts."""
    if keys is None:
        return None
    chosen = [part for key in keys for part in join.get(key, [key])]
    return list(dict.fromkeys([*chosen, *(part for parts in join.values() for part in parts)]))


def joined_keys(columns: Columns, join: Mapping[str, Sequence[str]]) -> dict[Key, list[Key]]:
    """Return each observation after joining, with the keys of its parts. A vector has its first's place."""
    groups: dict[Key, list[Key]] = {
        (name,): [key for part in parts for key in keys_under(part, columns)] for name, parts in join.items()
    }
    used = {key for keys in groups.values() for key in keys}
    if clashes := [key for key in columns if key not in used and key[:1] in groups]:
        raise ValueError(f"it has an observation {key_name(clashes[0])!r} already. Join under another name.")
    result: dict[Key, list[Key]] = {}
    for key in columns:
        result |= {name: keys for name, keys in groups.items() if key in keys} or {key: [key]}
    return result


def _names(episode: LazyEpisode, key: Key, rows: LazyArray) -> list[str]:
    """Return a name for each number of an observation: the source's own, or else made from its key."""
    size, name = math.prod(rows.shape), key_name(key)
    own = dimension_names(episode, "observations", key) or []
    return own if len(own) == size else [name] if size == 1 else [f"{name}_{at}" for at in range(size)]


def join_observations(episode: LazyEpisode, join: Mapping[str, Sequence[str]]) -> LazyEpisode:
    """Return the episode with each list of observations in `join` replaced by one vector."""
    if not join:
        return episode
    columns, joined, names = episode.columns("observations"), {}, {}
    for name, keys in joined_keys(columns, join).items():
        if key_name(name) not in join:
            joined[name] = columns[name]
            continue
        for key in keys:
            if not columns[key].numeric or key_name(key) in episode.meta["images"]:
                raise ValueError(f"join takes arrays of numbers, but {key_name(key)} is an image or text.")
        joined[name] = concat_features([columns[key] for key in keys])
        labels = [label for key in keys for label in _names(episode, key, columns[key])]
        names[key_name(("observations", *name))] = labels
    episode = with_observations(episode, joined, episode.meta["images"])
    return replace_fields(episode, meta={"names": episode.meta.get("names", {}) | names})


class Origins:
    """For each array of a field, the source's arrays that it is made of. Ranges go by those names."""

    def __init__(self, episode: LazyEpisode, field: str) -> None:
        self._field = field
        self.parts: dict[Key, Parts] = {
            key: [_part(key, rows)] for key, rows in episode.columns(field).items()
        }

    def follow_join(self, episode: LazyEpisode, join: Mapping[str, Sequence[str]]) -> None:
        """Take in `join_observations` of this episode."""
        groups = joined_keys(episode.columns(self._field), join).items()
        self.parts = {name: [part for key in keys for part in self.parts[key]] for name, keys in groups}

    def follow(self, before: LazyEpisode, after: LazyEpisode) -> None:
        """Take in a step that renames arrays, or joins the vectors that it takes away into one."""
        old, new = before.columns(self._field), after.columns(self._field)
        same = {key: was for key, rows in new.items() for was, old_rows in old.items() if rows is old_rows}
        made = [key for key, rows in new.items() if key not in same and _is_vector(after, key, rows)]
        taken = [
            key for key, rows in old.items() if key not in same.values() and _is_vector(before, key, rows)
        ]
        joined = [part for key in taken for part in self.parts[key]]
        parts: dict[Key, Parts] = {}
        for key, rows in new.items():
            if key in same:
                parts[key] = self.parts[same[key]]
            elif made == [key] and sum(size for _, size in joined) == math.prod(rows.shape):
                parts[key] = joined
            else:
                parts[key] = [_part(key, rows)]
        self.parts = parts


def _part(key: Key, rows: LazyArray) -> tuple[str, int]:
    return key_name(key), math.prod(rows.shape)


def _is_vector(episode: LazyEpisode, key: Key, rows: LazyArray) -> bool:
    return not (is_image_like(episode, key, rows) or is_embedding(key))
