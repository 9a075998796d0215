"""A CPU renderer: a scene description in, pixels out."""
