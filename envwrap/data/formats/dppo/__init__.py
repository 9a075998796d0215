"""DPPO's files, stitched or padded. Row t holds o[t], a[t] and r[t]; there is no final observation."""
