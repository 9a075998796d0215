"""`envwrap.convert`. It lives this high because relabelling needs a task's reward."""

import os
from pathlib import Path
from typing import Any

from envwrap.core.extras import require_installed
from envwrap.data.conversion.options import checked_options
from envwrap.data.conversion.relabelling import PushT
from envwrap.data.conversion.run import Conversion
from envwrap.data.formats.registry import find_format
from envwrap.data.loading import open_dataset


def check_target(to: str) -> None:
    """Raises for an unknown format, or one whose library is missing. It imports no library."""
    for module, extra in find_format(to).libraries.items():
        require_installed(module, extra)


def _pusht() -> PushT:
    from envwrap.backends.pusht import geometry  # imports Numba

    return PushT(geometry.coverage, geometry.GOAL, geometry.SUCCESS)


def convert(
    src: str | os.PathLike[str],
    dst: str | os.PathLike[str],
    to: str = "envwrap",
    *,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write the same episodes in another format. Returns the summary that is saved with them.

    Its `notes` say what was lost or filled in. The options are `keys`, `rename`, `cameras`, `max_episodes`,
    `mask`, `val_split`, `seed`, `prefix`, `normalize`, `relabel`, `goal`, `final_obs` and `fps`.
    """
    check_target(to)
    checked = checked_options(options)
    conversion = Conversion(open_dataset(src), to, checked, _pusht() if checked.relabel else None)
    return conversion.run(Path(os.path.abspath(os.path.expanduser(dst))), overwrite)
