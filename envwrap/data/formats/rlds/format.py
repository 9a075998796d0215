"""RLDS as a format."""

from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.rlds import layout, reader, writer

FORMAT = FormatSpec(
    "rlds",
    detect=layout.detect,
    read=reader.read,
    write=writer.write,
    holds=(
        *("final_observation", "rewards", "discounts", "terminated", "truncated", "text_observations"),
        *("infos", "extras", "seed", "meta", "masks"),
    ),
    files=(f"*.*.*/{layout.INFO}", layout.INFO, "features.json", "*.tfrecord-*"),
    libraries={"google_crc32c": "rlds"},
    byte_images=True,
)
