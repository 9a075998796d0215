"""Video-text models. They know no env, and torch is imported only when one is loaded."""

import envwrap.core.full_install  # noqa: F401
from envwrap.embed.catalog import load_model
from envwrap.embed.embedder import embed_frames
from envwrap.embed.protocol import VideoTextModel

__all__ = ["VideoTextModel", "embed_frames", "load_model"]
