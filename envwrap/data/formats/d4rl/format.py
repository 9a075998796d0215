"""D4RL's file as a format."""

from envwrap.data.facts import ATTRIBUTES
from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.d4rl import reader, writer
from envwrap.data.formats.shared.carrying import DATASET_FACTS

FORMAT = FormatSpec(
    "d4rl",
    detect=reader.detect,
    read=reader.read,
    write=writer.write,
    holds=("final_observation", "truncated", "infos", "extras", "seed"),
    needs=("rewards", "terminated"),
    meta_keys=(*DATASET_FACTS, ATTRIBUTES, "d4rl"),
    single_file=True,
)
