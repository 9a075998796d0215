"""Reading robomimic's file, and those of the projects that share its layout."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from envwrap.core.batch import SUCCESS_KEY
from envwrap.core.forks import PerProcess
from envwrap.data.editing import INSTRUCTION_KEY
from envwrap.data.episode import Dataset
from envwrap.data.errors import error_context, join_names
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES, INITIAL_STATE, WHOLE_DATASET
from envwrap.data.files import begins_with
from envwrap.data.formats.robomimic import attributes
from envwrap.data.formats.shared import hdf5
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.columns import Leftovers, Roles, assign_roles, sort_leftovers
from envwrap.data.formats.shared.hdf5_members import open_arrays
from envwrap.data.formats.shared.messages import missing_episodes, unknown_layout
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Columns, LazyArray, key_name

CORE_ARRAYS = ("obs", "next_obs", "actions", "rewards")
_NEVER_BY_STEP = (INITIAL_STATE, "src_demo_inds")  # even if they have as many rows as the demo has steps
_STATES = "Unlike other infos, states is from before each step"
_OBSERVED = "Unlike other infos, those under obs are from before each step"


def detect(path: Path) -> bool:
    """Return whether a path is an HDF5 file with a group `data`."""
    if not begins_with(path, hdf5.MAGIC):
        return False
    with error_context(path), hdf5.open_file(path) as file:
        return isinstance(file.get("data"), h5py.Group)


def read(
    path: Path, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
) -> Dataset:
    """Open a file, with its demos in numeric order and its masks."""
    reader = _DemoReader(path, actions, observations)
    places, masks, notes = {name: index for index, name in enumerate(reader.demos)}, {}, reader.notes
    for mask in reader.masks:
        members = reader.file()["mask"][mask]
        named = set(members.asstr()[()]) if members.size else set()
        masks[hdf5.key_of(mask)] = sorted(places[name] for name in named & places.keys())
        if absent := sorted(named - places.keys()):
            notes.append(f"Mask {mask} names demos that are not in the file: {join_names(absent, 5)}.")
    for index, demo in enumerate(reader.demos):
        with error_context(f"Episode {index} ({demo}) in {path}"):
            if reader.inspect(demo):
                break
    return Dataset(LazyDataset(reader.demos, reader, masks, notes))


def _missing_demos(demos: Iterable[str], count: object) -> list[str]:
    """Return the note for gaps in the demos' numbers. robosuite counts from 1, and the others from 0."""
    numbers = [int(found[1]) for name in demos if (found := re.fullmatch("demo_([0-9]+)", name))]
    if not numbers:
        return []
    first = int(min(numbers) == 1)
    stated = count if isinstance(count, int) else 0
    return missing_episodes(numbers, first, max(stated, max(numbers) + 1 - first))


def _is_mask(node: h5py.HLObject) -> bool:
    is_list = isinstance(node, h5py.Dataset) and node.ndim == 1
    return is_list and bool(not node.size or h5py.check_string_dtype(node.dtype))


class _DemoReader:
    """Opens demos by name.

    Opening every array of every demo would cost more than reading a few, so the first demo shows which names
    are arrays.

    Attributes:
        demos: The demos' names in order, and `masks` those of the masks.
        notes: What is missing from the file, or is not read.
    """

    def __init__(self, path: Path, actions: Sequence[str] | None, observations: Sequence[str] | None) -> None:
        self.file, self._choice = PerProcess(hdf5.open_file, path), (actions, observations)
        file = self.file()
        self._about = about = hdf5.attributes(data := file["data"])
        members = hdf5.member_names(data.id)
        demos = [
            name for name in members if h5py.h5g.get_objinfo(data.id, name.encode()).type == h5py.h5g.GROUP
        ]
        if members and not demos:
            raise unknown_layout("a group for each demo within data", members)
        self.demos = sorted(demos, key=lambda name: ([*map(int, re.findall("[0-9]+", name))], name))
        self._key_map = json.loads(about.get(key_maps.ATTRIBUTE, "{}"))
        self._meta = attributes.env_facts(attributes.env_args(about))
        self._meta["fps"] = self._key_map.get("fps") or self._meta.get("fps")
        self.notes = _missing_demos(demos, about.get("num_demos"))
        self.notes += [] if self._key_map else attributes.libero_notes(about)
        self._read_outside_demos([f"data/{name}" for name in sorted({*members} - {*demos})])
        self._arrays: set[str] = set()
        self._roles: dict[tuple[str, ...], Roles] = {}  # by a demo's arrays, which few demos differ in

    def _read_outside_demos(self, in_data: list[str]) -> None:
        """Find the masks, and the file's other arrays and attributes. Those are named by their paths."""
        file = self.file()
        tops = [name for name in hdf5.member_names(file.id) if name != "data"]
        paths = [*map(key_name, hdf5.dataset_keys(file.id, tops)), *in_data]
        self.masks = [path[5:] for path in paths if re.fullmatch("mask/[^/]+", path) and _is_mask(file[path])]
        others = [path for path in paths if path.removeprefix("mask/") not in self.masks or "/" not in path]
        arrays, notes = open_arrays(file.id, others)
        self.notes += notes
        self._common = [hdf5.hdf5_path(key) for key, rows in arrays.items() if isinstance(rows, LazyArray)]
        found = hdf5.attributes(file) | sort_leftovers(arrays, -1).attributes
        for path in (*tops, *in_data):
            within = hdf5.member_attributes(file[path].id) if isinstance(file[path], h5py.Group) else {}
            found |= {
                f"{path}/{name}": value for name, value in (hdf5.attributes(file[path]) | within).items()
            }
        own = {name: value for name, value in self._about.items() if name not in attributes.OF_DATA}
        if own := own | {f"/{name}": value for name, value in found.items()}:
            self._meta[DATASET_ATTRIBUTES] = own

    def _group(self, demo: str) -> h5py.h5g.GroupID:
        return h5py.h5g.open(self.file().id, f"data/{demo}".encode())

    def _paths(self, group: h5py.h5g.GroupID, parent: str = "") -> list[str]:
        """Return the paths of a demo's arrays. Only names that are new since the first demo are looked up."""
        paths = []
        for name in hdf5.member_names(group):
            path = parent + name
            if path in self._arrays or h5py.h5g.get_objinfo(group, name.encode()).type == h5py.h5g.DATASET:
                paths.append(path)
            elif h5py.h5g.get_objinfo(group, name.encode()).type == h5py.h5g.GROUP:
                paths += self._paths(h5py.h5g.open(group, name.encode()), f"{path}/")
        return paths

    def inspect(self, demo: str) -> bool:
        """Learn from a demo which arrays there are, and which are images. Return False if it has no steps."""
        group = self._group(demo)
        paths = self._paths(group)
        if _is_empty(group, paths):
            return False
        self._arrays, roles = set(paths), self._roles_of(paths)
        stored = _observations(group, paths, roles, _length(group, roles))
        self._meta["images"] = key_maps.restore_observations(stored, self._key_map)[1]
        return True

    def _roles_of(self, paths: list[str]) -> Roles:
        """Decide which of a demo's arrays are the actions and which the observations."""
        if (roles := self._roles.get(tuple(paths))) is None:
            actions, observations = self._choice
            # A raw file, from before its observations were rendered, has only the simulator's states.
            observed = [path for path in paths if path.startswith("obs/")] or ["states"]
            if self._key_map and observations is None and not self._key_map.get("observations"):
                observations = []
            usual = [path for path in paths if path.partition("/")[0] == "actions"]
            roles = assign_roles(
                paths, actions, observations, usual_actions=usual, usual_observations=observed
            )
            self._roles[tuple(paths)] = roles
        return roles

    def __call__(self, demo: str) -> LazyEpisode:
        group, key_map = self._group(demo), self._key_map
        paths = self._paths(group)
        roles = Roles([], [], paths) if _is_empty(group, paths) else self._roles_of(paths)
        length = _length(group, roles)
        own = json.loads(hdf5.read_attribute(group, attributes.OWN) or "{}") if key_map else {}
        leftovers, notes = _leftovers(group, paths, roles, length, own)
        meta = self._demo_meta(group, leftovers.attributes, own.get("derived", ())) | own.get("meta", {})
        succeeded = meta.get(ATTRIBUTES, {}).get(SUCCESS_KEY)
        if succeeded in (True, False) and length:  # Isaac Lab says it once, of the demo's end
            at_end = (np.arange(length) == length - 1) & bool(succeeded)
            leftovers.infos.setdefault((SUCCESS_KEY,), LazyArray.of(at_end))

        def read(field: str) -> Any:
            """Return one field of the demo as lazy arrays, or None if it has none."""
            if field == "observations":
                stored = _observations(group, paths, roles, length)
                return key_maps.restore_observations(stored, key_map)[0] if key_map else stored
            if field == "actions":
                return _actions(group, roles, length, key_map)
            if field == "rewards" and field in roles.others:
                return hdf5.lazy_rows(group, field, length)
            return leftovers.infos if field == "infos" else None

        def extras() -> Columns:
            common = open_arrays(self.file().id, self._common)[0]
            shared = {(WHOLE_DATASET, *key): rows for key, rows in sort_leftovers(common, -1).extras.items()}
            return leftovers.extras | shared

        # `dones` may mark success or the last step, so only envwrap's own attribute tells the ending.
        return LazyEpisode(length, read, own.get("terminated"), own.get("truncated"), meta, notes, extras)

    def _demo_meta(
        self, group: h5py.h5g.GroupID, values: dict[str, Any], derived: Sequence[str]
    ) -> dict[str, Any]:
        """Return a demo's `meta`. `values` are its arrays that have no axis, which count as attributes."""
        texts = {name: hdf5.read_attribute(group, name) for name in attributes.TEXTS if name not in derived}
        meta = self._meta | {name: text for name, text in texts.items() if text is not None}
        if found := attributes.of_demo(group, (*attributes.OF_DEMO, *attributes.TEXTS)) | values:
            meta[ATTRIBUTES] = found
        if type(found.get("seed")) is int:
            meta["seed"] = found["seed"]
        if text := attributes.instruction(self._about, meta.get("ep_meta")):
            meta["reset_info"] = {INSTRUCTION_KEY: text}
        return meta


def _is_empty(group: h5py.h5g.GroupID, paths: list[str]) -> bool:
    """Return whether a demo ended before its first action, as Isaac Lab's may."""
    return "actions" not in paths and hdf5.read_attribute(group, "num_samples") == 0


def _length(group: h5py.h5g.GroupID, roles: Roles) -> int:
    """Return a demo's number of steps, checked against `num_samples`."""
    if not (names := roles.actions or roles.observations):
        return 0
    length: int = h5py.h5d.open(group, names[0].encode()).shape[0]
    if (claimed := hdf5.read_attribute(group, "num_samples")) not in (None, length):
        raise ValueError(f"lengths disagree. num_samples is {claimed}, but {names[0]} has {length} rows.")
    return length


def _final_paths(paths: Iterable[str], roles: Roles) -> list[str]:
    """Return the observations' arrays in `next_obs`, or nothing unless it has them all."""
    later = [f"next_{path}" for path in roles.observations]
    return later if set(paths).issuperset(later) else []


def _observations(
    group: h5py.h5g.GroupID, paths: list[str], roles: Roles, length: int
) -> dict[str, LazyArray]:
    """Return a demo's observations by their stored names, with the final one from `next_obs`."""
    if roles.observations == ["states"]:  # robosuite may have kept the state after the last action too
        has_final = h5py.h5d.open(group, b"states").shape[:1] == (length + 1,)
        return {"state": hdf5.lazy_rows(group, "states", length + has_final)}
    arrays = [hdf5.lazy_rows(group, path, length) for path in roles.observations]
    for index, path in enumerate(_final_paths(paths, roles) if length else ()):
        arrays[index] = arrays[index].concat(hdf5.lazy_rows(group, path, length).slice(length - 1, length))
    names = [path.removeprefix("obs/") for path in roles.observations]
    return dict(zip(names if len(set(names)) == len(names) else roles.observations, arrays, strict=True))


def _actions(group: h5py.h5g.GroupID, roles: Roles, length: int, key_map: key_maps.KeyMap) -> Columns:
    """Return a demo's actions: one array, the parts that envwrap joined into it, or several arrays."""
    arrays = {path: hdf5.lazy_rows(group, path, length) for path in roles.actions}
    if len(arrays) == 1:
        return key_maps.restore_actions(arrays[roles.actions[0]], key_map if "actions" in arrays else {})
    return {(path.removeprefix("actions/"),): rows for path, rows in arrays.items()}


def _leftovers(
    group: h5py.h5g.GroupID, paths: list[str], roles: Roles, length: int, own: dict[str, Any]
) -> tuple[Leftovers, list[str]]:
    """Sort a demo's other arrays, without those that envwrap's writer derived. Also return the notes."""
    used = {"rewards", "dones", *_final_paths(paths, roles), *own.get("derived", ())}
    # robomimic's scripts need `states` under that name, so it is kept even where it is the observation.
    others = [path for path in roles.others if path not in used] + ["states"] * (
        "states" in roles.observations
    )
    arrays, notes = open_arrays(group, others)
    if isinstance(states := arrays.get(("states",)), LazyArray) and not len(states) and not own:
        del arrays["states",]  # simulators other than MuJoCo leave it empty
    leftovers = sort_leftovers(arrays, length)
    for key in list(leftovers.infos):
        if key_name(key) in own["extras"] if "extras" in own else key[0] in _NEVER_BY_STEP:
            leftovers.extras[key] = leftovers.infos.pop(key)
    if "dones" in roles.others and "dones" not in own.get("derived", ()):
        leftovers.infos["dones",] = hdf5.lazy_rows(group, "dones", length)
    notes += [_STATES] if ("states",) in leftovers.infos else []
    return leftovers, notes + [_OBSERVED] * any(key[0] == "obs" for key in leftovers.infos)
