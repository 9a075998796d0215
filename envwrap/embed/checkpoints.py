"""Finding a checkpoint, reading it without running any of it, and fitting it to a network."""

import collections
import pickle
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import huggingface_hub
import safetensors.torch
import torch
from huggingface_hub import errors

from envwrap.embed.catalog import HubFile

Tensors: TypeAlias = dict[str, torch.Tensor]


def download(file: HubFile, remedy: str) -> Path:
    """A copy in the hub's cache is used as it is, so that runs need no network and weights never change."""
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(*file), str):
        return Path(cached)
    try:
        # This fails at once, where a download would log half a minute of retries.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(*file))
        return Path(huggingface_hub.hf_hub_download(*file))
    except Exception as error:  # the hub's own errors, its HTTP library's, and the disk's
        if isinstance(error, errors.GatedRepoError):
            reason = "it is gated, so accept its terms there and run `hf auth login`"
        else:
            reason = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise OSError(
            f"Could not get {file.name} from the Hugging Face repository {file.repository} "
            f"({reason or type(error).__name__}). {remedy}"
        ) from error


class _Settings:
    """Stands in for any class or function that a checkpoint names, such as that of its training settings."""

    def __new__(cls, *arguments: Any) -> Any:
        return collections.OrderedDict()  # torch lets a pickle fill this, by item or by attribute


class _Array:
    """Stands in for NumPy's, whose state is no dict."""

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


def _unpickle(path: Path) -> Any:
    named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins: list[Any] = [(_Array if name.startswith("numpy") else _Settings, name) for name in named]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, "cpu", weights_only=True, mmap=True)


def read_tensors(path: Path) -> Tensors:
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


def renamed(tensors: Tensors, rules: Sequence[tuple[str, str]]) -> Tensors:
    """Each (pattern, replacement) applies in turn. A name left with {qkv} in it is split in three."""
    result = {}
    for name, tensor in tensors.items():
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        parts = zip("qkv", tensor.tensor_split(3), strict=True) if "{qkv}" in name else [("", tensor)]
        result.update({name.replace("{qkv}", letter): part for letter, part in parts})
    return result


def misfits(needed: Tensors, given: Tensors) -> list[str]:
    """Why these tensors are not exactly the network's, with one example of each kind."""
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
