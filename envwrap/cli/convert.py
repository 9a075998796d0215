"""Write a dataset in another format."""

import argparse
from typing import Any

import envwrap
from envwrap.cli.flags import NUMBER, SWITCH, Flags, add_flags

_FORMATS = (
    "envwrap (default), robomimic, dppo, dppo-padded, zarr, tensordict, rlbench, peract, ravens, "
    "npz (as GenRL's), dreamerv2, drqv2, minari, lerobot or lerobot-video"
)
_LIST = {"nargs": "+", "action": "extend"}
_FLAGS: Flags = {
    "keys": {**_LIST, "metavar": "KEY", "help": "the observations to keep, in order"},
    "rename": {**_LIST, "metavar": "OLD=NEW", "help": "new names for observations"},
    "cameras": {**_LIST, "metavar": "NAME", "help": "the cameras to keep, in order"},
    "max_episodes": {**NUMBER, "help": "only the first N"},
    "mask": {"metavar": "NAME", "help": "only the episodes of one of the source's masks, such as train"},
    "val_split": {"type": float, "metavar": "SHARE", "help": "the share of episodes for validation"},
    "seed": {"type": int, "help": "of the split (default: 0)"},
    "prefix": {"help": "begins the names of DPPO's files, or of split folders"},
    "normalize": {**SWITCH, "help": "map the training split's range onto [-1, 1]"},
    "relabel": {"metavar": "pusht", "help": "work out rewards, success and endings from the poses"},
    "goal": {**_LIST, "metavar": "NUMBER", "help": "for --relabel: x, y and an angle in radians"},
    "final_obs": {
        "metavar": "RULE",
        "help": "if one is needed and missing: drop the last step (default), or repeat",
    },
    "fps": {"type": float, "help": "steps a second, in place of the source's"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a dataset in any format")
    parser.add_argument("destination", help="a folder; a file for robomimic, or for zarr if it ends in .zip")
    parser.add_argument("--to", default="envwrap", metavar="FORMAT", help=_FORMATS)
    add_flags(parser, {name: {**settings, "default": argparse.SUPPRESS} for name, settings in _FLAGS.items()})
    parser.add_argument("--overwrite", action="store_true", help="replace the dataset that is there")


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Lists may be typed with spaces or with commas."""
    options = {name: value for name, value in vars(arguments).items() if name in _FLAGS}
    for name, value in options.items():
        if isinstance(value, list):
            options[name] = [word.strip() for text in value for word in text.split(",") if word.strip()]
    if "rename" in options:
        pairs = [text.partition("=")[::2] for text in options["rename"]]
        if not all(old and new for old, new in pairs) or len(dict(pairs)) < len(pairs):
            raise ValueError(f"--rename takes OLD=NEW, each OLD once; got {' '.join(options['rename'])}.")
        options["rename"] = dict(pairs)
    if "goal" in options:
        try:
            options["goal"] = [float(word) for word in options["goal"]]
        except ValueError:
            raise ValueError(f"--goal takes 3 numbers; got {' '.join(options['goal'])}.") from None
    return options


def run(arguments: argparse.Namespace) -> int:
    summary = envwrap.convert(
        arguments.source,
        arguments.destination,
        arguments.to,
        overwrite=arguments.overwrite,
        **_options(arguments),
    )
    for note in summary["notes"]:
        print(f"note: {note}")
    print(f"{summary['source_format']} to {summary['format']}: {', '.join(summary['output'])}")
    for name, split in summary["splits"].items():
        if split["episodes"]:
            print(f"{name}: {len(split['episodes']):,} episodes, {split['steps']:,} steps")
    for name in ("normalization", "summary"):
        if summary[name]:
            print(f"{name}: {summary[name]}")
    return 0
