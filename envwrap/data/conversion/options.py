"""`convert`'s options, checked before anything is read."""

import dataclasses
import math
import numbers
import os
from collections.abc import Mapping, Sequence

from envwrap.core.checks import check_bool, check_int, unknown_name_error

FINAL_RULES = ("drop", "repeat")


def _names(option: str, given: str | Sequence[str | int] | None) -> list[str] | None:
    if given is None:
        return None
    names = [given] if isinstance(given, str) else list(map(str, given))
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{option} must name each one once; got {given!r}.")
    return names


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


@dataclasses.dataclass
class Options:
    keys: Sequence[str] | None = None
    rename: Mapping[str, str] | None = None
    cameras: Sequence[str] | None = None
    max_episodes: int | None = None
    mask: str | None = None
    val_split: float | None = None
    seed: int = 0
    prefix: str = ""
    normalize: bool = False
    relabel: str | None = None
    goal: Sequence[float] | None = None
    final_obs: str = "drop"
    fps: float | None = None

    def __post_init__(self) -> None:
        self.keys, self.cameras = _names("keys", self.keys), _names("cameras", self.cameras)
        self.seed, self.normalize = check_int("seed", self.seed, 0), check_bool("normalize", self.normalize)
        if self.max_episodes is not None:
            self.max_episodes = check_int("max_episodes", self.max_episodes)
        if self.rename is not None and not (
            isinstance(self.rename, Mapping)
            and all(isinstance(name, str) and name for pair in self.rename.items() for name in pair)
        ):
            raise ValueError(f"rename must map old names to new ones; got {self.rename!r}.")
        if self.val_split is not None and not (_is_number(self.val_split) and 0 <= self.val_split < 1):
            raise ValueError(f"val_split must be at least 0 and less than 1; got {self.val_split!r}.")
        if self.fps is not None and not (_is_number(self.fps) and self.fps > 0):
            raise ValueError(f"fps must be a number above 0; got {self.fps!r}.")
        if os.sep in self.prefix or self.prefix.startswith(".") or not self.prefix.isprintable():
            raise ValueError(f"prefix must be the start of a visible file's name; got {self.prefix!r}.")
        if self.final_obs not in FINAL_RULES:
            raise unknown_name_error("final_obs", self.final_obs, FINAL_RULES)
        if self.relabel not in (None, "pusht"):
            raise unknown_name_error("relabel", self.relabel, ["pusht"])
        if self.goal is not None:
            if not self.relabel:
                raise ValueError("goal has a meaning only with relabel.")
            if len(self.goal) != 3 or not all(map(_is_number, self.goal)):
                raise ValueError(f"goal must be 3 numbers (x, y, angle); got {self.goal!r}.")
            self.goal = list(map(float, self.goal))


def checked_options(given: Mapping[str, object]) -> Options:
    known = [field.name for field in dataclasses.fields(Options)]
    for name in given:
        if name not in known:
            raise unknown_name_error("option", name, known)
    return Options(**given)  # type: ignore[arg-type]
