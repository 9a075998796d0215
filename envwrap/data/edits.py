"""Finding what a user changed in an `Episode`, and carrying it into the arrays behind it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from envwrap.core.tree import flatten_dict, unflatten_dict
from envwrap.data.editing import RECIPE_DROPPED, action_instructions, all_columns, without_recipe
from envwrap.data.facts import facts_of_observations
from envwrap.data.images import guess_images
from envwrap.data.json_values import to_json
from envwrap.data.lazy import EXTRAS, FIELDS, LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, key_name
from envwrap.data.validation import validated_episode

EDITABLE = (*FIELDS, EXTRAS, "instructions", "meta", "start", "terminated", "truncated")
_REPLAYED = ("observations", "actions", "rewards")  # the fields that a recipe gives again


def _stored(episode: LazyEpisode, field: str) -> Columns:
    return {key[1:]: rows for key, rows in all_columns(episode, [field]).items()}


def _is_same(rows: LazyArray, values: object) -> bool:
    """Return whether a user's array still has the stored values."""
    shape = (len(rows), *rows.shape)
    if not (isinstance(values, np.ndarray) and values.shape == shape and values.dtype == rows.dtype):
        return False
    if not rows.numeric:
        return to_json(values) == to_json(rows.read())
    start = 0
    for block in rows.blocks():
        if not np.array_equal(block, values[start : start + len(block)], equal_nan=block.dtype.kind == "f"):
            return False
        start += len(block)
    return True


def _edited_arrays(stored: Columns, tree: object) -> dict[Key, object]:
    """Return a field's arrays by key. An unchanged one is the stored one, which also knows its space."""
    leaves = flatten_dict(tree).items()
    return {
        key: stored[key] if key in stored and _is_same(stored[key], values) else values
        for key, values in leaves
    }


def _follow_observations(edited: LazyEpisode, original: LazyEpisode) -> None:
    """Bring `meta` into line with observations that were added, removed or given another shape."""
    old, new = original.columns("observations"), edited.columns("observations")
    kept = [key_name(key) for key, rows in new.items() if key in old and old[key].shape == rows.shape]
    known = {name: axis for name, axis in original.meta["images"].items() if name in kept}
    edited.meta["images"] = known | guess_images(
        {key: rows for key, rows in new.items() if key_name(key) not in kept}
    )
    edited.meta |= facts_of_observations(edited.meta, {name: name for name in map(key_name, new)})


def apply_edits(episode: LazyEpisode, held: Mapping[str, Any], drop_recipe: bool = False) -> LazyEpisode:
    """Return an episode with the values in `held`, which are those that were read from it or set on it.

    If nothing was changed, the result is `episode` itself.
    """
    fields: dict[str, Mapping[Key, object]] = {}
    for field in filter(held.__contains__, (*FIELDS, EXTRAS)):
        stored = _stored(episode, field)
        arrays = _edited_arrays(stored, held[field])
        if list(arrays) != list(stored) or any(arrays[key] is not rows for key, rows in stored.items()):
            fields[field] = arrays
    changed = set(fields)
    if "instructions" in held and to_json(held["instructions"]) != to_json(action_instructions(episode)):
        changed.add("instructions")
    for name in ("meta", "start", "terminated", "truncated"):
        if name in held and to_json(held[name]) != to_json(getattr(episode, name)):
            changed.add(name)
    if not changed:
        return episode
    trees = {field: unflatten_dict(fields.get(field, _stored(episode, field))) for field in (*FIELDS, EXTRAS)}
    meta, start = held.get("meta", episode.meta), held.get("start", episode.start)
    finds_images = "observations" in changed and meta.get("images") == episode.meta["images"]
    texts = None
    if "instructions" in changed:
        texts = "" if held["instructions"] is None else held["instructions"]
    ends = held["terminated"], held["truncated"]
    edited = validated_episode(trees, *ends, {**meta, "images": {}} if finds_images else meta, start, texts)
    if finds_images:
        _follow_observations(edited, episode)
    edited.origin, edited.location, edited.notes = episode.origin, episode.location, list(episode.notes)
    if drop_recipe and edited.meta["recipe"] and not changed.isdisjoint(_REPLAYED):
        edited.notes.append(RECIPE_DROPPED)
        return without_recipe(edited)
    return edited
