"""Writing a file that D4RL's and d3rlpy's loaders read."""

from collections.abc import Iterable
from typing import Any

import h5py

from envwrap.data.editing import at_last_step, has_final_obs
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import Notes
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES
from envwrap.data.formats.base import Output
from envwrap.data.formats.d4rl.reader import EPISODES, FLAGS, INFOS, METADATA, NEXT, OBSERVATIONS
from envwrap.data.formats.shared import hdf5_tree
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.arranging import join_vectors
from envwrap.data.formats.shared.carrying import CommonExtras, CommonFacts, CommonInfos, storable
from envwrap.data.formats.shared.hdf5 import hdf5_path
from envwrap.data.formats.shared.hdf5_writing import open_to_write
from envwrap.data.json_values import to_json
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import LazyArray, key_name

_RESERVED = ("actions", "rewards", *FLAGS, INFOS, METADATA, NEXT + OBSERVATIONS)


def _observations(episode: LazyEpisode, notes: Notes) -> tuple[dict[str, LazyArray], key_maps.KeyMap]:
    """Return the observations by name. `observations` is all vectors joined, or else the first image."""
    episode, joined = join_vectors(episode, OBSERVATIONS, notes)
    stored, key_map = key_maps.store_observations(
        episode, lambda name, is_image: name.removeprefix(NEXT) or "_", _RESERVED
    )
    if stored and OBSERVATIONS not in stored:
        names = key_map["observations"][0]["names"]
        stored[OBSERVATIONS], names[0] = stored.pop(names[0]), OBSERVATIONS
    if beside := [name for name in stored if name != OBSERVATIONS]:
        notes.add("D4RL has one array of observations, so these are stored beside it", beside)
    return stored, key_map | joined


def _steps(
    episode: LazyEpisode, infos: CommonInfos, notes: Notes
) -> tuple[dict[str, LazyArray], key_maps.KeyMap]:
    """Return all the other arrays that have a row a step, by name, and the actions' key map."""
    assert episode.rewards is not None
    actions, parts = key_maps.store_actions(episode, notes)
    if (
        single := episode.columns("actions").get(())
    ) is not None:  # a discrete action keeps its lack of an axis
        actions, parts = single, {}
    arrays = {
        "actions": actions,
        "rewards": LazyArray.of(episode.rewards),
        "terminals": LazyArray.of(at_last_step(episode, episode.terminated)),
        "timeouts": LazyArray.of(at_last_step(episode, episode.truncated or not episode.terminated)),
        "episode_terminals": LazyArray.of(at_last_step(episode, True)),  # d3rlpy does not read `timeouts`
    }
    places = episode.meta.get("d4rl", {}).get("places", {})
    for key, rows in infos.fit(
        storable(episode.columns("infos"), "d4rl", "infos", notes), len(episode)
    ).items():
        arrays[places.get(key_name(key)) or hdf5_path((INFOS, *key))] = rows
    return arrays, parts


def _own_record(episode: LazyEpisode) -> dict[str, Any]:
    """Return what the arrays do not tell of an episode."""
    meta = {name: episode.meta.get(name) for name in ("seed", "reset_info", ATTRIBUTES)}
    record: dict[str, Any] = {
        "meta": {name: value for name, value in meta.items() if value not in (None, {})}
    }
    return record | ({} if episode.terminated or episode.truncated else {"ending": (False, False)})


def _write_attributes(file: h5py.File, meta: dict[str, Any]) -> None:
    """Write the dataset's attributes. Those that D4RL stored as arrays with no axis become such again."""
    attributes = dict(meta.get(DATASET_ATTRIBUTES, {}))
    for name in meta.get("d4rl", {}).get("values", ()):
        if name in attributes and name not in file:
            file[name] = hdf5_tree.plain_value(attributes.pop(name))
    hdf5_tree.write_attributes(file, attributes)


def write(episodes: Iterable[Episode], output: Output) -> None:
    """Write all episodes end to end, with `next_observations` if all have a final observation."""
    notes, records, has_next = output.notes, list[dict[str, Any]](), True
    facts, infos, extras = CommonFacts(notes), CommonInfos(notes), CommonExtras("d4rl", notes)
    with open_to_write(output.path) as file:
        for episode in map(as_lazy, episodes):
            stored, key_map = _observations(episode, notes)
            steps, parts = _steps(episode, infos, notes)
            if not records:
                first_meta, had_next = episode.meta, has_final_obs(episode)
            if has_final_obs(episode) != had_next:
                notes.add("Only some episodes have a final observation, so next_observations is left out")
            has_next = has_next and has_final_obs(episode)
            for name, rows in stored.items():
                for now, later in rows.transition_blocks(len(episode)):
                    hdf5_tree.append_rows(file, name, LazyArray.of(now))
                    if has_next:
                        hdf5_tree.append_rows(file, NEXT + name, LazyArray.of(later))
                if not has_next:
                    file.pop(NEXT + name, None)
            for name, rows in steps.items():
                hdf5_tree.append_rows(file, name, rows)
            key_map |= parts | facts.add(episode)
            extras.add(episode)
            records.append(_own_record(episode))
        for key, rows in extras.arrays.items():
            is_free = key[0] == METADATA or (key[0] not in file and len(rows) != len(file["terminals"]))
            hdf5_tree.write_rows(file, hdf5_path(key if is_free else (METADATA, *key)), rows)
        _write_attributes(file, first_meta)
        file.attrs.update({key_maps.ATTRIBUTE: to_json(key_map), EPISODES: to_json(records)})
