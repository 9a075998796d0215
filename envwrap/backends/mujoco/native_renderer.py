"""MuJoCo's cameras, drawn by OpenGL through dm_control."""

import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.gl_choice import failure_of, no_gl_error
from envwrap.backends.mujoco.imports import mujoco
from envwrap.core.simulator import RenderSpec

_with_contexts: "weakref.WeakSet[Any]" = weakref.WeakSet()


def free_contexts(physics: Any) -> None:
    if physics._contexts:
        physics._free_rendering_contexts()


def _free_all_contexts() -> None:
    for physics in list(_with_contexts):
        free_contexts(physics)


def upload_terrain(physics: Any) -> None:
    """A GL context keeps its own copy of each height field."""
    for index in range(physics.model.nhfield if physics._contexts else 0):
        with physics.contexts.gl.make_current() as context:
            context.call(mujoco.mjr_uploadHField, physics.model.ptr, physics.contexts.mujoco.ptr, index)


class NativeRenderer:
    """Takes one shot, whose cameras are indices."""

    def __init__(self, physics: Any, render_spec: RenderSpec, options: Mapping[Any, Any]) -> None:
        self._physics, self._render_spec, self._options = physics, render_spec, options
        buffer = physics.model.vis.global_
        height, width = render_spec.size
        if height > buffer.offheight or width > buffer.offwidth:
            buffer.offheight, buffer.offwidth = max(height, buffer.offheight), max(width, buffer.offwidth)
            free_contexts(physics)
        chosen = os.environ.get("MUJOCO_GL")
        if chosen and (failure := failure_of(chosen)):  # a context that fails half way complains until exit
            raise no_gl_error({chosen: failure})
        try:
            _ = physics.contexts
        except (RuntimeError, ImportError, mujoco.FatalError) as error:
            if 'renderer="native"' in str(error):
                raise
            raise no_gl_error({chosen or "dm_control's choice": str(error)}) from error
        if not _with_contexts:
            # Contexts are freed on dm_control's thread, which has gone by the time that `atexit` runs.
            threading._register_atexit(_free_all_contexts)  # type: ignore[attr-defined]
        _with_contexts.add(physics)

    def _render(self, camera: Any, **kind: bool) -> Any:
        return self._physics.render(
            *self._render_spec.size, camera, scene_option=self._options.get(camera), **kind
        ).copy()

    def rgb(self) -> NDArray[np.uint8]:
        return self._render_spec.join([self._render(camera) for camera in self._render_spec.cameras])

    def depth_and_segmentation(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        model, camera = self._physics.model, self._render_spec.cameras[0]
        depth = self._render(camera, depth=True)
        if camera != -1 and model.cam_projection[camera] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC:
            # dm_control has decoded the depth buffer as if the camera had perspective.
            near, far = model.stat.extent * model.vis.map.znear, model.stat.extent * model.vis.map.zfar
            depth = near + far * (1 - near / depth)
        return depth, self._render(camera, segmentation=True)
