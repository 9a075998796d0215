"""What each extra of setup.cfg holds, and how to ask for one that is missing."""

import importlib.util
from typing import Any

_TORCH = {"torch": "2.11"}
_ROBOTICS = {"gymnasium-robotics": "1.4.2"}

EXTRAS = {
    "pusht": {"pymunk": "7.4"},
    "kitchen": _ROBOTICS,
    "ravens": {"pybullet": "3.2.7"},
    "tabletop": _ROBOTICS,
    "ray": {"ray": "2.61"},
    "torch": _TORCH,
    "embed": {
        **_TORCH,
        "ftfy": "6.3",
        "greenlet": "3.2",
        "huggingface_hub": "2.8",
        "safetensors": "0.8",
        "tokenizers": "0.23.3",
        "transformers": "5.27",
    },
    "torchrl": {**_TORCH, "tensordict": "0.15.2", "torchrl": "0.15"},
    "zarr": {"numcodecs": "0.16.1", "zarr": "3.1"},
    "minari": {"minari": "0.5.4"},
    "lerobot": {"av": "15", "pyarrow": "21"},
    "sb3": {**_TORCH, "stable-baselines3": "2.9"},
}
"""The least version of each distribution."""


def install_command(extra: str) -> str:
    """It names the libraries, so it holds whether envwrap came from a clone, a wheel or a git URL."""
    return "pip install " + " ".join(f'"{name}>={least}"' for name, least in EXTRAS[extra].items())


def missing_extra_error(need: str, extra: str) -> ImportError:
    """`need` opens the message, as in "PushT needs pymunk"."""
    return ImportError(f"{need}, from the extra {extra!r}. Run: {install_command(extra)}")


def require_installed(module: str, extra: str) -> None:
    """It imports nothing."""
    if importlib.util.find_spec(module) is None:
        raise missing_extra_error(f"This needs {module}", extra)


def import_optional(module: str, extra: str) -> Any:
    require_installed(module.partition(".")[0], extra)
    return importlib.import_module(module)
