"""Between one dict a step, as pickles hold them, and one array a key."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from envwrap.core.tree import flatten_dict, unflatten_dict
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, Key, LazyArray, mask_of, objects, spans


def stacked(values: Sequence[Any]) -> Array:
    """Numbers of one shape make an array. Anything else stays as it is, one object a row."""
    try:
        array = np.array(values)
    except ValueError:  # rows of different shapes
        return objects(values)
    return array if array.dtype.kind in "biuf" else objects(values)


def to_columns(records: Sequence[Any], mark: bool = True) -> Columns:
    """As in a recording's infos, `_key` marks the rows that have a key, if some do not."""
    leaves = [flatten_dict(record) for record in records]
    columns = {}
    for key in dict.fromkeys(key for record in leaves for key in record):
        present = np.array([key in record for record in leaves])
        values = stacked([record[key] for record in leaves if key in record])
        column = np.full((len(leaves), *values.shape[1:]), "" if values.dtype == object else 0, values.dtype)
        column[present] = values
        columns[key] = LazyArray.of(column)
        if mark and not present.all():
            columns[mask_of(key)] = LazyArray.of(present)
    return columns


def first_record(episode: LazyEpisode) -> dict[str, Any]:
    """The reset's info. JSON made lists of its arrays, which take the type that later steps have."""
    infos, leaves = episode.columns("infos"), flatten_dict(episode.meta["reset_info"])
    for key, value in leaves.items():
        if isinstance(value, list) and key in infos and infos[key].numeric:
            array = stacked(value)
            exact = array.dtype != object and np.array_equal(array.astype(infos[key].dtype), array)
            leaves[key] = array.astype(infos[key].dtype) if exact else value
    record: dict[str, Any] = unflatten_dict(leaves)
    return record


def to_records(columns: Mapping[Key, LazyArray], length: int) -> Iterator[Any]:
    masks = {key: mask_of(key) for key in columns if key and mask_of(key) in columns}
    kept = [key for key in columns if key not in masks.values()]
    for start, stop in spans(length, sum(rows.row_bytes for rows in columns.values())):
        arrays = {key: rows.read(start, stop) for key, rows in columns.items()}
        for row in range(stop - start):
            yield unflatten_dict(
                {key: arrays[key][row] for key in kept if key not in masks or arrays[masks[key]][row]}
            )
