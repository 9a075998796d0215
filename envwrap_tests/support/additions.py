"""Places in a dataset's files where another program could add something, and ways to add it there.

They go by the kind of file, and use that kind's own library. None of them uses envwrap's readers.
"""

import contextlib
import functools
import json
import pickle
import struct
from collections.abc import Callable
from typing import NamedTuple

import google_crc32c
import h5py
import numpy as np
import pyarrow
import pyarrow.parquet

from envwrap.data.formats.rlbench import layout
from envwrap.data.formats.shared.pickling import write_pickle
from envwrap.data.formats.shared.unpickling import read_pickle

ODD_ROWS = 17


class Place(NamedTuple):
    label: str
    add: Callable
    """Called with the dataset's path, a name and a number."""
    may_be_refused: bool = False
    """Whether the addition breaks the format's rules, as a wrong length among the observations does."""


def _array_places(label, rows, put, is_strict):
    """An array as long as its neighbours, one of another length, and a single number."""

    def add(shape, root, name, number):
        put(root, name, np.full(shape, number, np.float32))

    yield Place(f"{label}: a row a step", functools.partial(add, (rows, 2)))
    yield Place(f"{label}: another length", functools.partial(add, (ODD_ROWS, 2)), is_strict)
    yield Place(f"{label}: one number", functools.partial(add, ()), is_strict)


def _is_strict(group):
    return any(
        part in ("obs", "next_obs", "observations", "observation", "images", "infos")
        for part in group.split("/")
    )


def _hdf5_places(root, file):
    def put(group, root, name, values):
        with h5py.File(root / file, "r+") as opened:
            opened[group][name] = values

    def put_attribute(node, root, name, number):
        with h5py.File(root / file, "r+") as opened:
            opened[node].attrs[name] = number

    with h5py.File(root / file) as opened:
        opened.visit((names := ["/"]).append)
        for name in names:
            yield Place(f"{file} {name}: attribute", functools.partial(put_attribute, name))
            if isinstance(group := opened[name], h5py.Group):
                lengths = [len(each) for each in group.values() if getattr(each, "shape", None)]
                yield from _array_places(
                    f"{file} {name}", min(lengths, default=3), functools.partial(put, name), _is_strict(name)
                )


def _npz_places(root, file):
    def arrays(root):
        with np.load(root / file, allow_pickle=True) as opened:
            return dict(opened)

    def put(root, name, values):
        np.savez(root / file, **arrays(root), **{name: values})

    rows = max(len(values) for values in arrays(root).values() if values.ndim)
    return _array_places(file, rows, put, False)


def _padded_places(root, file):
    def put(root, name, values):
        (root / file).write_bytes(pickle.dumps(pickle.loads((root / file).read_bytes()) | {name: values}))

    return _array_places(file, 1, put, False)


def _zarr_places(root):
    import zarr

    def put(group, root, name, values):
        made = zarr.open_group(root / group, mode="r+").create_array(
            name, shape=values.shape, dtype=values.dtype
        )
        made[...] = values

    def put_attribute(node, root, name, number):
        zarr.open(root / node, mode="r+").attrs[name] = number

    rows = zarr.open_array(root / "data/action", mode="r").shape[0]
    for node in ("", "data", "meta", "data/action"):
        yield Place(f"/{node}: attribute", functools.partial(put_attribute, node))
        if node != "data/action":
            yield from _array_places(f"/{node}", rows, functools.partial(put, node), node == "data")


def _tensordict_places(root):
    import tensordict
    import torch

    def put(group, is_array, root, name, number):
        tree = tensordict.load_memmap(root / group).unlock_()
        tree[name] = (
            torch.full((len(tree), 2), float(number)) if is_array else tensordict.NonTensorData(number)
        )
        tree.memmap_(root / group)

    for group in ("", "next", "observation"):
        yield Place(f"/{group}: a row a step", functools.partial(put, group, True))
        yield Place(f"/{group}: one number", functools.partial(put, group, False))


@contextlib.contextmanager
def _edited_json(path):
    yield (content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def _json_places(file):
    def put(root, name, number):
        with _edited_json(root / file) as content:
            content[name] = number

    yield Place(f"{file}: entry", put)


def _lines_places(file):
    def put(root, name, number):
        lines = [json.loads(line) | {name: number} for line in (root / file).read_text().splitlines()]
        (root / file).write_text("".join(json.dumps(line) + "\n" for line in lines))

    yield Place(f"{file}: entry", put)


def _parquet_places(file):
    def put(is_declared, root, name, number):
        table = pyarrow.parquet.read_table(root / file)
        column = pyarrow.array([number] * len(table), pyarrow.float32())
        pyarrow.parquet.write_table(table.append_column(name, column), root / file)
        if is_declared:
            with _edited_json(root / "meta/info.json") as about:
                about["features"][name] = {"dtype": "float32", "shape": [1], "names": None}

    yield Place(f"{file}: column", functools.partial(put, False))
    if file.startswith("data"):
        yield Place(f"{file}: declared column", functools.partial(put, True))


def _ravens_places(file):
    def put_folder(root, name, number):
        (root / name).mkdir()
        rows = len(pickle.loads((root / file).read_bytes()))
        (root / file.replace("info", name, 1)).write_bytes(pickle.dumps(np.full((rows, 2), number)))

    def put_info(root, name, number):
        infos = pickle.loads((root / file).read_bytes())
        (root / file).write_bytes(pickle.dumps([(info or {}) | {name: number} for info in infos]))

    yield Place("a folder of pickles", put_folder)
    yield Place(f"{file}: entry", put_info)


def _rlbench_places(file):
    def put(where, root, name, number):
        demo = read_pickle(root / file, layout.Demo, layout.Observation)
        frames = vars(demo)["_observations"]
        owners = {"demo": [vars(demo)], "frame": map(vars, frames), "misc": (each.misc for each in frames)}
        for owner in owners[where]:
            owner[name] = float(number)
        write_pickle(root / file, demo)

    def put_file(root, name, number):
        (root / file).with_name(f"{name}.pkl").write_bytes(pickle.dumps(np.full(2, number)))

    yield from (
        Place(f"{file}: {where}", functools.partial(put, where)) for where in ("demo", "frame", "misc")
    )
    yield Place(f"beside {file}", put_file)


def _rlds_places(file, steps):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    def checked(content):
        crc = google_crc32c.value(content)
        return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    def put(is_per_step, is_declared, root, name, number):
        """Protocol buffers that follow each other are merged, so it is appended to the one record."""
        key, values = (
            f"steps/{name}" if is_per_step else name,
            np.full(steps if is_per_step else 1, number, "<f4"),
        )
        record = (root / file).read_bytes()[12:-4]
        record += field(1, field(1, field(1, key.encode()) + field(2, field(2, field(1, values.tobytes())))))
        (root / file).write_bytes(checked(struct.pack("<Q", len(record))) + checked(record))
        with _edited_json((root / file).with_name("features.json")) as features:
            group = features["featuresDict"]["features"]
            if is_per_step:
                group = group["steps"]["sequence"]["feature"]["featuresDict"]["features"]
            if is_declared:
                group[name] = {
                    "pythonClassName": "tensorflow_datasets.core.features.tensor_feature.Tensor",
                    "tensor": {"shape": {}, "dtype": "float32", "encoding": "none"},
                }

    yield Place("a step's feature", functools.partial(put, True, True))
    yield Place("an episode's feature", functools.partial(put, False, True))
    yield Place("an undeclared feature", functools.partial(put, True, False))


def places(root, steps):
    """All places in a dataset of one episode. `root` is its folder, or its one file."""
    if (root / ".zgroup").exists():
        yield from _zarr_places(root)
        return
    if (root / "action.memmap").exists():
        yield from _tensordict_places(root)
        return
    for path in [root] if root.is_file() else sorted(filter(lambda path: path.is_file(), root.rglob("*"))):
        file = path.relative_to(root).as_posix()
        if h5py.is_hdf5(path):
            yield from _hdf5_places(root, file)
        elif path.suffix == ".npz" and path.name != "val.npz":
            is_zip = path.read_bytes().startswith(b"PK")
            yield from _npz_places(root, file) if is_zip else _padded_places(root, file)
        elif path.name in ("envwrap.json", "info.json", "metadata.json", "dataset_info.json"):
            yield from _json_places(file)
        elif path.name == "episodes.jsonl":
            yield from _lines_places(file)
        elif path.suffix == ".parquet":
            yield from _parquet_places(file)
        elif file.startswith("info/"):
            yield from _ravens_places(file)
        elif path.name == layout.DEMO:
            yield from _rlbench_places(file)
        elif ".tfrecord" in path.name:
            yield from _rlds_places(file, steps)
