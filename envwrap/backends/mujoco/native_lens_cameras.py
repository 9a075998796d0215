"""MuJoCo's cameras with lenses of their own, drawn by OpenGL."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.native_renderer import NativeRenderer
from envwrap.core.cameras import Frustum
from envwrap.core.simulator import RenderSpec

_CODED = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
_SHADOW = int(mujoco.mjtRndFlag.mjRND_SHADOW)


class NativeLensCameras(NativeRenderer):
    """Depth comes from the segmentation's pass, which alone is sampled at the centres of pixels."""

    def __init__(self, physics: Any, render_spec: RenderSpec, lenses: Mapping[Any, Frustum]) -> None:
        super().__init__(physics, render_spec, {})
        self._lenses = lenses
        model = physics.model.ptr
        self._scene = mujoco.MjvScene(model, model.ngeom + model.nsite + 1)
        self._viewpoint, self._option = mujoco.MjvCamera(), mujoco.MjvOption()
        self._viewpoint.type = mujoco.mjtCamera.mjCAMERA_FIXED

    def _draw(self, camera: Any, depth: NDArray[np.float32] | None) -> NDArray[np.uint8]:
        """Colours, or with `depth` to fill, codes for the geoms. Rows run upwards."""
        physics, scene, lens = self._physics, self._scene, self._lenses[camera]
        self._viewpoint.fixedcamid = camera
        shown = self._option, None, self._viewpoint, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(physics.model.ptr, physics.data.ptr, *shown, scene)
        (x, y), (across, up) = np.multiply((lens.center, lens.half_size), lens.near)
        for eye in scene.camera:
            eye.frustum_near, eye.frustum_far = lens.near, lens.far
            eye.frustum_center, eye.frustum_width = x, across
            eye.frustum_bottom, eye.frustum_top = y - up, y + up
        scene.flags[_CODED], scene.flags[_SHADOW] = depth is not None, depth is None
        height, width = self._render_spec.size
        colors, window = np.empty((height, width, 3), np.uint8), mujoco.MjrRect(0, 0, width, height)
        with physics.contexts.gl.make_current() as gl:
            gl.call(mujoco.mjr_render, window, scene, physics.contexts.mujoco.ptr)
            gl.call(mujoco.mjr_readPixels, colors, depth, window, physics.contexts.mujoco.ptr)
        return colors

    def _render(self, camera: Any, **kind: bool) -> Any:
        return self._draw(camera, None)[::-1]

    def depth_and_segmentation(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        camera = self._render_spec.cameras[0]
        buffer, lens = np.empty(self._render_spec.size, np.float32), self._lenses[camera]
        codes = self._draw(camera, buffer)[::-1] @ np.array([1, 1 << 8, 1 << 16])
        labels = np.full((self._scene.ngeom + 1, 2), -1, np.int32)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            labels[geom.segid + 1] = geom.objid, geom.objtype
        depth = lens.near / (1 - buffer[::-1].astype(float) * (1 - lens.near / lens.far))
        return depth.astype(np.float32), labels[codes]
