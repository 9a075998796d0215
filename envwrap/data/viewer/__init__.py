"""Showing what a dataset holds, for `envwrap info` and `envwrap view`."""
