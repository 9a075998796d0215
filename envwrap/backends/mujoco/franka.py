"""Where gymnasium-robotics keeps the Franka Panda and its kitchen."""

import importlib.util
from pathlib import Path


def franka_folder(need: str) -> Path:
    """`need` opens the error, if the package is missing."""
    package = importlib.util.find_spec("gymnasium_robotics")  # importing it would print a notice
    if package is None or package.origin is None:
        raise ImportError(f'{need}. Run: pip install "gymnasium-robotics>=1.4.2"')
    return Path(package.origin).parent / "envs/assets/kitchen_franka"
