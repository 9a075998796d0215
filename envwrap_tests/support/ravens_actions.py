"""Actions for the Ravens tasks."""

UPRIGHT = (0, 0, 0, 1)
IDLE = {"pose0": (0.25, 0.0, 0, *UPRIGHT), "pose1": (0.25, 0.0, 0, *UPRIGHT)}
