"""robomimic's file as a format."""

from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.robomimic import reader, writer

FORMAT = FormatSpec(
    "robomimic",
    detect=reader.detect,
    read=reader.read,
    write=writer.write,
    holds=(
        *("final_observation", "rewards", "terminated", "truncated", "infos"),
        *("seed", "recipe", "masks", "extras", "meta"),
    ),
    single_file=True,
)
