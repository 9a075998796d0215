"""Where gymnasium-robotics keeps the Franka Panda and its kitchen."""

import importlib.util
from pathlib import Path

from envwrap.core.extras import missing_extra_error


def franka_folder(need: str, extra: str) -> Path:
    """`need` opens the error, if the package is missing."""
    package = importlib.util.find_spec("gymnasium_robotics")  # importing it would print a notice
    if package is None or package.origin is None:
        raise missing_extra_error(need, extra)
    return Path(package.origin).parent / "envs/assets/kitchen_franka"
