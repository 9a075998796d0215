"""The camera model: its conventions, its frustum and its un-projection."""

import numpy as np
import pytest

from envwrap.core.cameras import OPENCV_AXES, OPENGL_AXES, RLBENCH_AXES, Camera, convert_axes
from envwrap.core.poses import Pose, pose_from_vector
from envwrap_tests.support.helpers import assert_same

POSE = pose_from_vector([1, 2, 3, 0.1, 0.5, -0.3, 0.8])
SIZE = (6, 9)
DEPTH = np.random.default_rng(0).uniform(0.5, 2, SIZE).astype(np.float32)


def camera_in(axes, orthographic=False):
    """Return one and the same camera, described in a convention."""
    pose = Pose(POSE.position, convert_axes(POSE.rotation, OPENCV_AXES, axes))
    intrinsics = np.array([[10.0 * axes[0], 0, 3.5], [0, 12.0 * axes[1], 2], [0, 0, 1]])
    return Camera(pose, intrinsics, SIZE, 0.1, 5, orthographic)


@pytest.mark.parametrize("axes", [OPENCV_AXES, RLBENCH_AXES])
def test_points_project_back_onto_their_pixels(axes):
    camera = camera_in(axes)
    points = camera.unproject(DEPTH)
    rows, columns = np.indices(SIZE)
    pixels = np.dstack([columns * DEPTH, rows * DEPTH, DEPTH])
    assert_same(camera.pose.apply_inverse(points) @ camera.intrinsics.T, pixels, 1e-12)
    assert_same(points, camera_in(OPENCV_AXES).unproject(DEPTH), 1e-12)
    assert_same(camera.unproject_float32(DEPTH), points, 1e-5)


@pytest.mark.parametrize("orthographic", [False, True])
@pytest.mark.parametrize("axes", [OPENCV_AXES, RLBENCH_AXES])
def test_the_pixels_tile_the_frustum(axes, orthographic):
    camera = camera_in(axes, orthographic)
    (x, y), (half_width, half_height), near, far = camera.frustum()
    opengl = Pose(POSE.position, convert_axes(camera.pose.rotation, axes, OPENGL_AXES))
    right, up, backward = np.moveaxis(opengl.apply_inverse(camera.unproject(DEPTH)), -1, 0)
    scale = 1 if orthographic else DEPTH
    rows, columns = np.indices(SIZE) + 0.5
    assert_same(right / scale, x + half_width * (2 * columns / SIZE[1] - 1), 1e-12)
    assert_same(up / scale, y + half_height * (1 - 2 * rows / SIZE[0]), 1e-12)
    assert_same(-backward, DEPTH, 1e-12)
    assert (near, far) == (0.1, 5)
