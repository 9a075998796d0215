"""DPPO's two layouts as formats."""

import dataclasses
from functools import partial

from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.dppo import reader, writer

FORMAT = FormatSpec(
    "dppo",
    detect=partial(reader.detect, padded=False),
    read=partial(reader.read, padded=False),
    write=writer.write_stitched,
    holds=("rewards", "terminated", "splits"),
    file_names=writer.FILE_NAMES,
    find_files=reader.split_files,
    find_sidecars=reader.find_sidecars,
    byte_images=True,
    default_keys=writer.default_keys,
    arrange=writer.join_arrays,
)
PADDED_FORMAT = dataclasses.replace(
    FORMAT,
    name="dppo-padded",
    detect=partial(reader.detect, padded=True),
    read=partial(reader.read, padded=True),
    write=writer.write_padded,
    holds=("rewards", "splits"),
)
