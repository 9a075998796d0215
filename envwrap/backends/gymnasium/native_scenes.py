"""Renders the scenes of a plain MuJoCo model with OpenGL, in a context from dm_control."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.dm_control_internals import free_gl_context, reclaim_gl_context
from envwrap.backends.mujoco.imports import MjModel, dm_control_module, mujoco, without_harmless_notices
from envwrap.backends.mujoco.native_renderer import NativeRenderer, upload_height_fields
from envwrap.core.simulator import RenderSpec

_SEGMENTATION_FLAGS = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]


class NativeScenes:
    """Turns an `MjvScene` of one model into images. Its methods are those of `FastScenes`."""

    def __init__(self, model: MjModel) -> None:
        with without_harmless_notices():  # it shares the model, and has data of its own that goes unused
            shared = dm_control_module("mujoco.wrapper").MjModel(model)
            self._physics = dm_control_module("mujoco").Physics.from_model(shared)
        self._model = model
        self._assets = self._read_assets()
        self._size = (0, 0)
        self._make_room((1, 1))

    def _read_assets(self) -> tuple[bytes, bytes]:
        return self._model.tex_data.tobytes(), self._model.mesh_vert.tobytes()

    def _make_room(self, size: tuple[int, int]) -> None:
        """Open a context that is large enough for an image, or raise an error that says what to install."""
        if size[0] > self._size[0] or size[1] > self._size[1]:
            NativeRenderer(self._physics, RenderSpec((), size, channels_last=True), {})
            self._size = max(size[0], self._size[0]), max(size[1], self._size[1])

    def _read(self, scene: Any, size: tuple[int, int]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """Render a scene, and return the buffers of colours and depth with the top row first."""
        self._make_room(size)
        colors, depth = np.empty((*size, 3), np.uint8), np.empty(size, np.float32)
        contexts, window = self._physics.contexts, mujoco.MjrRect(0, 0, size[1], size[0])
        reclaim_gl_context(self._physics)
        with contexts.gl.make_current() as gl:
            gl.call(mujoco.mjr_render, window, scene, contexts.mujoco.ptr)
            gl.call(mujoco.mjr_readPixels, colors, depth, window, contexts.mujoco.ptr)
        return colors[::-1], depth[::-1]

    def rgb(self, scene: Any, size: tuple[int, int]) -> NDArray[np.uint8]:
        return np.ascontiguousarray(self._read(scene, size)[0])

    def depth_and_segmentation(
        self, scene: Any, size: tuple[int, int], solid: bool
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return metres, and each pixel's object id and type. With `solid`, transparent geoms have depth."""
        flags = scene.flags.copy()
        try:
            scene.flags[_SEGMENTATION_FLAGS] = True
            colors, buffer = self._read(scene, size)
        finally:
            scene.flags[:] = flags
        buffer = buffer if solid else self._read(scene, size)[1]
        segments = np.full((scene.ngeom + 2, 2), -1, np.int32)
        for geom in scene.geoms[: scene.ngeom]:
            if geom.segid >= 0:
                segments[geom.segid + 1] = geom.objid, geom.objtype
        eye, share = scene.camera[0], buffer.astype(float)
        near, far = eye.frustum_near, eye.frustum_far
        depth = near + share * (far - near) if eye.orthographic else near / (1 - share * (1 - near / far))
        codes = np.minimum(colors @ np.array([1, 1 << 8, 1 << 16]), scene.ngeom + 1)
        return depth.astype(np.float32), segments[codes]

    def refresh(self) -> None:
        if (assets := self._read_assets()) != self._assets:
            self._assets = assets
            self.close()  # the next context takes them in
        upload_height_fields(self._physics)

    def close(self) -> None:
        free_gl_context(self._physics)
        self._size = (0, 0)
