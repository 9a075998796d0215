"""`make`'s options as flags."""

import argparse
import json
import re
from collections.abc import Collection
from typing import Any

from envwrap.cli.flags import add_flags


def _value(text: str) -> Any:
    """A number, true, false or a JSON list where it reads as one; otherwise the text itself."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _size(text: str) -> Any:
    if not re.fullmatch(r"\d+([x,]\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected a side, or HEIGHTxWIDTH; got {text!r}")
    sides = [int(side) for side in re.split("[x,]", text)]
    return sides if len(sides) == 2 else sides[0]


def _cameras(text: str) -> list[Any]:
    return [int(name) if re.fullmatch(r"-?\d+", name) else name for name in text.split(",")]


def _switch_or_path(text: str) -> bool | str:
    return {"true": True, "false": False}.get(text.lower(), text)


_SWITCH_OR_FILE: dict[str, Any] = {"nargs": "?", "const": True, "type": _switch_or_path, "metavar": "NPZ"}
_SWITCH: dict[str, Any] = {"action": "store_const", "const": True}
MODEL_HELP = "viclip, viclip-l14, internvideo2 or xclip"
POLICY_HELP = "random, zero, expert, or module:function taking (obs, info)"
OBS_STATS_FLAG: dict[str, Any] = {"metavar": "NPZ", "help": "saved statistics for --normalize-obs"}
EMBED_FLAGS: dict[str, dict[str, Any]] = {
    "weights": {"metavar": "PATH", "help": "the video model's checkpoint, if not the hub's"},
    "device": {"help": "cpu, cuda, cuda:1...; by default CUDA if there is one"},
    "precision": {"help": "float32, float16 or bfloat16"},
    "size": {"type": _size, "help": "draw frames of this size for the model, such as 224"},
    "stride": {"type": int, "metavar": "N", "help": "embed one clip in N, and repeat it in between"},
    "batch_size": {"type": int, "metavar": "N", "help": "the most clips in one forward pass"},
}
_FLAGS: dict[str, dict[str, Any]] = {
    "obs_type": {"help": "states, pixels, both or dict"},
    "img_size": {"type": _size, "help": "of observed pictures: 64, or HEIGHTxWIDTH"},
    "cameras": {"type": _cameras, "nargs": "+", "help": "names or indices"},
    "channels_last": {**_SWITCH, "help": "pictures as (height, width, channels)"},
    "renderer": {"help": "fast or native"},
    "render_size": {"type": _size, "help": "of the video"},
    "action_repeat": {"type": int, "metavar": "N"},
    "frame_stack": {"type": int, "metavar": "N"},
    "time_limit": {"type": int, "metavar": "N", "help": "in control steps, before repeat"},
    "normalize_actions": {**_SWITCH_OR_FILE, "help": "to [-1, 1], by bounds or by a file; or false"},
    "normalize_obs": {**_SWITCH_OR_FILE, "help": "by running statistics, or by a file"},
    "normalize_reward": {**_SWITCH, "help": "by running statistics"},
    "dtype": {"help": "of floating observations and actions"},
    "embed": {"metavar": "MODEL", "help": f"add clip_video to the observation: {MODEL_HELP}"},
    **{f"embed_{name}": settings for name, settings in EMBED_FLAGS.items()},
    "embed_deferred": {**_SWITCH, "help": "embed each episode when it ends"},
    "wrappers": {
        "type": _value,
        "nargs": "+",
        "help": 'names, or JSON pairs: \'["frame_stack", {"count": 2}]\'',
    },
    "record": {"metavar": "FOLDER", "help": "save the episodes here"},
    "record_every": {"type": int, "metavar": "N", "help": "save one episode in N"},
    "record_obs": {"metavar": "states", "help": "save states, whatever the policy sees"},
    "seed": {"type": int},
}


def add_env_flags(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    offered = [name for name in _FLAGS if name not in without]
    parser.set_defaults(task_flags=[], env_flags=offered)
    group = parser.add_argument_group("environment", "Any further --flag VALUE is an option of the task.")
    add_flags(group, {name: _FLAGS[name] for name in offered})


def env_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in arguments.env_flags}
    options["cameras"] = arguments.cameras and [camera for listed in arguments.cameras for camera in listed]
    name = None
    for word in arguments.task_flags:
        if word.startswith("--"):
            flag, equals, text = word[2:].partition("=")
            name = flag.replace("-", "_")
            if name in _FLAGS and name not in arguments.env_flags and name not in arguments:
                raise ValueError(f"{arguments.command} takes no --{flag}.")
            if "_" in flag and name in arguments:
                raise ValueError(f"Write --{name.replace('_', '-')}, with hyphens.")
            options[name], name = (_value(text), None) if equals else (True, name)
        elif name:
            options[name], name = _value(word), None
        else:
            raise ValueError(f"Unexpected argument {word!r}.")
    return options
