"""Measurements of speed and of image error. Run `python -m benchmarks --help`."""
