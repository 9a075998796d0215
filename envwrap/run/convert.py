"""`envwrap.convert`. It is not in `data`, since relabelling needs a backend's reward function."""

import os
import pkgutil
from pathlib import Path
from typing import Any

from envwrap.core.checks import check_bool, check_choice
from envwrap.core.extras import require_installed
from envwrap.core.signatures import show_keywords
from envwrap.data.conversion.options import OPTIONS, ConvertOptions
from envwrap.data.conversion.run import Conversion
from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.registry import find_format
from envwrap.data.merging import Source, open_source

# Imported only when used, since a backend may load Numba.
_RELABELLERS = {"pusht": "envwrap.backends.pusht.relabel:PushTRelabeller"}


def check_writable(name: str) -> FormatSpec:
    """Return a format if it can be written here. Its libraries must be installed, but are not imported."""
    format = find_format(name)
    if not format.write:
        raise ValueError(f"The {name} format can be read, but not written.")
    for module, extra in format.libraries.items():
        require_installed(module, extra)
    return format


def convert(
    src: Source,
    dst: str | os.PathLike[str],
    to: str = "envwrap",
    *,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a dataset's episodes in another format. The output appears only when it is complete.

    Args:
        src: The path of a dataset in any format, a `Dataset`, or episodes with any changes that you made to
            them. A list of those is merged, in order.
        dst: The folder to write, or the file for a format that is one file.
        to: The name of the format to write.
        overwrite: Replace the dataset's own files and subfolders at `dst`, and keep all others. An output
            that is one file replaces any file at `dst`.
        **options: No other keyword is taken.

    Returns:
        The summary, which is also saved with the output. Its `notes` say what was lost or filled in.

    Raises:
        ValueError: If an option is wrong, or the source is damaged or does not fit the format.
        FileExistsError: If something is in the output's way.
        ImportError: If a format needs a library that is not installed.
    """
    check_writable(to)
    checked = ConvertOptions(**{check_choice("option", name, OPTIONS): options[name] for name in options})
    overwrite, relabeller = check_bool("overwrite", overwrite), None
    if checked.relabel is not None:
        task = check_choice("relabel", checked.relabel, _RELABELLERS)
        relabeller = pkgutil.resolve_name(_RELABELLERS[task])(checked.goal)
    source = open_source(src, checked.actions, checked.observations)
    conversion = Conversion(source, to, checked, relabeller)
    return conversion.run(Path(os.path.abspath(os.path.expanduser(dst))), overwrite)


show_keywords(
    convert,
    ((name, o.type, o.default, f"{o.metadata['meaning'].capitalize()}.") for name, o in OPTIONS.items()),
)
