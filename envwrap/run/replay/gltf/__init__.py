"""Saving an episode as an animated glTF file."""
