"""Episodes on disk, and training from them."""

import importlib
from typing import TYPE_CHECKING

from envwrap.data.episode import Dataset, Episode

__all__ = ["Dataset", "Episode"]

if TYPE_CHECKING:
    from envwrap.data.training.replay_buffer import ReplayBuffer as ReplayBuffer
    from envwrap.data.training.windows import Windows as Windows
else:
    # These import torch, so they wait until they are asked for.
    _HOMES = {"ReplayBuffer": ("replay_buffer", "torchrl"), "Windows": ("windows", "torch")}

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'envwrap.data' has no attribute {name!r}")
        module, needed = _HOMES[name]
        importlib.import_module("envwrap.core.extras").require_installed(needed, extra=needed)
        return getattr(importlib.import_module(f"envwrap.data.training.{module}"), name)

    def __dir__() -> list[str]:
        return [*__all__, *_HOMES]
