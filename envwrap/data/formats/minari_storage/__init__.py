"""Minari's datasets. Observations and infos have T+1 rows, the first from the reset.

Minari reads only whole episodes, so envwrap reads its HDF5 files directly. Minari itself is used to read its
other files, and to write its metadata.
"""

from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.minari_storage import reader, writer

FORMAT = FormatSpec(
    "minari",
    detect=reader.detect,
    read=reader.read,
    write=writer.write,
    holds=("truncated", "infos", "text_observations", "seed", "recipe", "extras", "meta"),
    needs=("final_observation", "rewards", "terminated"),
    files=(f"data/{reader.METADATA}", reader.METADATA, reader.MAIN_FILE),
    libraries={"minari": "minari"},
)
