"""The Ravens and CLIPort benchmarks, on PyBullet."""
