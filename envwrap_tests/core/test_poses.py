"""Poses, against SciPy's rotations."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from envwrap.core.poses import Pose, Y, axis_rotation, pose_at, pose_from_vector
from envwrap_tests.support.helpers import assert_same

VECTORS = np.random.default_rng(0).normal(size=(20, 7))


def test_quaternions_convert_in_both_orders():
    for vector in VECTORS:
        pose, rotation = pose_from_vector(vector), Rotation.from_quat(vector[3:])
        xyzw = rotation.as_quat(canonical=True)
        assert_same(pose.rotation, rotation.as_matrix(), 1e-12)
        assert_same(pose.vector(), np.r_[vector[:3], xyzw], 1e-12)
        assert_same(pose.wxyz, np.roll(xyzw, 1), 1e-12)


def test_a_given_quaternion_keeps_its_sign_and_its_bits():
    wxyz = np.array([-0.6, 0, 0, 0.8])
    pose = Pose(np.zeros(3), Rotation.from_quat(np.roll(wxyz, -1)).as_matrix(), wxyz)
    for moved in (pose, pose.with_position(np.ones(3)), pose.shifted_along_z(1)):
        assert_same([moved.wxyz, moved.xyzw], [wxyz, np.roll(wxyz, -1)])


def test_poses_compose_and_invert_as_their_matrices_do():
    first, second = map(pose_from_vector, VECTORS[:2])
    points = VECTORS[:, :3]
    assert_same(first.compose(second).matrix(), first.matrix() @ second.matrix(), 1e-12)
    assert_same(first.inverse().matrix(), np.linalg.inv(first.matrix()), 1e-12)
    assert_same(first.apply(points), (np.c_[points, np.ones(20)] @ first.matrix().T)[:, :3], 1e-12)
    assert_same(first.apply_inverse(first.apply(points)), points, 1e-12)


def test_the_two_yaws_agree_only_for_an_upright_pose():
    assert (pose_at(yaw=2).heading, pose_at(yaw=2).euler_yaw) == pytest.approx((2, 2))
    tilted = Pose(np.zeros(3), Rotation.from_euler("zxy", [1, 0.5, 0.3]).as_matrix())
    assert tilted.euler_yaw == pytest.approx(1) and abs(tilted.heading - 1) > 0.01
    tipped = Pose(np.zeros(3), axis_rotation(0.5) @ axis_rotation(np.pi / 2, Y))
    assert tipped.heading == pytest.approx(0.5 + np.pi / 2)  # that of its y axis
