"""D4RL's and d3rlpy's HDF5 file, with the episodes end to end. Row t holds o[t], a[t] and r[t]."""
