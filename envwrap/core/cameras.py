"""The camera model that the backends share, and the conventions for a camera's axes."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose

# Each convention is given by the signs of its axes against OpenCV's.
OPENCV_AXES = np.array([1, 1, 1])  # x right, y down, z forward; also Ravens'
OPENGL_AXES = np.array([1, -1, -1])  # x right, y up, z backward; also MuJoCo's
RLBENCH_AXES = np.array([-1, -1, 1])  # x left, y up, z forward


def convert_axes(rotation: Floats, source: NDArray[np.int_], target: NDArray[np.int_]) -> Floats:
    """Return a camera's rotation matrix in the convention `target`, given the matrix in `source`."""
    return rotation * (source * target)


class Frustum(NamedTuple):
    """The volume that a camera sees, as OpenGL describes it.

    `center` and `half_size` give the image's rectangle, to the right and upwards, at unit distance from the
    camera. `near` and `far` are the least and the greatest depth that it shows.
    """

    center: tuple[float, float]
    half_size: tuple[float, float]
    near: float
    far: float


@dataclasses.dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole or orthographic camera, at one pose and one image size.

    It looks along its z axis, so `pose` has OpenCV's axes or RLBench's. With RLBench's the focal lengths are
    negative. `intrinsics` takes a point to (column, row), where whole numbers are the centres of pixels.
    """

    pose: Pose
    intrinsics: Floats
    size: tuple[int, int]  # height, width
    near: float
    far: float
    orthographic: bool = False

    def frustum(self) -> Frustum:
        """Return the volume that this camera sees, for a renderer."""
        (fx, _, cx), (_, fy, cy), _ = self.intrinsics.tolist()
        (height, width), pixel_width, pixel_height = self.size, 1 / abs(fx), 1 / abs(fy)
        center = ((width - 1) / 2 - cx) * pixel_width, (cy - (height - 1) / 2) * pixel_height
        return Frustum(center, (pixel_width * width / 2, pixel_height * height / 2), self.near, self.far)

    def unproject(self, depth: NDArray[np.floating]) -> Floats:
        """Return each pixel's point in the world, as (height, width, 3), from its depth in metres."""
        (fx, _, cx), (_, fy, cy), _ = self.intrinsics
        rows, columns = np.indices(self.size, sparse=True)
        scale = np.ones_like(depth) if self.orthographic else depth
        return self.pose.apply(np.stack([(columns - cx) / fx * scale, (rows - cy) / fy * scale, depth], -1))

    def unproject_float32(self, depth: NDArray[np.floating]) -> NDArray[np.float32]:
        """Return the points of `unproject` in single precision, which is faster. It needs a pinhole camera.

        The two round differently, and recordings hold the results of both, so neither can replace the other.
        """
        rays = (self.pose.rotation @ np.linalg.inv(self.intrinsics)).astype(np.float32)
        rows, columns = (np.arange(side, dtype=np.float32) for side in self.size)
        points = np.empty((*self.size, 3), np.float32)
        for axis, (across, down, ahead) in enumerate(rays):
            directions = (rows * down + ahead)[:, None] + columns * across
            points[..., axis] = directions * depth + float(self.pose.position[axis])
        return points
