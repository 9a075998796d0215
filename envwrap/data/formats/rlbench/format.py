"""RLBench's and PerAct's folders as a format."""

from functools import partial

from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.rlbench import layout, reader, writer

FORMAT = FormatSpec(
    "rlbench",
    detect=lambda path: bool(reader.episode_folders(path)),
    read=reader.read,
    write=writer.write,
    variants={"peract": partial(writer.write, peract=True)},
    holds=("infos", "text_observations", "seed", "meta", "mixed_shapes"),
    needs=("final_observation",),
    needs_actions=False,
    files=(layout.DEMO, *(f"{pattern}/{layout.DEMO}" for pattern in reader.EPISODE_PATTERNS)),
    task_folder=writer.task_folder,
    byte_images=True,
    arrange=writer.drop_point_clouds,
)
