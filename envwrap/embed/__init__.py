"""Video-text models. They know no env, and torch is imported only when one is loaded."""

from envwrap.embed.catalog import load_model
from envwrap.embed.protocol import VideoTextModel
from envwrap.embed.windows import embed_frames

__all__ = ["VideoTextModel", "embed_frames", "load_model"]
