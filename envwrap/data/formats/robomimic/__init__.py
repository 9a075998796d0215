"""robomimic's HDF5 file. Row t holds o[t], a[t] and r[t]; the final observation is only in `next_obs`."""
