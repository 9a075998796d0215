"""LeRobot's datasets as two formats, one for each version."""

import dataclasses
from functools import partial

from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES
from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.lerobot import layout, reader, writer
from envwrap.data.formats.lerobot.catalog import major_version
from envwrap.data.formats.lerobot.versions import V2, V3

FORMAT = FormatSpec(
    "lerobot",
    detect=lambda path: major_version(path) not in (None, "v2"),
    read=reader.read,
    write=partial(writer.write, version=V3),
    variants={"lerobot-video": partial(writer.write, version=V3, as_video=True)},
    # Of the infos, the writer keeps those that were LeRobot's columns, and makes a note of the others.
    holds=("rewards", "discounts", "terminated", "truncated", "infos"),
    meta_keys=(
        *("robot_type", "names", "depth", "segmentation", ATTRIBUTES, DATASET_ATTRIBUTES, layout.LEFTOVERS),
        *writer.ENV_FACTS,
    ),
    files=("meta", "data", "videos/*/chunk-*"),
    libraries={"pyarrow": "lerobot"},
    byte_images=True,
)
V2_FORMAT = dataclasses.replace(
    FORMAT,
    name="lerobot-v2",
    detect=lambda path: major_version(path) == "v2",
    write=partial(writer.write, version=V2),
    variants={"lerobot-v2-video": partial(writer.write, version=V2, as_video=True)},
    files=("meta", "data", "videos/chunk-*/*"),
)
