"""LeRobot's datasets as a format."""

from functools import partial

from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.lerobot import reader, writer

FORMAT = FormatSpec(
    "lerobot",
    detect=reader.detect,
    read=reader.read,
    write=writer.write,
    variants={"lerobot-video": partial(writer.write, as_video=True)},
    holds=("rewards", "discounts", "terminated", "truncated", "success", "instructions"),
    files=("meta", "data", "videos/*/chunk-*"),
    libraries={"pyarrow": "lerobot"},
    byte_images=True,
)
