"""TorchRL's replay buffer over a dataset in the tensordict format. All use of its private API is here."""

import mmap
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torchrl.data import ImmutableDatasetWriter, TensorDictReplayBuffer, TensorStorage
from torchrl.data.replay_buffers import Sampler, Writer, samplers

from envwrap.core.checks import check_int
from envwrap.data.errors import DatasetError
from envwrap.data.formats.tensordict_tree import FORMAT, read_tree
from envwrap.data.loading import open_dataset
from envwrap.data.raw import RawArray

_MASK = ("collector", "mask")
_COUNTERS = ("episode", "frame_id", "index")
_MAP_NORESERVE = 0x4000  # without it, Linux refuses a private map that is larger than memory


def _mapped(leaf: RawArray) -> torch.Tensor:
    """Map an array as a tensor. Writes to it never reach the file."""
    with leaf.path.open("rb") as file:
        if sys.platform == "linux":
            content = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | _MAP_NORESERVE)
        else:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return torch.from_numpy(np.frombuffer(content, leaf.dtype).reshape(leaf.shape))


def _storage(path: str | os.PathLike[str]) -> TensorStorage:
    """Map a dataset's files as TorchRL's storage, with the episodes numbered from 0."""
    dataset = open_dataset(path)
    if dataset.format != FORMAT.name:
        raise DatasetError(f"{path} is in the {dataset.format} format. Convert it to {FORMAT.name} first.")
    leaves, ends = read_tree(Path(path).expanduser())
    tensors = {key: _mapped(leaf)[: ends[-1]] for key, leaf in leaves.items()}
    tensors["episode",] = torch.from_numpy(np.repeat(np.arange(len(ends)), np.diff([0, *ends])))
    return TensorStorage(TensorDict(tensors, [ends[-1]], device="cpu"))


class _FullSliceSampler(samplers.SliceSamplerWithoutReplacement):
    """Samples without replacement, and skips episodes that are shorter than a slice.

    TorchRL's own sampler takes those too, and then gives a short batch, or fails if all of them are short.
    """

    def __init__(self, **options: Any) -> None:
        for name in ("_adjusted_batch_size", "_get_stop_and_length"):  # private, so TorchRL may rename them
            if not hasattr(samplers.SliceSamplerWithoutReplacement, name):
                raise ImportError(f"This TorchRL's sampler lacks {name}, which ReplayBuffer needs.")
        super().__init__(**options)

    def sample(self, storage: TensorStorage, batch_size: int) -> Any:
        self._min_length = self._adjusted_batch_size(batch_size)[0]
        return super().sample(storage, batch_size)

    def _get_stop_and_length(self, storage: TensorStorage, *arguments: Any, **options: Any) -> Any:
        found = super()._get_stop_and_length(storage, *arguments, **options)
        long = found[2] >= getattr(self, "_min_length", 0)
        return tuple(part[long] for part in found) if long.any() else found


def _sampler(
    slicing: dict[str, int], strict_length: bool, shuffle: bool, replacement: bool, pad: bool
) -> Sampler:
    """Return the TorchRL sampler for these options. Raise ValueError if they contradict each other."""
    if len(slicing) > 1:
        raise ValueError("Give num_slices or slice_len, not both: batch_size is their product.")
    if replacement and not shuffle:
        raise ValueError("shuffle=False goes through the data in order, so it needs replacement=False.")
    if not slicing:
        if pad or not strict_length:
            raise ValueError("pad and strict_length are about slices, so they need num_slices or slice_len.")
        return (
            samplers.RandomSampler() if replacement else samplers.SamplerWithoutReplacement(shuffle=shuffle)
        )
    strict = strict_length and not pad
    options = {**slicing, "traj_key": "episode", "strict_length": strict}
    if replacement:
        sampler = samplers.SliceSampler(**options, cache_values=True)
    else:
        sampler_class = _FullSliceSampler if strict else samplers.SliceSamplerWithoutReplacement
        sampler = sampler_class(**options, shuffle=shuffle)
    sampler.pad_output = pad  # only one of the two takes it as an argument
    return sampler


class ReplayBuffer(TensorDictReplayBuffer):
    """Samples steps, or slices of episodes, from files that stay on disk and are never changed.

    Args:
        path: A dataset in the tensordict format.
        batch_size: The steps in a batch. It may be given to `sample` instead.
        num_slices: Make each batch this many slices of episodes, end to end.
        slice_len: Make each batch slices of this length. With neither, a batch is single steps.
        strict_length: Skip episodes that are shorter than a slice. False takes them whole.
        shuffle: False takes steps or episodes in order.
        replacement: False goes through epochs, so that iterating ends. By default it equals `shuffle`.
        pad: Take short episodes too, and fill their slices: True with 0, or a number with that number.
        sampler: Any TorchRL sampler, in place of the six options above.
        writer: A TorchRL writer, with which new steps replace old ones in memory.
        collate_fn: Applied to each batch. It must return a TensorDict.
        transform: Applied after `collate_fn`, before padding is filled in.
        prefetch: The number of batches to prepare in threads.
        pin_memory: Pin each batch, if there is an accelerator.

    Raises:
        ValueError: If the dataset is in another format, or the options contradict each other.
    """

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
        sampler: Sampler | None = None,
        writer: Writer | None = None,
        collate_fn: Callable[[TensorDict], TensorDict] | None = None,
        transform: Callable[[TensorDict], TensorDict] | None = None,
        prefetch: int | None = None,
        pin_memory: bool = False,
    ) -> None:
        for name, size in {"batch_size": batch_size, "prefetch": prefetch}.items():
            if size:
                check_int(name, size)
        sizes = {"num_slices": num_slices, "slice_len": slice_len}
        slicing = {name: check_int(name, size) for name, size in sizes.items() if size is not None}
        for name, size in slicing.items():
            if batch_size is not None and check_int("batch_size", batch_size) % size:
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
        """Return a batch, and with `return_info` also TorchRL's facts about it."""
        batch, info = super().sample(batch_size, return_info=True, **options)
        if self._padding is not None:
            self._fill_padding(batch)
        return (batch, info) if return_info else batch

    def _fill_padding(self, batch: TensorDict) -> None:
        """Fill padded steps with the `pad` value, and make sure that the batch has a mask.

        TorchRL repeats the last step, and gives a mask only if some episode is short.
        """
        real = batch.setdefault(_MASK, torch.ones(batch.shape, dtype=torch.bool)).reshape(batch.shape)
        for key, values in batch.items(include_nested=True, leaves_only=True):
            if key != _MASK and key not in _COUNTERS:
                fill = False if values.dtype == torch.bool else self._padding
                values[~real] = torch.tensor(fill).to(values.dtype)
