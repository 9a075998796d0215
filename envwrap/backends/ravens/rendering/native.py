"""The world, drawn by PyBullet's software renderer."""

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.ravens.client import pybullet
from envwrap.backends.ravens.poses import Y, Z
from envwrap.backends.ravens.rendering.cameras import FAR, Lens
from envwrap.backends.ravens.world import World

_TELEPHOTO = 250.0  # It has no orthographic projection, so the top camera backs this far away.

_Pictures = tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.int32]]


class NativeRenderer:
    def show(self, world: World) -> None:
        """Take in the world's present state."""
        self._client = world.client
        self._taken: dict[Lens, _Pictures] = {}

    def color(self, lens: Lens) -> NDArray[np.uint8]:
        return self._take(lens)[0]

    def geometry(self, lens: Lens) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Depths, and body ids."""
        return self._take(lens)[1:]

    def _take(self, lens: Lens) -> _Pictures:
        if lens not in self._taken:
            color, depth, labels = self._draw(lens)
            rows = slice(None, None, -1 if lens.orthographic else 1)
            self._taken[lens] = color[rows], depth[rows], labels[rows]
        return self._taken[lens]

    def _draw(self, lens: Lens) -> _Pictures:
        (height, width), (across, up), pose = lens.size, lens.half_window, lens.pose
        back = _TELEPHOTO if lens.orthographic else 0.0
        near, far, eye = lens.near + back, (2.0 if back else FAR) + back, pose.raised(-back).position
        view = pybullet.computeViewMatrix(eye, eye + pose.rotation[:, Z], -pose.rotation[:, Y])
        # It samples a pixel's corner, where a heightmap wants the middle.
        x, y = (across / width, up / height) if back else (0.0, 0.0)
        window = np.array([x - across, x + across, y - up, y + up]) * near / (back + 1)
        projection = pybullet.computeProjectionMatrix(*window, near, far)
        _, _, color, buffer, labels = self._client.getCameraImage(
            width, height, view, projection, shadow=1, renderer=pybullet.ER_TINY_RENDERER
        )
        depth = near * far / (far - np.reshape(buffer, lens.size).astype(float) * (far - near)) - back
        color = np.asarray(color, np.uint8).reshape(height, width, 4)[..., :3]
        return color, depth.astype(np.float32), np.asarray(labels, np.int32).reshape(lens.size)
