"""The Franka Kitchen, with GenRL's settings."""
