"""Ravens' and CLIPort's pickles. Row t holds o[t], a[t], and the reward and info of the step before."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.data.files import list_visible
from envwrap.data.formats.base import Format, Target, matching
from envwrap.data.formats.envwrap_hdf5.encoding import as_json
from envwrap.data.formats.shared import legend as legends
from envwrap.data.formats.shared.pickling import write_pickle
from envwrap.data.formats.shared.records import first_record, to_columns, to_records
from envwrap.data.formats.shared.unpickling import read_pickle
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Array, LazyArray, label
from envwrap.data.raw import RawArray

_NAME = re.compile(r"[0-9]+-(-?[0-9]+)\.pkl")
_LISTS = ("action", "reward", "info")
_POSES = ("pose0", "pose1", "move_cmd")
_OBJECT = ("position", "rotation", "dimensions")
_NO_ACTION = "_no_action"
_SEED_LIMIT = 1_000_000  # CLIPort finds an episode by seeking its six digits anywhere in a file's name
_SOLVED = 0.99  # the return above which CLIPort keeps a demonstration


def _files(folder: Path) -> list[Path]:
    return [path for path in list_visible(folder / "action", "*.pkl") if _NAME.fullmatch(path.name)]


def _successes(rewards: Array) -> list[bool]:
    """At each of the T+1 observations."""
    return [False, *(np.cumsum(rewards, dtype=np.float64) > _SOLVED).tolist()]


def _read(folder: Path) -> LazyDataset:
    fields = [
        path.name for path in list_visible(folder) if path.name not in _LISTS and list_visible(path, "*.pkl")
    ]
    return LazyDataset(_files(folder), functools.partial(_open, legends.read_legend(folder), fields))


def _our_action(action: Any, dtypes: dict[str, str]) -> Any:
    """Their poses mix integers and both kinds of float."""
    if not isinstance(action, dict):
        return action
    poses = [name for name in _POSES if isinstance(action.get(name), tuple | list)]
    return action | {name: np.concatenate(action[name]).astype(dtypes.get(name, "f8")) for name in poses}


def _our_info(info: dict[Any, Any] | None) -> dict[str, Any]:
    named = {name: value for name, value in (info or {}).items() if isinstance(name, str)}
    bodies = {
        str(body): {name: np.array(part, np.float64) for name, part in zip(_OBJECT, parts, strict=True)}
        for body, parts in (info or {}).items()
        if body not in named
    }
    return named | ({"objects": bodies} if bodies else {})


def _open(legend: legends.Legend, fields: list[str], path: Path) -> LazyEpisode:
    actions = read_pickle(path)
    count, folder, notes = len(actions), path.parent.parent, []

    def load(field: str) -> Any:
        values = read_pickle(folder / field / path.name, lazy=field not in _LISTS)
        if field not in _LISTS:
            values = values.rows() if isinstance(values, RawArray) else LazyArray.of(values)
        if len(values) != count:
            raise ValueError(f"lengths disagree. {field} has {len(values)} rows, but action has {count}.")
        return values

    rewards = np.array(load("reward")[1:], np.float64) if (folder / "reward").is_dir() else None
    infos = list(map(_our_info, load("info") if (folder / "info").is_dir() else [None] * count))
    if rewards is not None and legend.get("success_by_return", {}).get(path.name, not legend):
        infos = [
            {"success": success} | info for success, info in zip(_successes(rewards), infos, strict=True)
        ]
        notes += [] if legend else [f"Ravens stores no success, so that is a return above {_SOLVED}"]
    idle = np.array([action is None for action in actions[:-1]], bool)
    if idle.any():
        notes.append(f"Actions that are None read as zeros, and the info {_NO_ACTION} marks them")
    if actions[-1] is not None:
        notes.append("The action beside the final observation has no outcome, and is left out")
    observations, images = legends.restore_observations({name: load(name) for name in fields}, legend)
    taken = [_our_action(action, legend.get("action_dtypes", {})) for action in actions[:-1]]
    content = {
        "observations": observations,
        "actions": to_columns(taken, mark=False),
        "rewards": rewards,
        "infos": to_columns(infos[1:]) | ({(_NO_ACTION,): LazyArray.of(idle)} if idle.any() else {}),
    }
    seed = legend.get("seeds", {}).get(path.name, int(path.stem.partition("-")[2]))
    meta = {"seed": seed, "fps": legend.get("fps"), "images": images, "reset_info": as_json(infos[0])}
    return LazyEpisode(count - 1, content.get, None, None, meta, notes)


def _their_action(action: Any) -> Any:
    """Poses are float64, since CLIPort's transforms3d refuses float32 on NumPy 2."""
    if not isinstance(action, dict):
        return action
    poses = [name for name in _POSES if getattr(action.get(name), "shape", None) == (7,)]
    return action | {name: tuple(np.split(action[name].astype(np.float64), [3])) for name in poses}


def _their_info(info: dict[str, Any]) -> dict[Any, Any]:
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
    """The pickled lists, and whether success is left out of them because the return tells it."""
    assert episode.rewards is not None
    columns = dict(episode.columns("infos"))
    idle = columns.pop((_NO_ACTION,), LazyArray.of(np.zeros(len(episode), bool))).read()
    infos = [first_record(episode), *to_records(columns, len(episode))]
    by_return = as_json([info.get("success") for info in infos]) == _successes(episode.rewards)
    for info in infos if by_return else ():
        del info["success"]
    actions = zip(to_records(episode.columns("actions"), len(episode)), idle, strict=True)
    lists = {
        "reward": [0, *episode.rewards.tolist()],
        "info": [_their_info(infos[0]) or None, *map(_their_info, infos[1:])],
        "action": [*(None if none else _their_action(action) for action, none in actions), None],
    }
    return lists, by_return


def _write(episodes: Iterable[LazyEpisode], target: Target) -> None:
    true_seeds, by_return = {}, {}
    for index, episode in enumerate(episodes):
        stored, legend = legends.store_observations(episode, reserved=(*_LISTS, legends.FILE))
        if missing := [name for name in ("color", "depth") if name not in stored]:
            target.notes.add(
                "Ravens' and CLIPort's own loaders need observations that the source lacks", missing
            )
        seed = episode.meta["seed"]
        name = f"{index:06}-{seed}.pkl"
        if not (isinstance(seed, int) and 0 <= seed < _SEED_LIMIT):
            name = f"{index:06}-{2 * index}.pkl"
            true_seeds[name] = seed
            target.notes.add(
                "File names need a seed below 1,000,000, so 0, 2, 4, ... stand in where there is none"
            )
        lists, by_return[name] = _lists(episode)
        for field, values in (stored | lists).items():
            write_pickle(target.path / field / name, values)
    dtypes = {label(key): rows.dtype.str for key, rows in episode.columns("actions").items()}
    legend |= {"action_dtypes": dtypes, "seeds": true_seeds, "success_by_return": by_return}
    legends.write_legend(target.path, legend)


FORMAT = Format(
    "ravens",
    lambda path: bool(_files(path)),
    _read,
    _write,
    owns=matching("*/[0-9]*-*[0-9].pkl", legends.FILE),
    holds=("final observation", "rewards", "infos", "instruction", "seed"),
    needs=("actions", "final observation", "rewards"),
)
