"""The seeds of `collect`'s attempts and of `evaluate`'s episodes."""

import hashlib
from collections.abc import Callable

from envwrap.config import EnvConfig

_SEED_COUNT = 2**31


def reserved_seeds(options: EnvConfig, first: int, count: int) -> range | None:
    """Return `count` seeds from the benchmark's own list, starting at index `first`, or None if it has none.

    Raises ValueError if they would run past the list's end, where another split starts.
    """
    listed = options.task.episode_seeds(options.task_options)
    if listed is not None and first + count > len(listed):
        raise ValueError(
            f"In this mode {options.task.name} has {len(listed):,} seeds before those of the test split, "
            f"and this run may need {first + count:,}. Lower the seed, the episodes or the attempts."
        )
    return None if listed is None else listed[first : first + count]


def attempt_seeds(options: EnvConfig, seed: int, variation: int | None, count: int) -> Callable[[int], int]:
    """Return the function from an attempt's number to its seed, for up to `count` attempts.

    The seeds are an odd stride apart, so that none repeats. Random seeds could.
    """
    if (reserved := reserved_seeds(options, seed, count)) is not None:
        return reserved.__getitem__
    digest = hashlib.sha256(f"{seed} {options.task.name} {variation}".encode()).digest()
    start, stride = int.from_bytes(digest[:4]), int.from_bytes(digest[4:8]) | 1
    return lambda attempt: (start + attempt * stride) % _SEED_COUNT
