"""Ravens' and CLIPort's pickles. Row t holds o[t], a[t], and the reward and info of the step before."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.data.episode import Dataset, Episode, as_lazy
from envwrap.data.facts import ATTRIBUTES
from envwrap.data.files import list_visible, safe_name
from envwrap.data.formats.base import FormatSpec, Output
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared import messages
from envwrap.data.formats.shared.carrying import DATASET_FACTS, CommonFacts, stored_facts
from envwrap.data.formats.shared.pickling import write_pickle
from envwrap.data.formats.shared.records import reset_record, stack_values, to_columns, to_records
from envwrap.data.formats.shared.unpickling import read_pickle
from envwrap.data.json_values import as_json
from envwrap.data.lazy import EXTRAS, LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, key_name
from envwrap.data.raw import RawArray

_NAME = re.compile(r"[0-9]+-(-?[0-9]+)\.pkl")
_LISTS = ("action", "reward", "info")
_IMAGES = ("color", "depth")
_CAMERAS = ("front", "left", "right")
_POSES = ("pose0", "pose1", "move_cmd")
_OBJECT = ("position", "rotation", "dimensions")
_NO_ACTION = "_no_action"
_SEED_LIMIT = 1_000_000  # CLIPort finds an episode by seeking its six digits anywhere in a file's name
_SOLVED = 0.99  # the return above which CLIPort keeps a demonstration


def _files(folder: Path) -> list[Path]:
    return [path for path in list_visible(folder / "action", "*.pkl") if _NAME.fullmatch(path.name)]


def _index(name: str) -> int:
    return int(name.partition("-")[0])


def _success_by_return(rewards: AnyArray) -> list[bool]:
    """Return whether the return so far counts as solved, at each of the T+1 observations."""
    return [False, *(np.cumsum(rewards, dtype=np.float64) > _SOLVED).tolist()]


def _read(folder: Path) -> Dataset:
    """Open a dataset. Each subfolder other than those of actions, rewards and infos is an observation."""
    subfolders = [
        path.name
        for path in list_visible(folder)
        if any(_NAME.fullmatch(file.name) for file in list_visible(path))
    ]
    fields = [name for name in subfolders if name not in _LISTS]
    opener, files = functools.partial(_open, key_maps.read_key_map(folder), fields), _files(folder)
    numbered = (path.name for path in list_visible(folder, "*/*.pkl") if _NAME.fullmatch(path.name))
    count = max(map(_index, numbered)) + 1
    notes = messages.missing_episodes((_index(path.name) for path in files), count=count)
    others = [path for path in list_visible(folder, "*/*.pkl") if not _NAME.fullmatch(path.name)]
    notes += messages.left_out(
        messages.relative_names([*others, *list_visible(folder, "*.pkl")], folder),
        "they are not named as episodes are",
    )
    return Dataset(LazyDataset(files, opener, notes=notes))


def _decode_action(action: Any, dtypes: dict[str, str]) -> Any:
    """Join each pose into 7 numbers of one type. Ravens mixes integers and both kinds of float."""
    if not isinstance(action, dict):
        return action
    poses = [name for name in _POSES if isinstance(action.get(name), tuple | list)]
    return action | {name: np.concatenate(action[name]).astype(dtypes.get(name, "f8")) for name in poses}


def _decode_info(info: dict[Any, Any] | None) -> dict[str, Any]:
    """Move the bodies, which Ravens keeps under integer keys, to the info `objects`."""
    named = {name: value for name, value in (info or {}).items() if isinstance(name, str)}
    bodies = {
        str(body): {name: np.array(part, np.float64) for name, part in zip(_OBJECT, parts, strict=True)}
        for body, parts in (info or {}).items()
        if body not in named
    }
    return named | ({"objects": bodies} if bodies else {})


def _open(key_map: key_maps.KeyMap, fields: list[str], path: Path) -> LazyEpisode:
    """Return the episode of one file of actions, with the files of the same name in the other folders."""
    actions = read_pickle(path)
    count, folder, notes = len(actions), path.parent.parent, []

    def load(field: str) -> Any:
        """Read one field's file, and check its length."""
        values = read_pickle(folder / field / path.name, lazy=field not in _LISTS)
        if isinstance(values, RawArray):
            values = values.rows()
        elif (
            field not in _LISTS
            and isinstance(values, list | tuple | np.ndarray)
            and getattr(values, "shape", None) != ()
        ):
            values = LazyArray.of(values if isinstance(values, np.ndarray) else stack_values(values))
        if field in (*_LISTS, *_IMAGES, *key_maps.stored_names(key_map)) and len(values) != count:
            raise ValueError(f"lengths disagree. {field} has {len(values)} rows, but action has {count}.")
        return values

    rewards = np.array(load("reward")[1:], np.float64) if (folder / "reward").is_dir() else None
    infos = list(map(_decode_info, load("info") if (folder / "info").is_dir() else [None] * count))
    if rewards is not None and key_map.get("success_by_return", {}).get(path.name, not key_map):
        pairs = zip(_success_by_return(rewards), infos, strict=True)
        infos = [{"success": success} | info for success, info in pairs]
        if not key_map:
            notes.append(f"Ravens stores no success, so that is a return above {_SOLVED}")
    idle = np.array([action is None for action in actions[:-1]], bool)
    if idle.any():
        notes.append(f"Actions that are None read as zeros, and the info {_NO_ACTION} marks them")
    if actions[-1] is not None:
        notes.append("The action beside the final observation has no outcome, and is left out")
    stored = {name: load(name) for name in fields if (folder / name / path.name).is_file()}
    notes += messages.left_out(
        (name for name in fields if name not in stored), "some episodes' files are missing"
    )
    attributes = as_json(
        {name: stored.pop(name) for name in list(stored) if not isinstance(stored[name], LazyArray)}
    )
    extras = {(name,): stored.pop(name) for name in list(stored) if len(stored[name]) != count}
    notes += messages.other_lengths(map(key_name, extras))
    observations, images = key_maps.restore_observations(stored, key_map)
    taken = [_decode_action(action, key_map.get("action_dtypes", {})) for action in actions[:-1]]
    content = {
        "observations": observations,
        "actions": to_columns(taken, mark=False),
        "rewards": rewards,
        "infos": to_columns(infos[1:]) | ({(_NO_ACTION,): LazyArray.of(idle)} if idle.any() else {}),
    }
    seed = key_map.get("seeds", {}).get(path.name, int(path.stem.partition("-")[2]))
    meta = stored_facts(key_map) | {"seed": seed, "images": images, "reset_info": as_json(infos[0])}
    meta |= ({ATTRIBUTES: attributes} if attributes else {}) | (
        {"ravens": {}} if attributes or extras else {}
    )
    return LazyEpisode(count - 1, content.get, None, None, meta, notes, extras=extras)


def _encode_action(action: Any) -> Any:
    """Split each pose into a position and a rotation.

    They are float64, since CLIPort's transforms3d refuses float32 on NumPy 2.
    """
    if not isinstance(action, dict):
        return action
    poses = [name for name in _POSES if getattr(action.get(name), "shape", None) == (7,)]
    return action | {name: tuple(np.split(action[name].astype(np.float64), [3])) for name in poses}


def _encode_info(info: dict[str, Any]) -> dict[Any, Any]:
    """Put the bodies back under integer keys: the reverse of `_decode_info`."""
    bodies = info.get("objects")
    if not isinstance(bodies, dict) or not all(
        re.fullmatch("0|[1-9][0-9]*", body) and isinstance(parts, dict) and parts.keys() == set(_OBJECT)
        for body, parts in bodies.items()
    ):
        return info
    theirs: dict[Any, Any] = {
        int(body): tuple(tuple(np.ravel(bodies[body][name]).tolist()) for name in _OBJECT)
        for body in sorted(bodies, key=int)
    }
    return theirs | {name: value for name, value in info.items() if name != "objects"}


def _lists(episode: LazyEpisode) -> tuple[dict[str, Any], bool]:
    """Return the lists to pickle, and whether success is left out of them because the return tells it."""
    assert episode.rewards is not None
    columns = dict(episode.columns("infos"))
    idle = columns.pop((_NO_ACTION,), LazyArray.of(np.zeros(len(episode), bool))).read()
    infos = [reset_record(episode), *to_records(columns, len(episode))]
    by_return = as_json([info.get("success") for info in infos]) == _success_by_return(episode.rewards)
    if by_return:
        for info in infos:
            del info["success"]
    actions = zip(to_records(episode.columns("actions"), len(episode)), idle, strict=True)
    lists = {
        "reward": [0, *episode.rewards.tolist()],
        "info": [_encode_info(infos[0]) or None, *map(_encode_info, infos[1:])],
        "action": [*(None if none else _encode_action(action) for action, none in actions), None],
    }
    return lists, by_return


def _write(episodes: Iterable[Episode], output: Output) -> None:
    """Write a pickle for each field of each episode, named by its index and seed."""
    true_seeds, by_return, facts = {}, {}, CommonFacts(output.notes)
    for index, episode in enumerate(map(as_lazy, episodes)):
        stored, key_map = key_maps.store_observations(episode, reserved=(*_LISTS, key_maps.FILE_NAME))
        if missing := [name for name in _IMAGES if name not in stored]:
            output.notes.add("Ravens' own loader needs observations that the source lacks", missing)
        seed = episode.meta["seed"]
        name = f"{index:06}-{seed}.pkl"
        if not (isinstance(seed, int) and 0 <= seed < _SEED_LIMIT):
            name = f"{index:06}-{2 * index}.pkl"
            true_seeds[name] = seed
            output.notes.add("File names need a seed below 1,000,000, so 0, 2, 4, ... stand in for others")
        lists, by_return[name] = _lists(episode)
        own = episode.meta.get(ATTRIBUTES, {}) if "ravens" in episode.meta else {}
        own = own | {key_name(key): rows for key, rows in episode.columns(EXTRAS).items()}
        for field, values in ({safe_name(field): own[field] for field in own} | stored | lists).items():
            write_pickle(output.path / field / name, values)
        key_map |= facts.add(episode)
    dtypes = {key_name(key): rows.dtype.str for key, rows in episode.columns("actions").items()}
    key_map |= {"action_dtypes": dtypes, "seeds": true_seeds, "success_by_return": by_return}
    key_maps.write_key_map(output.path, key_map)


def _stacked_cameras(images: Columns) -> tuple[Sequence[str], Sequence[Key]] | None:
    """Recognise `color` and `depth` with one entry for each of Ravens' cameras, in a file of any format."""
    color = images.get(("color",))
    if color is None or len(color.shape) != 4 or color.shape[0] != len(_CAMERAS):
        return None
    return _CAMERAS, [key for key in (("color",), ("depth",)) if key in images]


def _collection_folder(task: str, task_options: Mapping[str, object]) -> str:
    """Name a Ravens task's folder as CLIPort does, such as `block-insertion-train`."""
    if not task.startswith("ravens_"):
        return task
    return f"{task.removeprefix('ravens_').replace('_', '-')}-{task_options.get('mode') or 'train'}"


FORMAT = FormatSpec(
    "ravens",
    detect=lambda path: bool(_files(path)),
    read=_read,
    write=_write,
    holds=("infos", "seed"),
    needs=("final_observation", "rewards"),
    files=("*/[0-9]*-*[0-9].pkl", key_maps.FILE_NAME),
    meta_keys=DATASET_FACTS,
    keeps_own=True,
    stacked_cameras=_stacked_cameras,
    collection_folder=_collection_folder,
)
