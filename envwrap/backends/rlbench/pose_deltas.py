"""The actions of `ee_pose_delta`: a translation and a rotation vector, both along the world's axes.

A pose here is seven numbers: a position, and an xyzw quaternion.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from envwrap.core.arrays import Floats


def apply_delta(pose: Floats, delta: Floats) -> Floats:
    """Return a pose after it has been moved, and turned about its own position."""
    rotation = Rotation.from_rotvec(np.array(delta[3:])) * Rotation.from_quat(np.array(pose[3:]))
    return np.concatenate([pose[:3] + delta[:3], rotation.as_quat()])


def delta_between(start: Floats, end: Floats) -> Floats:
    """Return the delta that takes one pose to another."""
    rotation = Rotation.from_quat(end[3:]) * Rotation.from_quat(start[3:]).inv()
    return np.concatenate([end[:3] - start[:3], rotation.as_rotvec()])
