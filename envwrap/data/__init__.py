"""Datasets: episodes on disk, their formats, and training from them."""

import importlib
from typing import TYPE_CHECKING

import envwrap.core.full_install  # noqa: F401

__all__ = ["Dataset", "Episode", "Format", "Output"]

if TYPE_CHECKING:
    from envwrap.data.episode import Dataset, Episode
    from envwrap.data.formats.base import Format, Output
    from envwrap.data.training.replay_buffer import ReplayBuffer as ReplayBuffer
    from envwrap.data.training.windows import Windows as Windows
else:
    # Each name is imported at first use: some need torch, and the command line must start quickly.
    _MODULES = {
        "Dataset": "episode",
        "Episode": "episode",
        "Format": "formats.base",
        "Output": "formats.base",
        "ReplayBuffer": "training.replay_buffer",
        "Windows": "training.windows",
    }
    _EXTRAS = {"ReplayBuffer": "torchrl", "Windows": "torch"}

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'envwrap.data' has no attribute {name!r}")
        if extra := _EXTRAS.get(name):
            importlib.import_module("envwrap.core.extras").require_installed(extra, extra)
        return getattr(importlib.import_module(f"envwrap.data.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return list(_MODULES)
