"""LeRobot v2 and v3, through PyArrow and PyAV. Row t holds o[t], a[t] and r[t]."""
