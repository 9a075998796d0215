"""The shapes of things, as plain data that both the physics and the renderers read."""
