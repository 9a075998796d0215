"""Rendering a Ravens world with PyBullet's software renderer."""

import functools

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.ravens.client import BulletClient, pybullet
from envwrap.backends.ravens.rendering.cameras import forward_and_up
from envwrap.backends.ravens.world import RavensWorld
from envwrap.core.cameras import Camera

# PyBullet has no orthographic projection, so such a camera is moved far back and given a narrow view.
_ORTHOGRAPHIC_DISTANCE, _ORTHOGRAPHIC_FAR = 250.0, 2.0

_Images = tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.int32]]


def _render(client: BulletClient, camera: Camera) -> _Images:
    """Return a camera's colour, depth and segmentation."""
    (height, width), (forward, up) = camera.size, forward_and_up(camera)
    _, (half_width, half_height), near, far = camera.frustum()
    x = y = back = 0.0
    if camera.orthographic:
        back, far = _ORTHOGRAPHIC_DISTANCE, _ORTHOGRAPHIC_FAR
        x, y = half_width / width, half_height / height  # from a pixel's corner to its centre
    near, far, eye = near + back, far + back, camera.pose.position - back * forward
    view = pybullet.computeViewMatrix(eye, eye + forward, up)
    edges = np.array([x - half_width, x + half_width, y - half_height, y + half_height])
    projection = pybullet.computeProjectionMatrix(*edges * near / (back + 1), near, far)
    _, _, color, buffer, body_ids = client.getCameraImage(
        width, height, view, projection, shadow=1, renderer=pybullet.ER_TINY_RENDERER
    )
    depth = near * far / (far - np.reshape(buffer, camera.size).astype(float) * (far - near)) - back
    color = np.asarray(color, np.uint8).reshape(height, width, 4)[..., :3]
    segmentation = np.asarray(body_ids, np.int32).reshape(camera.size)
    rows = slice(None, None, -1 if camera.orthographic else 1)
    return color[rows], depth.astype(np.float32)[rows], segmentation[rows]


class BulletRenderer:
    """Ravens' native renderer. PyBullet gives colour, depth and segmentation at once, so they are cached."""

    def update_scene(self, world: RavensWorld) -> None:
        """Forget the images of the previous state."""
        self._images = functools.cache(functools.partial(_render, world.client))

    def render_rgb(self, camera: Camera) -> NDArray[np.uint8]:
        return self._images(camera)[0]

    def render_depth_and_segmentation(self, camera: Camera) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return each pixel's depth in metres, and its body id."""
        return self._images(camera)[1:]
