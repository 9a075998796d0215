"""The interface of a dataset format."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from envwrap.data.episode import Episode
from envwrap.data.errors import Notes
from envwrap.data.files import MOVING, PARTIAL_SUFFIX
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key
from envwrap.data.normalization import NORMALIZATION

Need: TypeAlias = Literal["final_observation", "rewards", "terminated"]
Feature: TypeAlias = Literal[
    Need,
    "discounts",
    "truncated",
    "infos",
    "success",
    "instructions",
    "text_observations",
    "seed",
    "recipe",
    "start",
    "splits",
    "masks",
    "mixed_shapes",
    "extras",
    "meta",
]
TRAIN, VALID = "train", "valid"
"""The masks that are the training and the validation split."""

_INCLUDED_IN = {"success": "infos", "instructions": "infos", "splits": "masks"}


class Output:
    """Where a format's `write` puts a dataset. `convert` makes it.

    Attributes:
        path: An empty folder, or the file to create if the format is `single_file`. It is in a hidden place
            and is moved when all is written, so store no absolute path. Its name is already the final one.
        notes: Call `notes.add(sentence)` to tell the user of a loss that `Format.holds` cannot express.
    """

    def __init__(self, path: Path, notes: Notes, prefix: str = "") -> None:
        self.path, self.notes, self._prefix = path, notes, prefix


def prefixed_path(output: Output, name: str) -> Path:
    """Return the path of one of `FormatSpec.file_names`, with the prefix that the user gave to `convert`."""
    return output.path / (output._prefix + name)


Writer: TypeAlias = Callable[[Iterable[Episode], Output], None]


@dataclasses.dataclass(frozen=True)
class Format:
    """A way to store episodes on disk. Give it to `envwrap.register_format`.

    A read-only format has `detect` and `read`, and a write-only one has `write`.

    Args:
        name: What `convert(to=...)`, `collect(format=...)` and `load(format=...)` call it.
        detect: `detect(path)` returns whether a file or folder is a dataset in this format. It is asked
            about other formats' paths too, so it must be strict and quick.
        read: `read(path)` returns the episodes: `Dataset.from_sources(...)`, which reads them one at a time,
            or a list. Make each with `Episode.from_arrays`. If it also takes the keywords `actions` and
            `observations`, it gets those that the user gave to `load`, as lists of column names.
        write: `write(episodes, output)` writes to `output.path`. It can go through `episodes` once. There is
            at least one, and each has at least one step and actions made of numbers.
        holds: What the format can store besides observations and actions. `convert` makes a note of all else
            that the source has. Any of:

            - "final_observation": row T of the observations. Without it, `write` gets T rows.
            - "rewards", "discounts".
            - "terminated", and "truncated" if that flag is stored separately.
            - "infos", or only "success" (that info) and "instructions" (the info `lang_goal`).
            - "text_observations".
            - "seed" and "recipe" (from `episode.meta`), and "start" (`episode.start`).
            - "masks", or only "splits" (the masks "train" and "valid"). `episode.meta["masks"]` lists those
              that an episode is in. Without either, `val_split` writes one dataset for each split.
            - "mixed_shapes": episodes may differ in keys, shapes and types. Otherwise they must agree.
            - "extras" (`episode.extras`), and "meta" (all other entries of `episode.meta`).
        meta_keys: The entries of `episode.meta` that it stores, such as "fps", if it does not hold "meta".
        needs: What `write` cannot do without, of "final_observation", "rewards" and "terminated". `convert`
            makes up for what the source lacks, and makes a note of it. These need not be repeated in `holds`.
        files: Glob patterns for all that `write` puts into its folder. `overwrite=True` deletes the entries
            that match, and nothing else. A pattern that reaches into a subfolder stands for all of it.
        single_file: Whether a dataset is one file and not a folder. Then `files` is not needed.
    """

    name: str
    _: dataclasses.KW_ONLY
    detect: Callable[[Path], bool] | None = None
    read: Callable[..., Sequence[Episode]] | None = None
    write: Writer | None = None
    holds: Sequence[Feature] = ()
    needs: Sequence[Need] = ()
    files: Sequence[str] = ()
    single_file: bool = False
    meta_keys: Sequence[str] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class FormatSpec(Format):
    """A `Format` with the private fields that some built-in formats set. A user's gets their defaults.

    Attributes:
        variants: Further names for `convert(to=...)`, each with its own `write`.
        libraries: The modules that `write` imports, and the extra that installs each.
        holds_fps: Whether it stores `fps`, which then need not be in `meta_keys`.
        keeps_own: Whether it stores the infos, extras and attributes of the episodes that came from this
            format, although `holds` lacks them. Its reader marks those with an entry of `meta` by its name.
        needs_actions: False if it can store episodes that have no actions.
        byte_images: Whether its loaders take images only as uint8.
        default_keys: Chooses the observations to write if the user does not.
        arrange: Reshapes an episode before its statistics are taken.
        stacked_cameras: Recognises this format's arrays of several cameras: returns the cameras' names and
            the arrays' keys.
        file_suffixes: An output whose name ends in one of these is one file, although the format is not
            `single_file`.
        file_names: Set if a dataset is just these files, after the user's prefix. It can then share its
            folder.
        task_folder: Set if each task has a subfolder, so that tasks can share the folder: names it, given the
            task.
        collection_folder: Names a task's dataset when `collect` writes several.
        find_files: Lists a dataset's files where `files` cannot describe them.
        find_sidecars: Given a dataset and the summary's or the ranges' name, lists where that file may be.
        is_own_file: Whether an entry that matches `files` is really in this format, and so may be
            overwritten.
    """

    variants: Mapping[str, Writer] = dataclasses.field(default_factory=dict)
    libraries: Mapping[str, str] = dataclasses.field(default_factory=dict)
    holds_fps: bool = True
    keeps_own: bool = False
    needs_actions: bool = True
    byte_images: bool = False
    default_keys: Callable[[LazyEpisode, bool], list[str] | None] = lambda episode, with_cameras: None
    arrange: Callable[[LazyEpisode, Notes], LazyEpisode] = lambda episode, notes: episode
    stacked_cameras: Callable[[Columns], tuple[Sequence[str], Sequence[Key]] | None] = lambda images: None
    file_suffixes: tuple[str, ...] = ()
    file_names: tuple[str, ...] = ()
    task_folder: Callable[[str], str] | None = None
    collection_folder: Callable[[str, Mapping[str, object]], str] = lambda task, task_options: task
    find_files: Callable[[Path], list[Path]] | None = None
    find_sidecars: Callable[[Path, str], list[Path]] | None = None
    is_own_file: Callable[[Path], bool] = lambda entry: True

    @functools.cached_property
    def features(self) -> set[str]:
        """All that the format can store: what it holds or needs, and the parts of those."""
        listed = {*self.holds, *self.needs}
        return {*listed, *(part for part, whole in _INCLUDED_IN.items() if whole in listed)}

    @property
    def shares_folder(self) -> bool:
        """Whether several datasets can lie in one folder."""
        return bool(self.file_names or self.task_folder)

    def writes_one_file(self, path: Path) -> bool:
        return self.single_file or path.name.lower().endswith(self.file_suffixes)

    def list_files(self, path: Path) -> list[Path]:
        """Return what the dataset at `path` consists of: the file itself, or entries of the folder."""
        if not path.is_dir():
            return [path]
        if self.find_files:
            return self.find_files(path)
        names = {found.relative_to(path).parts[0] for pattern in self.files for found in path.glob(pattern)}
        others = PARTIAL_SUFFIX, MOVING, NORMALIZATION
        return [path / name for name in sorted(names) if not name.endswith(others)]
