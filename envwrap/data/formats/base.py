"""What a format tells the rest of envwrap about itself."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal

from envwrap.data.errors import Notes
from envwrap.data.lazy import LazyDataset, LazyEpisode

Part = Literal[
    "actions",
    "final observation",
    "rewards",
    "discounts",
    "terminated",
    "truncated",
    "infos",
    "success",
    "instruction",
    "text",  # observations that are not numbers
    "seed",
    "recipe",
    "start",
    "masks",  # train and valid, so both splits go to one call of `write`
    "any mask",
    "unlike episodes",  # whose keys or shapes differ
]
TRAIN, VALID = "train", "valid"


@dataclasses.dataclass(frozen=True)
class Target:
    path: Path
    """Where to write. Nothing is there yet, and its name is the one that the output will have."""
    variant: str | None
    prefix: str
    notes: Notes


@dataclasses.dataclass(frozen=True)
class Format:
    """`write` gets at least one episode, each with a step, with all that it `needs`."""

    name: str
    recognises: Callable[[Path], bool]
    read: Callable[[Path], LazyDataset]
    write: Callable[[Iterable[LazyEpisode], Target], None]
    owns: Callable[[Path], Iterable[Path]]
    """Those of a folder's entries that a dataset there consists of."""
    holds: tuple[Part, ...]
    needs: tuple[Part, ...] = ("actions",)
    is_genuine: Callable[[Path], bool] = lambda entry: True
    """Whether one of those is what its name suggests, and so may be overwritten."""
    variants: tuple[str, ...] = ()
    """Further names that `convert` writes to."""
    libraries: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The modules that `write` imports, and the extra that installs each."""
    is_file: Callable[[str], bool] = lambda name: False
    adds: Callable[[LazyEpisode, str], list[str]] | None = None
    """If it can share its folder: the entries that an episode goes to, given the prefix."""
    byte_images: bool = False
    """Whether its loaders take images only as uint8."""
    usual_keys: Callable[[LazyEpisode, bool], list[str] | None] = lambda episode, with_cameras: None
    arrange: Callable[[LazyEpisode, Notes], LazyEpisode] = lambda episode, notes: episode
    """Reshapes an episode before its statistics are taken."""


def matching(*patterns: str) -> Callable[[Path], list[Path]]:
    """For `owns`. A pattern that reaches into a subfolder stands for that whole subfolder."""

    def entries(folder: Path) -> list[Path]:
        found = (path for pattern in patterns for path in folder.glob(pattern))
        return sorted({folder / path.relative_to(folder).parts[0] for path in found})

    return entries
