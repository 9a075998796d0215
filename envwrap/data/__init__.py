"""Episodes on disk."""

from envwrap.data.episode import Dataset, Episode

__all__ = ["Dataset", "Episode"]
