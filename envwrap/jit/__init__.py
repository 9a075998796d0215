"""Tools for writing compiled code with Numba: kernels, their helper functions, and C structs."""
