"""Converting between one dict for each step, as pickles hold them, and one array for each key."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from envwrap.core.tree import flatten_dict, unflatten_dict
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray, block_ranges, object_array, presence_key


def stack_values(values: Sequence[Any]) -> AnyArray:
    """Return numbers of one shape as an array, and anything else as one object a row."""
    try:
        array = np.array(values)
    except (ValueError, TypeError, RuntimeError):  # different shapes, or a tensor that NumPy cannot read
        return object_array(values)
    return array if array.dtype.kind in "biuf" else object_array(values)


def to_columns(records: Sequence[Any], mark: bool = True) -> Columns:
    """Turn a dict for each step into an array for each key.

    With `mark`, the array `_key` marks the rows that have a key if some do not, as in a recording's infos.
    """
    leaves = [flatten_dict(record) for record in records]
    columns = {}
    for key in dict.fromkeys(key for record in leaves for key in record):
        present = np.array([key in record for record in leaves])
        values = stack_values([record[key] for record in leaves if key in record])
        column = np.full((len(leaves), *values.shape[1:]), "" if values.dtype == object else 0, values.dtype)
        column[present] = values
        columns[key] = LazyArray.of(column)
        if mark and not present.all():
            columns[presence_key(key)] = LazyArray.of(present)
    return columns


def reset_record(episode: LazyEpisode) -> dict[str, Any]:
    """Return the reset's info, with the lists that JSON made turned back into arrays.

    They take the type that the later steps have.
    """
    infos, leaves = episode.columns("infos"), flatten_dict(episode.meta["reset_info"])
    for key, value in leaves.items():
        if isinstance(value, list) and key in infos and infos[key].numeric:
            array = stack_values(value)
            exact = array.dtype != object and np.array_equal(array.astype(infos[key].dtype), array)
            leaves[key] = array.astype(infos[key].dtype) if exact else value
    record: dict[str, Any] = unflatten_dict(leaves)
    return record


def to_records(columns: Columns, length: int) -> Iterator[Any]:
    """Yield a dict for each step: the reverse of `to_columns`."""
    masks = {key: presence_key(key) for key in columns if key and presence_key(key) in columns}
    kept = [key for key in columns if key not in masks.values()]
    for start, stop in block_ranges(length, columns.values()):
        arrays = {key: rows.read(start, stop) for key, rows in columns.items()}
        for row in range(stop - start):
            present = (key for key in kept if key not in masks or arrays[masks[key]][row])
            yield unflatten_dict({key: arrays[key][row] for key in present})
