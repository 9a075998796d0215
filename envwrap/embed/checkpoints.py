"""Reading a checkpoint without running any of it, and fitting it to a network."""

import collections
import pickle
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import safetensors.torch
import torch

Tensors: TypeAlias = dict[str, torch.Tensor]


class _ObjectStandIn:
    """Stands in for any class or function that a checkpoint names, such as that of its training settings."""

    def __new__(cls, *arguments: object) -> Any:
        return collections.OrderedDict()  # torch lets a pickle fill this, by item or by attribute


class _ArrayStandIn:
    """Stands in for NumPy's arrays and dtypes, whose pickled state is not a dict."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


def _unpickle(path: Path) -> object:
    """Load a torch file, with a harmless stand-in for each class or function that torch does not trust."""
    named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins: list[Any] = [
        (_ArrayStandIn if name.startswith("numpy") else _ObjectStandIn, name) for name in named
    ]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, "cpu", weights_only=True, mmap=True)


def read_tensors(path: Path) -> Tensors:
    """Return the model's tensors from a safetensors or torch file, and raise ValueError if it is neither."""
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"
        saved = _unpickle(path) if zipped else safetensors.torch.load_file(path)
    except (safetensors.SafetensorError, zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise ValueError(
            f"{path} is not a whole safetensors or torch checkpoint ({path.stat().st_size:,} bytes). "
            "It may be a download that was cut short, or a Git LFS pointer."
        ) from error
    except pickle.UnpicklingError as error:
        raise ValueError(f"{path} holds more than tensors and settings, so it is unsafe to load.") from error
    if not isinstance(saved, Mapping):
        raise ValueError(f"{path} holds no named tensors.")
    inner = next((saved[key] for key in ("model", "module") if isinstance(saved.get(key), Mapping)), saved)
    # DistributedDataParallel puts a prefix on every name.
    return {str(key).removeprefix("module."): value for key, value in inner.items() if torch.is_tensor(value)}


def rename_tensors(tensors: Tensors, rules: Sequence[tuple[str, str]]) -> Tensors:
    """Return the tensors under new names. Each rule, a regex and its replacement, applies in turn.

    A tensor whose new name holds "{qkv}" is split in three: for queries, keys and values.
    """
    result = {}
    for name, tensor in tensors.items():
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        parts = zip("qkv", tensor.tensor_split(3), strict=True) if "{qkv}" in name else [("", tensor)]
        result.update({name.replace("{qkv}", letter): part for letter, part in parts})
    return result


def list_mismatches(needed: Tensors, given: Tensors) -> list[str]:
    """List how the `given` tensors differ from the `needed` ones, with one example of each kind."""
    kinds = {
        "missing": [name for name in needed if name not in given],
        "of another shape": [
            f"{name}, which is {tuple(given[name].shape)} and not {tuple(tensor.shape)}"
            for name, tensor in needed.items()
            if name in given and given[name].shape != tensor.shape
        ],
        "not floating": [name for name in needed if name in given and not given[name].is_floating_point()],
        "left over": [name for name in given if name not in needed],
    }
    return [f"{len(names)} {kind}, such as {names[0]}" for kind, names in kinds.items() if names]
