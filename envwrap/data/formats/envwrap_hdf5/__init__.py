"""envwrap's own format: a folder with a JSON header and one HDF5 file an episode."""
