"""The Franka Kitchen, as GenRL sets it."""
