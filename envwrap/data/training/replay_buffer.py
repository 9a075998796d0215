"""TorchRL's replay buffer, over a dataset in the tensordict format."""

import mmap
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torchrl.data import (
    ImmutableDatasetWriter,
    RandomSampler,
    SamplerWithoutReplacement,
    SliceSampler,
    SliceSamplerWithoutReplacement,
    TensorDictReplayBuffer,
    TensorStorage,
)

from envwrap.core.checks import check_int
from envwrap.data.errors import DatasetError
from envwrap.data.formats.tensordict_tree import read_tree
from envwrap.data.loading import open_dataset
from envwrap.data.raw import RawArray

_MASK = ("collector", "mask")
_COUNTERS = ("episode", "frame_id", "index")
# Without MAP_NORESERVE, Linux refuses a private map that is larger than memory.
_PRIVATE = mmap.MAP_PRIVATE | (0x4000 if sys.platform == "linux" else 0)


def _mapped(leaf: RawArray) -> torch.Tensor:
    """Writes to it never reach the file."""
    with leaf.path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, _PRIVATE)
    return torch.from_numpy(np.frombuffer(content, leaf.dtype).reshape(leaf.shape))


def _storage(path: str | os.PathLike[str]) -> Any:
    dataset = open_dataset(path)
    if dataset.format != "tensordict":
        raise DatasetError(
            f"{path} is in the {dataset.format} format. Convert it with --to tensordict first."
        )
    leaves, ends = read_tree(Path(path).expanduser())
    tensors = {key: _mapped(leaf)[: ends[-1]] for key, leaf in leaves.items()}
    tensors["episode",] = torch.from_numpy(np.repeat(np.arange(len(ends)), np.diff([0, *ends])))
    return TensorStorage(TensorDict(tensors, [ends[-1]], device="cpu"))


class _LongEnough(SliceSamplerWithoutReplacement):
    """TorchRL's draws short episodes too, and then gives a short batch, or fails if all of them are."""

    def sample(self, storage: Any, batch_size: int) -> Any:
        self._least = self._adjusted_batch_size(batch_size)[0]
        return super().sample(storage, batch_size)

    def _get_stop_and_length(self, storage: Any, *arguments: Any, **options: Any) -> Any:
        found = super()._get_stop_and_length(storage, *arguments, **options)
        long = found[2] >= getattr(self, "_least", 0)
        return tuple(part[long] for part in found) if long.any() else found


def _sampler(
    slicing: dict[str, int], strict_length: bool, shuffle: bool, replacement: bool, pad: bool
) -> Any:
    if len(slicing) > 1:
        raise ValueError("Give num_slices or slice_len, not both: batch_size is their product.")
    if replacement and not shuffle:
        raise ValueError("shuffle=False goes through the data in order, so it needs replacement=False.")
    if not slicing:
        if pad or not strict_length:
            raise ValueError("pad and strict_length are about slices, so they need num_slices or slice_len.")
        return RandomSampler() if replacement else SamplerWithoutReplacement(shuffle=shuffle)
    strict = strict_length and not pad
    options = {**slicing, "traj_key": "episode", "strict_length": strict}
    if replacement:
        sampler = SliceSampler(**options, cache_values=True)
    else:
        sampler = (_LongEnough if strict else SliceSamplerWithoutReplacement)(**options, shuffle=shuffle)
    sampler.pad_output = pad  # only one of the two takes it as an argument
    return sampler


class ReplayBuffer(TensorDictReplayBuffer):
    """Samples steps, or slices of episodes, from files that stay on disk and are never changed."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        batch_size: int | None = None,
        *,
        num_slices: int | None = None,
        slice_len: int | None = None,
        strict_length: bool = True,
        shuffle: bool = True,
        replacement: bool | None = None,
        pad: bool | float | None = None,
        sampler: Any = None,
        writer: Any = None,
        collate_fn: Any = None,
        transform: Any = None,
        prefetch: int | None = None,
        pin_memory: bool = False,
    ) -> None:
        sizes = {"num_slices": num_slices, "slice_len": slice_len}
        slicing = {name: check_int(name, size) for name, size in sizes.items() if size is not None}
        for name, size in slicing.items() if batch_size is not None else ():
            if check_int("batch_size", batch_size) % size:
                raise ValueError(f"batch_size {batch_size} is not a multiple of {name} {size}.")
        self._padding = None if pad is None or pad is False else 0 if pad is True else pad
        if sampler is None:
            replacing = shuffle if replacement is None else replacement
            sampler = _sampler(slicing, strict_length, shuffle, replacing, self._padding is not None)
        elif (
            slicing or self._padding is not None or replacement is not None or not (shuffle and strict_length)
        ):
            raise ValueError("A sampler makes its own choice of slices, order, replacement and padding.")
        if pin_memory and not torch.accelerator.is_available():
            warnings.warn("pin_memory has no effect without an accelerator.", stacklevel=2)
        if prefetch and not getattr(sampler, "shuffle", True):
            prefetch = 1  # TorchRL has a thread for each batch, and they may overtake each other
        super().__init__(
            storage=_storage(path),
            sampler=sampler,
            writer=ImmutableDatasetWriter() if writer is None else writer,
            collate_fn=collate_fn,
            transform=transform,
            prefetch=prefetch,
            pin_memory=pin_memory and torch.accelerator.is_available(),
            batch_size=batch_size,
        )

    def sample(self, batch_size: int | None = None, return_info: bool = False, **options: Any) -> Any:
        batch, info = super().sample(batch_size, return_info=True, **options)
        if self._padding is not None:
            self._fill_padding(batch)
        return (batch, info) if return_info else batch

    def _fill_padding(self, batch: Any) -> None:
        """TorchRL repeats the last step, and gives a mask only if some episode is short."""
        real = batch.setdefault(_MASK, torch.ones(batch.shape, dtype=torch.bool)).reshape(batch.shape)
        for key, values in batch.items(include_nested=True, leaves_only=True):
            if key != _MASK and key not in _COUNTERS:
                values[~real] = (
                    False if values.dtype == torch.bool else torch.tensor(self._padding).to(values.dtype)
                )
