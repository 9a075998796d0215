"""Every format, in the order in which each is asked whether a path is its own."""

from envwrap.core.checks import unknown_name_error
from envwrap.data.formats import episode_npz, minari_storage, ravens, tensordict_tree, zarr_buffer
from envwrap.data.formats.base import Format
from envwrap.data.formats.dppo import writer as dppo
from envwrap.data.formats.envwrap_hdf5 import whole_episodes as native
from envwrap.data.formats.lerobot import writer as lerobot
from envwrap.data.formats.rlbench import writer as rlbench
from envwrap.data.formats.robomimic import writer as robomimic

FORMATS = {
    format.name: format
    for format in (
        native.FORMAT,
        robomimic.FORMAT,
        dppo.STITCHED,
        dppo.PADDED,
        zarr_buffer.FORMAT,
        tensordict_tree.FORMAT,
        minari_storage.FORMAT,
        lerobot.FORMAT,
        ravens.FORMAT,
        rlbench.FORMAT,
        episode_npz.FORMAT,
    )
}
VARIANTS = {variant: format for format in FORMATS.values() for variant in format.variants}


def find_format(name: str) -> Format:
    """A variant's name gives its format."""
    known = FORMATS | VARIANTS
    if name not in known:
        raise unknown_name_error("format", name, known)
    return known[name]
