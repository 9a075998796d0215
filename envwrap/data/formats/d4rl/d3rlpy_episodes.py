"""The file that d3rlpy 2 dumps: the same arrays as a flat file's, but numbered, one set for each episode."""

import functools
import re
from collections.abc import Container
from pathlib import Path

from envwrap.core.forks import PerProcess
from envwrap.data.episode import Dataset
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES, WHOLE_DATASET
from envwrap.data.formats.shared import messages
from envwrap.data.formats.shared.columns import sort_leftovers
from envwrap.data.formats.shared.hdf5_tree import Tree, read_tree
from envwrap.data.images import guess_images, guess_key
from envwrap.data.lazy import LazyDataset, LazyEpisode

_HEADER = ("columns", "num_episodes")
_NAME = re.compile(r"(.+?)_([0-9]+)(?:_([0-9]+))?")  # a column, an episode, and a place in a tuple


def detect(names: Container[str]) -> bool:
    return all(name in names for name in _HEADER)


def read(path: Path) -> Dataset:
    """Open a file. Each array is given to the episode whose number is in its name."""
    tree = PerProcess(read_tree, path)
    members: dict[int, list[str]] = {}
    others = []
    for name in (*tree().arrays, *tree().values):
        if found := _NAME.fullmatch(name):
            members.setdefault(int(found[2]), []).append(name)
        elif name not in _HEADER:
            others.append(name)
    notes = messages.missing_episodes(members, count=tree().values.get("num_episodes"))
    notes += messages.left_out(tree().others, "they hold neither numbers nor one text a row")
    sources = [members[number] for number in sorted(members)]
    return Dataset(LazyDataset(sources, functools.partial(_open, tree, others), notes=notes))


def _open(handle: PerProcess[Tree], others: list[str], names: list[str]) -> LazyEpisode:
    """Return the episode that has these arrays. `others` belong to the whole dataset."""
    tree = handle()
    keys = {
        name: tuple(filter(None, found.group(1, 3))) for name in names if (found := _NAME.fullmatch(name))
    }
    arrays = {key: tree.arrays[name] for name, key in keys.items() if name in tree.arrays}
    values = {"_".join(key): tree.values[name] for name, key in keys.items() if name in tree.values}
    if ("actions",) not in arrays:
        raise messages.unknown_layout("actions in each episode", names)
    actions, rewards = arrays.pop(("actions",)), arrays.pop(("rewards",), None)
    observed = [key for key in arrays if key[0] == "observations"]
    observations = {key[1:] or guess_key(arrays[key]): arrays.pop(key) for key in observed}
    infos, extras, _ = sort_leftovers(arrays, len(actions))
    extras |= {(WHOLE_DATASET, name): tree.arrays[name] for name in others if name in tree.arrays}
    terminated = bool(values.pop("terminated", False))
    about = {name: tree.values[name] for name in others if name in tree.values} | tree.attributes
    meta = {"images": guess_images(observations), ATTRIBUTES: values, DATASET_ATTRIBUTES: about}
    fields = {"observations": observations, "actions": actions, "rewards": rewards, "infos": infos}
    return LazyEpisode(len(actions), fields.get, terminated, not terminated, meta, extras=extras)
