"""Reading an RLDS dataset."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envwrap.data.editing import instruction_entries
from envwrap.data.episode import Dataset
from envwrap.data.errors import check_not_lfs_pointer, join_names
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES
from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.base import VALID
from envwrap.data.formats.rlds import arrays, features, layout, tfrecord
from envwrap.data.formats.rlds.example import StoredList, read_example
from envwrap.data.formats.rlds.features import STEPS, Feature
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared import messages
from envwrap.data.formats.shared.columns import Roles, assign_roles
from envwrap.data.formats.shared.key_map import key_within, read_actions
from envwrap.data.images import guess_key
from envwrap.data.json_values import as_json
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, key_name

_MASKS = {"val": VALID, "validation": VALID}
_INSTRUCTIONS = (layout.INSTRUCTION, "natural_language_instruction", "instruction")
_LEAST_RECORD_BYTES = 16
_LAST_ROW_IS_A_STEP = (
    "The last row of an episode has an action or a reward, or is not marked is_last. "
    "So it is read as a step, and the episode has no final observation"
)


class _Source(NamedTuple):
    """An episode's place in a shard."""

    shard: layout.Shard
    record: int


def read(
    path: Path, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
) -> Dataset:
    """Open the newest version of a dataset, with its splits as masks. Missing shards are named in a note."""
    *older, folder = layout.version_folders(path)
    info, shards = layout.read_info(folder)
    described = {}
    if (folder / features.FILE_NAME).is_file():
        described = dict(features.parse(read_json(folder / features.FILE_NAME)))
    if not any(key[:1] == (STEPS,) and feature.sequences for key, feature in described.items()):
        expected = f"{features.FILE_NAME}, with a sequence {STEPS}"
        raise messages.unknown_layout(expected, [*map(key_name, described)] or ["no such file"])
    columns = [key_name(key[1:]) for key in described if key[0] == STEPS]
    usual = {
        f"usual_{role}s": [name for name in columns if name.partition("/")[0] == role]
        for role in (layout.ACTION, layout.OBSERVATION)
    }
    if (layout.OWN,) in described and observations is None and not usual["usual_observations"]:
        observations = []
    roles = assign_roles(columns, actions, observations, **usual)
    present, notes = _present_shards(folder, shards)
    notes += messages.left_out((version.name for version in older), f"version {folder.name} is newer")
    attributes = {name: value for name, value in info.items() if name not in layout.FILE_ENTRIES}
    if (folder / layout.METADATA).is_file():
        attributes[layout.METADATA] = read_json(folder / layout.METADATA)
    sources = [_Source(shard, index) for shard in present for index in range(shard.episodes)]
    masks: dict[str, list[int]] = {}
    if any(shard.split != "train" for shard in present):
        for index, source in enumerate(sources):
            masks.setdefault(_MASKS.get(source.shard.split, source.shard.split), []).append(index)
    reader = _EpisodeReader(described, roles, attributes, sources[0] if sources else None)
    return Dataset(LazyDataset(sources, reader, masks, notes))


def _present_shards(folder: Path, shards: list[layout.Shard]) -> tuple[list[layout.Shard], list[str]]:
    """Return the shards that are there, and notes on those that are not and on all other files."""
    present: list[layout.Shard] = []
    absent: list[layout.Shard] = []
    for shard in shards:
        check_not_lfs_pointer(shard.path)
        (present if shard.path.is_file() else absent).append(shard)
    for shard in present:
        if not 0 <= shard.episodes * _LEAST_RECORD_BYTES <= shard.path.stat().st_size:
            raise ValueError(
                f"{shard.path.name} is too short for the {shard.episodes:,} episodes listed for it."
            )
    if absent and not present:
        raise ValueError(f"its files are missing: {join_names((shard.path.name for shard in absent), 3)}.")
    notes = []
    if absent:
        count, names = sum(shard.episodes for shard in absent), join_names((s.path.name for s in absent), 5)
        notes.append(f"{count:,} episodes are missing, since these files are not there: {names}.")
    known = {layout.INFO, layout.METADATA, features.FILE_NAME}
    known |= {shard.path.relative_to(folder).parts[0] for shard in shards}
    return present, notes + messages.left_out(
        file.name for file in list_visible(folder) if file.name not in known
    )


class _EpisodeReader:
    """Opens episodes. A shard is indexed, and a record's checksum checked, at first use."""

    def __init__(
        self, described: dict[Key, Feature], roles: Roles, attributes: dict[str, Any], first: _Source | None
    ) -> None:
        self._features, self._roles, self._attributes, self._first = described, roles, attributes, first
        self._records: dict[Path, list[tfrecord.Span]] = {}
        self._checked: set[_Source] = set()
        self._known = {
            name for key, each in described.items() for name in arrays.list_names(key_name(key), each)
        }
        self._as_json = {
            key_name(key): as_json(dataclasses.asdict(each))
            for key, each in described.items()
            if key != (layout.OWN,)
        }

    def _lists(self, source: _Source) -> dict[str, StoredList]:
        path, _, count = source.shard
        if path not in self._records:
            if len(records := tfrecord.find_records(path)) != count:
                raise ValueError(
                    f"{path.name} has {len(records):,} episodes, but {layout.INFO} says {count:,}."
                )
            self._records[path] = records
        record = self._records[path][source.record]
        if source not in self._checked:
            tfrecord.check_record(path, record)
            self._checked.add(source)
        return read_example(path, record)

    def _arrays(self, source: _Source, notes: list[str]) -> tuple[dict[str, LazyArray], Columns]:
        """Return the steps' arrays by name, and the episode's other arrays by key."""
        lists, steps, others = self._lists(source), {}, {}
        notes += messages.left_out(sorted(lists.keys() - self._known), f"{features.FILE_NAME} lacks them")
        for key, feature in self._features.items():
            try:
                rows = arrays.read_array(lists, key_name(key), feature)
            except arrays.UnreadableError as reason:
                notes += messages.left_out([key_name(key)], str(reason))
                continue
            if key[0] == STEPS:
                steps[key_name(key[1:])] = rows
            else:
                others[key] = rows
        if len(counts := {len(rows): name for name, rows in steps.items()}) > 1:
            raise ValueError(
                f"lengths disagree. {join_names(f'{name} has {n} rows' for n, name in counts.items())}."
            )
        return steps, others

    @functools.cached_property
    def _first_ends_in_a_step(self) -> bool:
        """Whether the first episode has an action or a reward in the row that it marks as the last."""
        assert self._first
        steps, _ = self._arrays(self._first, [])
        return _flag(steps, "is_last") and not _last_row_is_blank(steps)

    def __call__(self, source: _Source) -> LazyEpisode:
        notes: list[str] = []
        steps, others = self._arrays(source, notes)
        own = json.loads(others.pop((layout.OWN,)).read()[0]) if (layout.OWN,) in others else {}
        count = len(next(iter(steps.values()), ()))
        # Many datasets break RLDS's rule that the last row holds only an observation. An action of 0 is no
        # sign of the rule in such a dataset.
        has_final = own.get("final_observation")
        if has_final is None:
            has_final = (
                _flag(steps, "is_last") and _last_row_is_blank(steps) and not self._first_ends_in_a_step
            )
            notes += [] if has_final else [_LAST_ROW_IS_A_STEP]
        terminated = _flag(steps, "is_terminal") if "is_terminal" in steps else None
        terminated, truncated = own.get("ending") or (
            terminated,
            None if terminated is None else not terminated,
        )
        attributes, extras = self._episode_values(others)
        kept: dict[str, Any] = {"features": self._as_json, "split": source.shard.split}
        kept |= {} if "is_last" not in steps or _flag(steps, "is_last") else {"cut_off": True}
        meta = ({"rlds": kept} if own.get("from_rlds", True) else {}) | own.get("meta", {})
        for name, found in ((ATTRIBUTES, attributes), (DATASET_ATTRIBUTES, self._attributes)):
            if found:
                meta[name] = found | meta.get(name, {})
        for name in own.get("derived", ()):
            steps.pop(name, None)
        fields = self._fields(steps, count - has_final, own, meta, extras)
        return LazyEpisode(count - has_final, fields.get, terminated, truncated, meta, notes, extras=extras)

    def _episode_values(self, others: Columns) -> tuple[dict[str, Any], Columns]:
        """Return the features beside the steps: single values as attributes, and arrays as extras."""
        attributes, extras = {}, {}
        for key, rows in others.items():
            if self._features[key].sequences:
                extras[key] = rows
            elif len(rows) != 1:
                raise ValueError(f"{key_name(key)} has {len(rows):,} values, and should have one.")
            elif rows.shape:
                extras[key] = LazyArray.of(rows.read()[0])
            else:
                attributes[key_name(key)] = as_json(rows.read()[0])
        return attributes, extras

    def _fields(
        self,
        steps: dict[str, LazyArray],
        length: int,
        own: dict[str, Any],
        meta: dict[str, Any],
        extras: Columns,
    ) -> dict[str, Any]:
        """Sort the steps' arrays into an episode's fields. Images and the instruction are added to `meta`."""
        roles = self._roles
        taken = read_actions(
            {name: steps[name].slice(0, length) for name in roles.actions if name in steps}, layout.ACTION, {}
        )
        seen = {
            key_name(key_within(name, layout.OBSERVATION)): steps[name]
            for name in roles.observations
            if name in steps
        }
        observations, meta["images"] = key_maps.restore_observations(
            seen, own.get("keys", {}), lambda name: tuple(name.split("/")) if name else guess_key(seen[name])
        )
        order = [tuple(key) for key in own.get("actions", ())]
        fields: dict[str, Any] = {"observations": observations}
        fields["actions"] = {key: taken[key] for key in order if key in taken} | taken
        rest = {
            name: steps[name]
            for name in roles.others
            if name in steps and not _is_plain_flag(name, steps[name])
        }
        for name in (layout.REWARD, layout.DISCOUNT):
            if name in rest and rest[name].numeric and rest[name].shape in ((), (1,)):
                fields[f"{name}s"] = rest.pop(name).slice(0, length)
        fields["infos"] = {}
        if (texts := _instructions(steps, meta.get(ATTRIBUTES, {}), length)) is not None:
            if not rest.get(layout.INSTRUCTION, LazyArray.of([0])).numeric:
                del rest[layout.INSTRUCTION]
            infos, at_reset = instruction_entries(texts.tolist())
            fields["infos"] = {key: rows.slice(0, length) for key, rows in infos.items()}
            meta["reset_info"] = at_reset | meta.get("reset_info", {})
        for name, rows in rest.items():
            fields["infos"][key := tuple(name.split("/"))] = rows.slice(0, length)
            if len(rows) > length and _is_set(last := rows.slice(length, length + 1)):
                extras[layout.FINAL_ROW, *key] = last
        return fields


def _is_set(rows: LazyArray) -> bool:
    """Return whether the last row holds anything but zeros, NaN or the empty text."""
    last = rows.read(max(len(rows) - 1, 0))
    return bool(np.nan_to_num(last).any() if rows.numeric else any(last))


def _flag(steps: dict[str, LazyArray], name: str) -> bool:
    return name in steps and _is_set(steps[name])


def _last_row_is_blank(steps: dict[str, LazyArray]) -> bool:
    roles = (layout.ACTION, layout.REWARD)
    return not any(_is_set(rows) for name, rows in steps.items() if name.partition("/")[0] in roles)


def _is_plain_flag(name: str, rows: LazyArray) -> bool:
    """Return whether a column is a flag that is set only where RLDS allows. Any other is kept as an info."""
    if name not in layout.FLAGS or not rows.numeric:
        return False
    return not (rows.read()[1:] if name == "is_first" else rows.read()[:-1]).any()


def _instructions(steps: dict[str, LazyArray], attributes: dict[str, Any], length: int) -> AnyArray | None:
    """Return the instruction of each row, from the steps or else from the episode's own features."""
    for name in _INSTRUCTIONS:
        for rows in (steps.get(name), steps.get(f"{layout.OBSERVATION}/{name}")):
            if rows is not None and not rows.numeric:
                return rows.read()
    texts = (text for name, text in attributes.items() if name.rpartition("/")[2] in _INSTRUCTIONS)
    return next((np.array([text] * length, object) for text in texts if isinstance(text, str)), None)
