"""Functions that fill a `Layout` with a task's objects and goals. They need no simulator."""
