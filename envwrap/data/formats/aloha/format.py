"""ALOHA's files as a format."""

from envwrap.data.formats.aloha import reader, writer
from envwrap.data.formats.base import FormatSpec

FORMAT = FormatSpec(
    "aloha",
    detect=reader.detect,
    read=reader.read,
    write=writer.write,
    holds=("rewards", "terminated", "truncated", "infos", "extras", "seed", "meta"),
    files=("*episode*[0-9].hdf5", "*episode*[0-9].h5"),
    is_own_file=reader.detect,
    byte_images=True,
)
