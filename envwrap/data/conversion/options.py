"""The options of `convert`. Its signature, its docstring and the command's flags are made from these."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from envwrap.core.checks import check_bool, check_choice, check_float, check_int


def _option(default: object, meaning: str, metavar: str | None = None) -> Any:
    """Declare an option. `metavar` stands for its value in the command's help."""
    return dataclasses.field(default=default, metadata={"meaning": meaning, "metavar": metavar})


def _check_names(option: str, given: str | Sequence[str | int] | None) -> list[str] | None:
    """Return one name or several as a list, in which none may be repeated."""
    if given is None:
        return None
    names = [given] if isinstance(given, str) else list(map(str, given))
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{option} must name each one once; got {given!r}.")
    return names


def _check_join(given: object) -> dict[str, list[str]]:
    """Return the option `join` as a dict of lists of names."""
    if not (
        isinstance(given, Mapping)
        and all(isinstance(name, str) and name and keys for name, keys in given.items())
    ):
        raise ValueError(f"join must map each new name to a list of observations; got {given!r}.")
    return {name: _check_names(f"join[{name!r}]", keys) or [] for name, keys in given.items()}


def _check_size(given: Any) -> list[int]:
    """Return the option `resize` as height and width."""
    sides = list(given) if isinstance(given, Iterable) else [given]
    if len(sides) not in (1, 2):
        raise ValueError(f"resize must be a side, or a height and a width; got {given!r}.")
    return [check_int("Each side of resize", side) for side in (sides[0], sides[-1])]


def _check_indices(given: Any) -> list[int]:
    """Return the option `episodes` as a list, in which none may be repeated."""
    if not isinstance(given, Iterable):
        raise ValueError(f"episodes must be a list of indices; got {given!r}. For a count, use max_episodes.")
    indices = [check_int("Each index in episodes", index, 0) for index in given]
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"episodes must give at least one index, and each once; got {given!r:.80}.")
    return indices


@dataclasses.dataclass
class ConvertOptions:
    """The options of one conversion, checked before anything is read."""

    actions: Sequence[str] | None = _option(None, "the source's columns that are the actions", "COLUMN")
    observations: Sequence[str] | None = _option(None, "the source's columns that are observations", "COLUMN")
    keys: Sequence[str] | None = _option(None, "the observations to keep, in this order", "KEY")
    rename: Mapping[str, str] | None = _option(None, "new names for observations, by old name", "OLD=NEW")
    cameras: Sequence[str] | None = _option(None, "the cameras to keep, in this order", "NAME")
    join: Mapping[str, Sequence[str]] | None = _option(
        None, "vectors to make, each of these observations", "NEW=KEY+KEY"
    )
    resize: Sequence[int] | int | None = _option(
        None, "the images' new size: a side, or height and width", "SIDE|HxW"
    )
    episodes: Sequence[int] | None = _option(None, "convert only the episodes with these indices", "N")
    max_episodes: int | None = _option(None, "convert only this many episodes, from the first", "N")
    mask: str | None = _option(None, "convert only the episodes of this mask, such as train", "NAME")
    val_split: float | None = _option(None, "the share of the episodes to draw for validation", "SHARE")
    seed: int = _option(0, "the seed for drawing the validation split", "N")
    prefix: str = _option("", "text that begins the names of the splits' files or folders", "TEXT")
    normalize: bool = _option(False, "map the training split's range onto [-1, 1]")
    quantile: float | None = _option(
        None, "the share of values that normalize leaves outside each end", "SHARE"
    )
    relabel: str | None = _option(None, "recompute rewards, success and endings by this task's rules", "TASK")
    goal: Sequence[float] | None = _option(None, "the goal pose for relabel: x, y and radians", "NUMBER")
    final_obs: str = _option("drop", "if a final observation is missing: drop the step, or repeat", "RULE")
    fps: float | None = _option(None, "the steps a second, in place of the source's", "N")

    def __post_init__(self) -> None:
        self.keys, self.cameras = _check_names("keys", self.keys), _check_names("cameras", self.cameras)
        self.seed, self.normalize = check_int("seed", self.seed, 0), check_bool("normalize", self.normalize)
        check_choice("final_obs", self.final_obs, ("drop", "repeat"))
        if self.max_episodes is not None:
            self.max_episodes = check_int("max_episodes", self.max_episodes)
        if self.rename is not None and not (
            isinstance(self.rename, Mapping)
            and all(isinstance(name, str) and name for pair in self.rename.items() for name in pair)
        ):
            raise ValueError(f"rename must map old names to new ones; got {self.rename!r}.")
        if self.val_split is not None and not 0 <= check_float("val_split", self.val_split) < 1:
            raise ValueError(f"val_split must be at least 0 and less than 1; got {self.val_split!r}.")
        self.join = None if self.join is None else _check_join(self.join)
        self.resize = None if self.resize is None else _check_size(self.resize)
        self.episodes = None if self.episodes is None else _check_indices(self.episodes)
        if self.quantile is not None and not (
            self.normalize and 0 <= check_float("quantile", self.quantile) < 0.5
        ):
            raise ValueError(
                f"quantile needs normalize, and must be at least 0 and less than 0.5; got {self.quantile!r}."
            )
        if self.fps is not None and check_float("fps", self.fps) <= 0:
            raise ValueError(f"fps must be a number above 0; got {self.fps!r}.")
        if os.sep in self.prefix or self.prefix.startswith(".") or not self.prefix.isprintable():
            raise ValueError(f"prefix must be the start of a visible file's name; got {self.prefix!r}.")
        if self.goal is not None:
            if not self.relabel:
                raise ValueError("goal has a meaning only with relabel.")
            if len(self.goal) != 3:
                raise ValueError(f"goal must be 3 numbers (x, y, angle); got {self.goal!r}.")
            self.goal = [check_float("Each number of goal", number) for number in self.goal]


OPTIONS = {field.name: field for field in dataclasses.fields(ConvertOptions)}
