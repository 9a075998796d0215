"""Patches that spare dm_control and Gymnasium work which costs more than a frame. No image changes."""

import functools
import weakref
from typing import Any

from envwrap.render.mujoco.gl.contexts import DmControlContext

_MOST_CAMERAS = 16


def keep_dm_control_cameras(engine: Any) -> None:
    """Make `physics.render` keep its `Camera`. dm_control builds one, with a new scene, for each image."""
    render = engine.Physics.render

    @functools.wraps(render)
    def render_with_kept_camera(
        physics: Any,
        height: int = 240,
        width: int = 320,
        camera_id: int | str = -1,
        *arguments: object,
        **keywords: object,
    ) -> Any:
        contexts = physics.contexts
        if arguments or keywords.get("scene_callback") or not isinstance(contexts.gl, DmControlContext):
            return render(physics, height, width, camera_id, *arguments, **keywords)
        keywords.pop("scene_callback", None)
        cameras, key = contexts.gl.cameras, (height, width, camera_id)
        with contexts.gl.lock:
            if key not in cameras:
                if len(cameras) == _MOST_CAMERAS:
                    cameras.clear()
                camera = engine.Camera(weakref.proxy(physics), *key)
                cameras[key] = camera, [eye.pos for eye in camera.scene.ptr.camera]
            camera, eyes = cameras[key]
            for eye in eyes:  # as in a new scene, since an endless plane is placed under the eyes' last place
                eye.fill(0)
            if camera_id == -1:  # its settings are in the model, and may have changed
                engine.mujoco.mjv_defaultFreeCamera(physics.model.ptr, camera._render_camera)
            image = camera.render(**keywords).copy()
            contexts.mujoco.ptr.framebuffer.discard()
        return image

    engine.Physics.render = render_with_kept_camera


def skip_gymnasium_depth(viewer_class: Any) -> None:
    """Make Gymnasium's `OffScreenViewer` trace no depth for colour images. It always asks for both."""
    render = viewer_class.render

    @functools.wraps(render)
    def render_without_depth(viewer: Any, render_mode: str, *arguments: object, **keywords: object) -> Any:
        if render_mode != "rgb_array" or not hasattr(viewer.con, "depth_is_unused"):
            return render(viewer, render_mode, *arguments, **keywords)
        viewer.con.depth_is_unused = True
        try:
            return render(viewer, render_mode, *arguments, **keywords)
        finally:
            viewer.con.depth_is_unused = False

    viewer_class.render = render_without_depth
