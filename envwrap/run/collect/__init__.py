"""`envwrap.collect`: demonstrations on disk, the same for any workers and after any interruption."""
