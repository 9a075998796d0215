"""Renders MuJoCo's cameras with OpenGL, through dm_control."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.dm_control_internals import Physics, free_gl_context, has_gl_context, reclaim_gl_context
from envwrap.backends.mujoco.gl_choice import failure_of, no_gl_error, require_real_gl
from envwrap.backends.mujoco.gl_sharing import refuse_in_fork, share_context
from envwrap.backends.mujoco.imports import MjvOption, mujoco
from envwrap.core.cameras import Frustum
from envwrap.core.checks import CameraId
from envwrap.core.simulator import RenderSpec

_SEGMENTATION_FLAGS = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
_SHADOW_FLAG = int(mujoco.mjtRndFlag.mjRND_SHADOW)


def upload_height_fields(physics: Physics) -> None:
    """Send the model's height fields to the GL context, if there is one. It keeps its own copies."""
    if not has_gl_context(physics):
        return
    for index in range(physics.model.nhfield):
        with physics.contexts.gl.make_current() as context:
            context.call(mujoco.mjr_uploadHField, physics.model.ptr, physics.contexts.mujoco.ptr, index)


class NativeRenderer:
    """Renders one `RenderSpec`, whose cameras must be indices.

    `options` has, by camera, dm_control's `MjvOption` where it is not the default.
    """

    def __init__(self, physics: Physics, render_spec: RenderSpec, options: Mapping[Any, MjvOption]) -> None:
        require_real_gl()
        refuse_in_fork()
        self._physics, self._render_spec, self._options = physics, render_spec, options
        buffer = physics.model.vis.global_
        height, width = render_spec.size
        if height > buffer.offheight or width > buffer.offwidth:
            buffer.offheight, buffer.offwidth = max(height, buffer.offheight), max(width, buffer.offwidth)
            free_gl_context(physics)
        chosen = os.environ.get("MUJOCO_GL")
        if chosen and (failure := failure_of(chosen)):  # a context that fails half way complains until exit
            raise no_gl_error({chosen: failure})
        try:
            _ = physics.contexts
        except (RuntimeError, ImportError, mujoco.FatalError) as error:
            if 'renderer="native"' in str(error):
                raise
            raise no_gl_error({chosen or "dm_control's choice": str(error)}) from error
        share_context(physics)

    def _render(self, camera: CameraId, **kind: bool) -> NDArray[Any]:
        """Return one camera's image. `kind` may be `depth=True` or `segmentation=True`."""
        require_real_gl()  # again, since dm_control makes a new context for each new model
        reclaim_gl_context(self._physics)
        option = self._options.get(camera)
        image = self._physics.render(*self._render_spec.size, camera, scene_option=option, **kind)
        return np.array(image, order="C")

    def rgb(self) -> NDArray[np.uint8]:
        return self._render_spec.join([self._render(camera) for camera in self._render_spec.cameras])

    def depth_and_segmentation(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return the first camera's depth and segmentation."""
        model, camera = self._physics.model, self._render_spec.cameras[0]
        depth = self._render(camera, depth=True)
        if camera != -1 and model.cam_projection[camera] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC:
            # dm_control has decoded the depth buffer as if the camera had perspective.
            near, far = model.stat.extent * model.vis.map.znear, model.stat.extent * model.vis.map.zfar
            depth = near + far * (1 - near / depth)
        return depth, self._render(camera, segmentation=True)


class NativeFrustumRenderer(NativeRenderer):
    """A `NativeRenderer` with a `Frustum` for each camera, which dm_control cannot render."""

    def __init__(self, physics: Physics, render_spec: RenderSpec, frustums: Mapping[Any, Frustum]) -> None:
        super().__init__(physics, render_spec, {})
        self._frustums = frustums
        model = physics.model.ptr
        self._scene = mujoco.MjvScene(model, model.ngeom + model.nsite + 1)
        self._mjv_camera, self._option = mujoco.MjvCamera(), mujoco.MjvOption()
        self._mjv_camera.type = mujoco.mjtCamera.mjCAMERA_FIXED

    def _read_pixels(self, camera: CameraId, depth: NDArray[np.float32] | None) -> NDArray[np.uint8]:
        """Render and return the colours, bottom row first.

        If `depth` is given it is filled, and the colours are codes for the geoms.
        """
        require_real_gl()
        physics, scene, frustum = self._physics, self._scene, self._frustums[camera]
        self._mjv_camera.fixedcamid = camera
        shown = self._option, None, self._mjv_camera, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(physics.model.ptr, physics.data.ptr, *shown, scene)
        (x, y), (across, up) = np.multiply((frustum.center, frustum.half_size), frustum.near)
        for eye in scene.camera:
            eye.frustum_near, eye.frustum_far = frustum.near, frustum.far
            eye.frustum_center, eye.frustum_width = x, across
            eye.frustum_bottom, eye.frustum_top = y - up, y + up
        scene.flags[_SEGMENTATION_FLAGS], scene.flags[_SHADOW_FLAG] = depth is not None, depth is None
        height, width = self._render_spec.size
        colors, window = np.empty((height, width, 3), np.uint8), mujoco.MjrRect(0, 0, width, height)
        reclaim_gl_context(physics)
        with physics.contexts.gl.make_current() as gl:
            gl.call(mujoco.mjr_render, window, scene, physics.contexts.mujoco.ptr)
            gl.call(mujoco.mjr_readPixels, colors, depth, window, physics.contexts.mujoco.ptr)
        return colors

    def _render(self, camera: CameraId, **kind: bool) -> NDArray[Any]:
        return self._read_pixels(camera, None)[::-1]

    def depth_and_segmentation(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return the first camera's depth and segmentation.

        Both come from one pass, since only segmentation is sampled at the centres of pixels.
        """
        camera = self._render_spec.cameras[0]
        buffer, frustum = np.empty(self._render_spec.size, np.float32), self._frustums[camera]
        codes = self._read_pixels(camera, buffer)[::-1] @ np.array([1, 1 << 8, 1 << 16])
        segments = np.full((self._scene.ngeom + 1, 2), -1, np.int32)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            segments[geom.segid + 1] = geom.objid, geom.objtype
        depth = frustum.near / (1 - buffer[::-1].astype(float) * (1 - frustum.near / frustum.far))
        return depth.astype(np.float32), segments[codes]
