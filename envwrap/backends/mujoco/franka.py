"""Finds the models of the Franka Panda and its kitchen, which come with gymnasium-robotics."""

import importlib.util
from pathlib import Path

from envwrap.core.extras import missing_extra_error


def franka_folder(need: str, extra: str) -> Path:
    """Return the folder of the models. If the package is missing, the ImportError begins with `need`."""
    package = importlib.util.find_spec("gymnasium_robotics")  # importing it would print a notice
    if package is None or package.origin is None:
        raise missing_extra_error(need, extra)
    return Path(package.origin).parent / "envs/assets/kitchen_franka"
