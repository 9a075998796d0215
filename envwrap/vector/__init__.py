"""Many envs at once."""
