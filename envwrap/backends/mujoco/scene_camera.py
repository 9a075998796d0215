"""Between MuJoCo's cameras and envwrap's."""

from typing import Any

import numpy as np

from envwrap.core.cameras import Camera, Frustum
from envwrap.core.poses import Pose
from envwrap.render.mujoco.imports import MjModel, MjvScene, mujoco


def mjv_camera(model: MjModel, index: int) -> Any:
    """Return the `MjvCamera` for a model's camera, or its free camera for -1."""
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    if index >= 0:
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
    return camera


def camera_of_scene(scene: MjvScene, size: tuple[int, int], frustum: Frustum | None = None) -> Camera:
    """Return the camera that renders a scene at a size, with OpenCV's axes. `frustum` replaces its own."""
    eye, (height, width) = mujoco.mjv_averageCamera(*scene.camera), size
    if frustum is None:
        scale = 1.0 if eye.orthographic else 1 / eye.frustum_near
        half_height = scale * (eye.frustum_top - eye.frustum_bottom) / 2
        half_width = scale * eye.frustum_width or half_height * width / height
        center = scale * eye.frustum_center, scale * (eye.frustum_top + eye.frustum_bottom) / 2
        frustum = Frustum(center, (half_width, half_height), eye.frustum_near, eye.frustum_far)
    fx, fy = width / (2 * frustum.half_size[0]), height / (2 * frustum.half_size[1])
    cx, cy = (width - 1) / 2 - fx * frustum.center[0], (height - 1) / 2 + fy * frustum.center[1]
    forward, down = eye.forward.astype(float), -eye.up.astype(float)
    pose = Pose(eye.pos.astype(float), np.stack([np.cross(down, forward), down, forward], axis=1))
    intrinsics = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return Camera(pose, intrinsics, size, frustum.near, frustum.far, bool(eye.orthographic))
