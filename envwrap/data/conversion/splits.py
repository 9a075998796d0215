"""Which episodes are converted, and which of them are for validation."""

import numpy as np

from envwrap.data.conversion.options import ConvertOptions
from envwrap.data.errors import DatasetError, Notes
from envwrap.data.formats.base import TRAIN, VALID
from envwrap.data.lazy import LazyDataset


def choose_episodes(dataset: LazyDataset, options: ConvertOptions) -> LazyDataset:
    """Return the episodes that the options `episodes`, `mask` and `max_episodes` select, in that order."""
    if options.episodes is not None:
        if (last := max(options.episodes)) >= len(dataset):
            raise DatasetError(f"{dataset.name} has {len(dataset):,} episodes, so none has the index {last}.")
        dataset = dataset.subset(options.episodes)
        dataset.masks = {name: sorted(members) for name, members in dataset.masks.items()}
    masked = dataset if options.mask is None else dataset.masked(options.mask)
    chosen = masked.subset(range(len(masked))[: options.max_episodes])
    if not chosen:
        where = f" in {options.mask}" if options.mask else ""
        raise DatasetError(f"{dataset.name} has no episodes{where}.")
    return chosen


def validation_episodes(dataset: LazyDataset, options: ConvertOptions, notes: Notes) -> set[int]:
    """Return the validation episodes: drawn if there is a `val_split`, or else the source's own."""
    if options.val_split is None:
        mask = f"{options.mask}_{VALID}"
        mask = mask if mask in dataset.masks else VALID
        own = set(dataset.masks.get(mask, ()))
        if not 0 < len(own) < len(dataset):
            return set()
        notes.add(f"The validation split is the source's mask {mask}. The option val_split draws another")
        return own
    count = max(round(options.val_split * len(dataset)), 1) if options.val_split else 0
    if count >= len(dataset):
        raise ValueError(f"val_split {options.val_split} of {count} episodes leaves none for training.")
    # RandomState's draws for a seed never change between NumPy's versions.
    order = np.random.RandomState(np.random.MT19937(options.seed)).permutation(len(dataset))
    return set(order[:count].tolist())


def masks_of_episodes(dataset: LazyDataset, validation: set[int], options: ConvertOptions) -> list[list[str]]:
    """Return the names of the masks that each episode is in. A new split replaces the source's."""
    masks = {name: set(members) for name, members in dataset.masks.items()}
    if options.val_split is not None or masks.get(VALID, set()) != validation:
        masks = {name: members for name, members in masks.items() if name not in (TRAIN, VALID)}
        masks |= {TRAIN: set(range(len(dataset))) - validation, VALID: validation} if validation else {}
    return [[name for name, members in masks.items() if index in members] for index in range(len(dataset))]
