"""The part of the table that the arm works on, and the heightmap that covers it. Lengths are in metres."""

import numpy as np

from envwrap.core.poses import Pose

LOW = np.array([0.25, -0.5, 0.0])
HIGH = np.array([0.75, 0.5, 0.28])
CEILING = 0.3  # the greatest height that is seen from above
GROUND = -0.001  # the height of the floor
CELL_SIZE = 0.003125  # the side of a heightmap's pixel
HEIGHTMAP_SIZE = (320, 160)  # the row grows with y, and the column with x


def clip_to_workspace(pose: Pose) -> Pose:
    return pose.with_position(pose.position.clip(LOW, HIGH))
