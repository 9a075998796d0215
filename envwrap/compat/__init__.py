"""Other libraries' calling conventions."""

from importlib import import_module
from types import ModuleType

import envwrap.core.full_install  # noqa: F401


def __getattr__(name: str) -> ModuleType:
    """Import a module when it is first asked for, since two of them import torch."""
    if name not in ("genrl", "sb3", "torch"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
