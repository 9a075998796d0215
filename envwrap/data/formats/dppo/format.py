"""DPPO's two layouts as formats."""

from functools import partial

from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.dppo import reader, writer


def _format(padded: bool) -> FormatSpec:
    """Return the format of one layout. The padded one has no `terminals`."""
    return FormatSpec(
        reader.NAMES[padded],
        detect=partial(reader.detect, padded=padded),
        read=partial(reader.read, padded=padded),
        write=partial(writer.write, padded=padded),
        holds=("rewards", "splits") if padded else ("rewards", "terminated", "splits"),
        file_names=writer.FILE_NAMES,
        find_files=reader.split_files,
        find_sidecars=reader.find_sidecars,
        byte_images=True,
        keeps_own=True,
        default_keys=writer.default_keys,
        arrange=writer.join_arrays,
    )


FORMAT = _format(padded=False)
PADDED_FORMAT = _format(padded=True)
