"""Choosing the columns that an episode is written as, and describing them for `info.json`."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from envwrap.core.batch import SUCCESS_KEY
from envwrap.data import facts
from envwrap.data.editing import INSTRUCTION_KEY, at_last_step, success_flags
from envwrap.data.errors import Notes
from envwrap.data.files import safe_name
from envwrap.data.formats.lerobot import depth, layout
from envwrap.data.formats.lerobot.leftovers import with_leftover
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.arranging import robot_state_keys
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, concat_features, key_name, presence_key

KEYFRAME_INTERVAL = 2
"""As in LeRobot's own videos: a sample must decode all the frames since a keyframe."""
_AXES = ["height", "width", "channels"]
_ENV_STATE = ("environment_state",)


def _state_keys(episode: LazyEpisode) -> list[Key]:
    """Return the observations that make up `observation.state`: the robot's own, or else all vectors."""
    columns = episode.columns("observations").items()
    vectors = [key for key, rows in columns if len(rows.shape) <= 1 and rows.row_bytes and key != _ENV_STATE]
    return robot_state_keys(episode) or vectors


def _joined_names(episode: LazyEpisode, field: str, keys: Iterable[Key]) -> list[str]:
    """Return a name for each number of the vector that joins these arrays."""
    names = []
    for key in keys:
        size = math.prod(episode.columns(field)[key].shape)
        parts = facts.dimension_names(episode, field, key) or map(str, range(size))
        names += [f"{key_name(key)}.{part}" for part in parts]
    return names


class EpisodeColumns:
    """An episode's arrays under LeRobot's names, without the counters.

    A column that came from a LeRobot dataset gets the name and description that it had there.

    Attributes:
        arrays: The columns by name, and `features` their entries in `info.json`.
        key_map: What `load` needs to undo the renaming.
        optional: The columns that hold infos, which other episodes may lack.
    """

    def __init__(self, episode: LazyEpisode, notes: Notes, as_video: bool, depth_as_images: bool) -> None:
        self._episode, self._notes, self._as_video = episode, notes, as_video
        self._leftovers = episode.meta.get(layout.LEFTOVERS, {}).get("columns", {})
        self.arrays: dict[str, LazyArray] = {}
        self.features: dict[str, layout.Feature] = {}
        self.optional: list[str] = []
        self._add_observations(depth_as_images)
        self._add_state()
        self._add_actions()
        self._add_outcomes()
        self._add_infos()

    def add(self, name: str, rows: LazyArray, key: Key = (), **described: Any) -> None:
        """Add a column. `key`, which begins with the field, says which of the episode's arrays it is."""
        dtype = str(rows.dtype) if rows.numeric else "string"
        names = self._episode.meta.get("names", {}).get(key_name(key))
        feature = {"dtype": dtype, "shape": rows.shape or (1,), "names": names} | described
        self.arrays[name] = rows
        self.features[name] = with_leftover(feature, self._leftovers.get(key_name(key), {}))

    def _source_name(self, key: Key) -> str | None:
        """Return the name that an array had in a LeRobot dataset, if that is free and safe in a path."""
        name: str = self._leftovers.get(key_name(key), {}).get("column", "")
        return name if name == safe_name(name) and name not in self.arrays else None

    def _add_observations(self, depth_as_images: bool) -> None:
        episode = self._episode
        stored, self.key_map = key_maps.store_observations(
            episode, layout.observation_column, one_camera_each=True
        )
        self.key_map |= {"source_names": [], "copies": [], "planes": {}, "infos": {}}
        self.key_map |= {
            name: episode.meta[name] for name in ("depth", "segmentation") if name in episode.meta
        }
        for entry in self.key_map["observations"]:
            key, parts = entry["key"], [stored[name] for name in entry["names"]]
            place, unit = ("observations", *key), facts.depth_unit(episode, key)
            is_depth = not entry["split"] and facts.picture_kind(episode, key, parts[0]) == "depth"
            units = [name for name, metres in layout.DEPTH_UNITS.items() if metres == unit]
            planes = depth.split_planes(parts[0]) if is_depth and units and depth_as_images else []
            own = self._source_name(place) if len(planes or parts) == 1 else None
            if own and own not in stored and (entry["split"] or planes or not is_depth):
                entry["names"] = [own]
                self.key_map["source_names"].append(own)
            if planes:
                self._add_planes(entry, planes, stored, units[0])
            elif entry["split"]:
                for name, rows in zip(entry["names"], parts, strict=True):
                    self._add_camera(name, rows, place)
            else:
                marked = {"info": {"is_depth_map": True}} if is_depth else {}
                self.add(entry["names"][0], parts[0], place, **marked)

    def _add_camera(self, name: str, rows: LazyArray, key: Key) -> None:
        if not self._as_video:
            self.add(name, rows, key, dtype="image", names=_AXES)
            return
        if rows.shape[0] % 2 or rows.shape[1] % 2:
            raise ValueError(f"a video needs even sides, and {name} has shape {rows.shape}.")
        self._notes.add("Video is lossy, so these change a little", [name])
        video: dict[str, object] = dict(zip(_AXES, rows.shape, strict=True))
        video |= {"codec": "h264", "pix_fmt": "yuv420p", "g": KEYFRAME_INTERVAL, "is_depth_map": False}
        info = {f"video.{setting}": value for setting, value in video.items()} | {"has_audio": False}
        self.add(name, rows, key, dtype="video", names=_AXES, info=info)

    def _add_planes(
        self, entry: dict[str, Any], planes: list[LazyArray], taken: Iterable[str], unit: str
    ) -> None:
        """Add a depth map as a column of images for each of its cameras."""
        (whole,), names = entry["names"], []
        stem = layout.IMAGES + layout.observation_key(whole)[0]
        for index, rows in enumerate(planes):
            name = (
                whole if whole in self.key_map["source_names"] else f"{stem}_{index}" if planes[1:] else stem
            )
            while name in taken or name in self.arrays:
                name += "_"
            info = {"is_depth_map": True, "depth_unit": unit}
            self.add(name, rows, ("observations", *entry["key"]), dtype="image", names=_AXES, info=info)
            names.append(name)
        self.key_map["planes"][whole] = {"names": names, "shape": entry["shape"]}

    def _add_state(self) -> None:
        """Add `observation.state`, which LeRobot's policies need, unless the episode has a state."""
        episode, observations = self._episode, self._episode.columns("observations")
        if ("state",) in observations or layout.STATE in self.arrays:
            return
        if not (keys := _state_keys(episode)):
            self._notes.add(
                f"There is no vector to make {layout.STATE} of, which most of LeRobot's policies need"
            )
            return
        self._notes.add(
            f"{layout.STATE} is added (the option join can make another). It joins", map(key_name, keys)
        )
        joined = concat_features([observations[key] for key in keys])
        state = joined.map(lambda values: values.astype(np.float32))
        self.add(layout.STATE, state, names=_joined_names(episode, "observations", keys))
        self.key_map["copies"].append(layout.STATE)

    def _add_actions(self) -> None:
        """Add the actions as one vector. Parts that were columns in the source are columns again too."""
        episode, parts = self._episode, self._episode.columns("actions")
        joined, key_map = key_maps.store_actions(episode, self._notes)
        if list(parts) == [()]:
            name = self._source_name(("actions",)) or layout.ACTION
            self.add(name, joined, ("actions",))
            self.key_map |= key_map | {"action_column": name}
            return
        self.add(layout.ACTION, joined, names=_joined_names(episode, "actions", parts))
        names = episode.meta.get("names", {}).items()
        self.key_map |= key_map | {
            "action_names": {key: own for key, own in names if key.startswith("actions/")}
        }
        for key, rows in parts.items():
            if own := self._source_name(("actions", *key)):
                self.add(own, rows, ("actions", *key))
                self.key_map["copies"].append(own)

    def _add_outcomes(self) -> None:
        episode = self._episode
        known = episode.terminated is not None
        outcomes = {
            "next.reward": episode.rewards,
            "next.discount": episode.discounts,
            "next.done": at_last_step(episode, True),
            "next.terminated": at_last_step(episode, episode.terminated) if known else None,
            "next.truncated": at_last_step(episode, episode.truncated) if known else None,
        }
        for name, values in outcomes.items():
            if values is not None:
                self.add(name, LazyArray.of(values))

    def _add_infos(self) -> None:
        """Add success, and the infos that were columns of a LeRobot dataset. Make a note of the others."""
        episode = self._episode
        infos: Columns = {
            key: rows for key, rows in episode.columns("infos").items() if key != (INSTRUCTION_KEY,)
        }
        kept = {INSTRUCTION_KEY}
        for key, rows in infos.items():
            name = self._leftovers.get(key_name(("infos", *key)), {}).get("column")
            name = f"recorded_{name}" if name in layout.COUNTERS else name
            is_free = name not in self.arrays or name in ("next.done", "next.terminated", "next.truncated")
            if name and is_free and rows.row_bytes:
                self.add(name, rows, ("infos", *key))
                self.key_map["infos"][name] = key_name(key)
                self.optional.append(name)
                kept.add(key[0])
        if SUCCESS_KEY not in kept and (success := success_flags(episode)) is not None:
            self.add("next.success", LazyArray.of(success))
            self.optional.append("next.success")
            kept.add(SUCCESS_KEY)
        marks = set(map(presence_key, episode.columns("infos")))
        named = kept | {key[0] for key in infos}
        lost = [key_name(key) for key in infos if key not in marks and key[0] not in kept]
        if lost := lost + [name for name in episode.meta["reset_info"] if name not in named]:
            self._notes.add("The lerobot format cannot hold these infos", lost)
