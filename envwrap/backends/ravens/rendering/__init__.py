"""Ravens' cameras, its two renderers, and the observations made from their images."""
