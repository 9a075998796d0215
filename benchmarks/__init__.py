"""Measurements of speed and of picture error. Run `python -m benchmarks --help`."""
