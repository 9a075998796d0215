"""envwrap's recordings as a format."""

from typing import get_args

from envwrap.data.formats.base import Feature, FormatSpec
from envwrap.data.formats.envwrap_hdf5 import header, listing, reader, whole_episodes

FORMAT = FormatSpec(
    "envwrap",
    detect=lambda path: (path / header.NAME).is_file(),
    read=reader.read,
    write=whole_episodes.write,
    holds=[feature for feature in get_args(Feature) if feature != "mixed_shapes"],
    needs_actions=False,
    files=(header.NAME, "[!.]*.h5"),
    find_files=lambda folder: [*folder.glob(header.NAME), *listing.h5_files(folder)],
    is_own_file=lambda entry: entry.name == header.NAME or listing.is_own_episode(entry),
)
