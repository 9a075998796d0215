"""LeRobot v3, through PyArrow and PyAV: its library needs an older torch. Row t holds o[t], a[t], r[t]."""
