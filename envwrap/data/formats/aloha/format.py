"""ALOHA's files as a format."""

from envwrap.data.files import list_files
from envwrap.data.formats.aloha import reader, writer
from envwrap.data.formats.base import FormatSpec

_FILES = ("*episode*[0-9].hdf5", "*episode*[0-9].h5")

FORMAT = FormatSpec(
    "aloha",
    detect=reader.detect,
    read=reader.read,
    write=writer.write,
    holds=("rewards", "terminated", "truncated", "infos", "extras", "seed", "meta"),
    files=_FILES,
    find_files=lambda folder: [path for pattern in _FILES for path in list_files(folder, pattern)],
    is_own_file=reader.detect,
    byte_images=True,
)
