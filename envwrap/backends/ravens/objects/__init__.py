"""The objects' shapes, as plain data that both the physics and the renderers read."""
