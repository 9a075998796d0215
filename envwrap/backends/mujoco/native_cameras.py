"""MuJoCo's cameras, drawn by OpenGL through dm_control."""

import os
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.gl_choice import no_gl_error
from envwrap.backends.mujoco.imports import mujoco
from envwrap.core.simulator import Shot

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


class NativeCameras:
    """Takes one shot, whose cameras are indices."""

    def __init__(self, physics: Any, shot: Shot) -> None:
        self._physics, self._shot = physics, shot
        buffer = physics.model.vis.global_
        height, width = shot.size
        if height > buffer.offheight or width > buffer.offwidth:
            buffer.offheight, buffer.offwidth = max(height, buffer.offheight), max(width, buffer.offwidth)
            free_contexts(physics)
        try:
            _ = physics.contexts
        except (RuntimeError, ImportError, mujoco.FatalError) as error:
            if 'renderer="native"' in str(error):
                raise
            raise no_gl_error({os.environ.get("MUJOCO_GL", "dm_control's choice"): str(error)}) from error
        if not _with_contexts:
            # Contexts are freed on dm_control's thread, which has gone by the time that `atexit` runs.
            threading._register_atexit(_free_all_contexts)  # type: ignore[attr-defined]
        _with_contexts.add(physics)

    def rgb(self) -> NDArray[np.uint8]:
        frames = [self._physics.render(*self._shot.size, camera) for camera in self._shot.cameras]
        joined = np.concatenate(frames, axis=-1)
        return np.ascontiguousarray(joined if self._shot.channels_last else joined.transpose(2, 0, 1))

    def depth_and_labels(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        view = (*self._shot.size, self._shot.cameras[0])
        return self._physics.render(*view, depth=True).copy(), self._physics.render(
            *view, segmentation=True
        ).copy()
