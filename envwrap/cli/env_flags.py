"""The options of `make` as command-line flags. Each flag follows from its option's declaration."""

import argparse
import json
import math
import re
from collections.abc import Collection
from typing import Any

from envwrap.cli.flags import NUMBER, add_flags
from envwrap.options import OPTIONS, Cameras, FilePath, ImageSize, members_of

POLICY_HELP = "random, zero, expert, or module:function, called as function(obs, info)"
OBS_STATS_FLAG = {"metavar": "NPZ", "help": "the saved running statistics for --normalize-obs"}


def _parse_value(text: str) -> Any:
    """Return the number, bool, list or dict that a text is in JSON, or else the text itself."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _parse_size(text: str) -> int | list[int]:
    """Read "64" as one side, and "48x64" as a height and a width."""
    if not re.fullmatch(r"\d+([x,]\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected a side, or HEIGHTxWIDTH; got {text!r}")
    sides = [int(side) for side in re.split("[x,]", text)]
    return sides if len(sides) == 2 else sides[0]


def _parse_cameras(text: str) -> list[int | str]:
    return [int(name) if re.fullmatch(r"-?\d+", name) else name for name in text.split(",")]


def _parse_switch(text: str) -> bool | str:
    """Read "true" and "false" as bools. Any other text is a path."""
    return {"true": True, "false": False}.get(text.lower(), text)


def _parse_limit(text: str) -> float:
    return math.inf if text == "inf" else int(text)


_parse_limit.__name__ = "number"  # argparse shows it in its message

_FLAG_OF_TYPE: dict[frozenset[object], dict[str, Any]] = {
    members_of(bool): {"action": "store_const", "const": True},
    members_of(int): NUMBER,
    members_of(int | float): {"type": _parse_limit, "metavar": "N|inf"},
    members_of(FilePath): {"metavar": "PATH"},
    members_of(bool | FilePath): {"nargs": "?", "const": True, "type": _parse_switch, "metavar": "false|NPZ"},
    members_of(ImageSize): {"type": _parse_size, "metavar": "SIDE|HxW"},
    members_of(Cameras): {"type": _parse_cameras, "nargs": "+", "metavar": "CAMERA"},
    OPTIONS["image_types"].types: {"nargs": "+", "metavar": "TYPE"},
    OPTIONS["distractions"].types: {"type": _parse_value, "metavar": "LEVEL|JSON"},
    OPTIONS["wrappers"].types: {"type": _parse_value, "nargs": "+", "metavar": "NAME|JSON"},
}


def flag_settings(name: str) -> dict[str, Any]:
    """Return the arguments of `add_argument` for one of `make`'s options. Its default is None: not given."""
    option = OPTIONS[name]
    takes_text = option.choices or str in option.types
    usual = {} if takes_text else {"type": _parse_value, "metavar": "VALUE"}
    settings = _FLAG_OF_TYPE.get(option.types, usual)
    default = f" Default: {option.default_text}." if option.default or option.per_task else ""
    return {**settings, "help": (option.meaning + default).replace("%", "%%")}


def add_env_flags(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """Add a flag for each of `make`'s options, and let further flags go to the task."""
    offered = [name for name in OPTIONS if name not in (*without, "api")]
    parser.set_defaults(task_flags=[], env_flags=offered)
    group = parser.add_argument_group("environment", "Any further --flag VALUE is an option of the task.")
    add_flags(group, {name: flag_settings(name) for name in offered})


def env_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords for `make` from parsed flags. A task's flag without a value is True."""
    options = {name: getattr(arguments, name) for name in arguments.env_flags}
    options["cameras"] = arguments.cameras and [camera for listed in arguments.cameras for camera in listed]
    # A task may have a keyword of the same name as an option, and None must not replace its default.
    options = {name: value for name, value in options.items() if value is not None}
    awaiting_value = None
    for word in arguments.task_flags:
        if word.startswith("--"):
            flag, equals, text = word[2:].partition("=")
            name = flag.replace("-", "_")
            if name in OPTIONS and name != "api" and name not in arguments:
                raise ValueError(f"{arguments.command} takes no --{flag}.")
            if "_" in flag and name in arguments:
                raise ValueError(f"Write --{name.replace('_', '-')}, with hyphens.")
            options[name] = _parse_value(text) if equals else True
            awaiting_value = None if equals else name
        elif awaiting_value:
            options[awaiting_value], awaiting_value = _parse_value(word), None
        else:
            raise ValueError(f"Unexpected argument {word!r}.")
    return options
