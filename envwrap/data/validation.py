"""Checking the arrays that a user gives to `Episode.from_arrays`."""

import math
from collections.abc import Mapping, Sequence
from types import UnionType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from envwrap.core.checks import check_bool
from envwrap.core.tree import flatten_dict
from envwrap.data.editing import INSTRUCTION_KEY, instruction_entries
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES
from envwrap.data.images import guess_images, guess_key
from envwrap.data.json_values import as_json
from envwrap.data.lazy import EXTRAS, LazyEpisode, check_field
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, key_name

ArrayTree: TypeAlias = ArrayLike | Mapping[str, "ArrayTree"]

_META_TYPES: dict[str, type | UnionType]
_META_TYPES = {"seed": int, "fps": int | float, "robot_type": str, "segmentation": list}
_META_TYPES |= dict.fromkeys(("recipe", "images", "reset_info", "names", "depth", "env_args"), dict)
_META_TYPES |= dict.fromkeys((ATTRIBUTES, DATASET_ATTRIBUTES), dict)


def _as_lazy_array(key: Key, values: Any) -> LazyArray:
    """Wrap a list, or anything with a shape that can be sliced. Numbers stay unread."""
    if isinstance(values, LazyArray):
        return values
    name = key_name(key)
    try:
        values = values if hasattr(values, "shape") else np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in shape.") from None
    if not values.shape:
        raise ValueError(f"{name} must have a row for each step; got {values!r:.80}.")
    empty = np.asarray(values[:0])
    if empty.dtype.kind not in "biuf":
        rows = LazyArray.of(values[:])
        any_value = key[0] in ("infos", EXTRAS) and rows.dtype == object
        if (rows.shape and key[0] != EXTRAS) or not (
            any_value or all(isinstance(row, str) for row in rows.read())
        ):
            raise ValueError(f"{name} must hold numbers, or one text a step; it holds {empty.dtype}.")
        return rows

    def read(start: int, stop: int) -> AnyArray:
        """Read some rows of the user's array, and raise if they are not as it declared."""
        block = np.asarray(values[start:stop])
        if (block.shape, block.dtype) != ((stop - start, *values.shape[1:]), empty.dtype):
            raise ValueError(f"rows {start} to {stop} of {name} came as {block.dtype} {block.shape}.")
        return block

    return LazyArray(values.shape[0], read, empty=empty, seekable=type(values) is not np.ndarray)


def _validated_meta(given: Mapping[str, Any], observations: Columns) -> dict[str, Any]:
    """Return the meta as plain JSON values, with the images guessed if it does not list them."""
    meta = {name: value for name, value in as_json(dict(given)).items() if value is not None}
    for name, kind in _META_TYPES.items():
        if name in meta and (
            not isinstance(meta[name], kind) or (name == "fps" and not 0 < meta[name] < math.inf)
        ):
            raise ValueError(f"meta[{name!r}] cannot be {meta[name]!r:.80}.")
    shapes = {key_name(key): rows.shape for key, rows in observations.items()}
    for name, axis in meta.setdefault("images", guess_images(observations)).items():
        if len(shapes.get(name, ())) < 3 or axis not in (0, -1):
            raise ValueError(f"meta['images'] must give 0 or -1 for images; got {axis!r} for {name!r}.")
    return meta


def validated_episode(
    arrays: Mapping[str, object],
    terminated: bool | None,
    truncated: bool | None,
    meta: Mapping[str, Any],
    start: dict[str, Any] | None,
    instructions: str | Sequence[str] | None = None,
) -> LazyEpisode:
    """Return an episode of these fields, or raise a ValueError that names the faulty one."""
    fields = {
        field: {key: _as_lazy_array((field, *key), values) for key, values in flatten_dict(tree).items()}
        for field, tree in arrays.items()
    }
    extras = fields.pop(EXTRAS)
    if not fields["actions"] or () in fields["infos"]:
        raise ValueError("actions must be given, and infos must be a dict of arrays.")
    if () in extras:
        raise ValueError("extras must be a dict of arrays.")
    length = len(next(iter(fields["actions"].values())))
    for field, columns in fields.items():
        check_field(field, columns, length)
    fields["observations"] = {key or guess_key(rows): rows for key, rows in fields["observations"].items()}
    if terminated is not None or truncated is not None:
        truncated = None if truncated is None else check_bool("truncated", truncated)
        terminated = not truncated if terminated is None else check_bool("terminated", terminated)
        truncated = not terminated if truncated is None else truncated
    meta = _validated_meta(meta, fields["observations"])
    if instructions is not None:
        texts = [instructions] * length if isinstance(instructions, str) else list(instructions)
        if len(texts) != length or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"instructions must be one text, or one for each of the {length} actions.")
        infos, at_reset = instruction_entries(texts)
        fields["infos"].pop((INSTRUCTION_KEY,), None)
        fields["infos"] |= infos
        others = {
            name: value for name, value in meta.get("reset_info", {}).items() if name != INSTRUCTION_KEY
        }
        meta["reset_info"] = others | at_reset
    if start is not None and not (isinstance(start, dict) and "layers" in start):
        raise ValueError(f"start must be a snapshot, such as another episode's start; got {start!r:.80}.")
    return LazyEpisode(length, {**fields, "start": start}.get, terminated, truncated, meta, extras=extras)
