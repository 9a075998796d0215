"""Every use of the private parts of Gymnasium's `MujocoRenderer`: a viewer with no OpenGL, and its state."""

import warnings
from typing import Any

import numpy as np
from gymnasium.envs.mujoco.mujoco_rendering import OffScreenViewer
from numpy.typing import NDArray

from envwrap.backends.gymnasium.mujoco_state import read_camera, write_camera
from envwrap.backends.gymnasium.painter import Painter, active
from envwrap.render.mujoco.frame import encode_depth
from envwrap.render.mujoco.imports import mujoco


class PaintedViewer(OffScreenViewer):
    """Gymnasium's offscreen viewer, with a `Painter` in the place of its OpenGL context.

    Attributes:
        first_lookat: Where Gymnasium's rule aimed the free camera, or None if the env has set that itself.
    """

    def __init__(self, renderer: Any) -> None:
        self._renderer, self.model, self.data = renderer, renderer.model, renderer.data
        self.scn = mujoco.MjvScene(self.model, renderer.max_geom)
        self._overlays = {}
        self.first_lookat: NDArray[np.float64] | None = None
        if isinstance(real := renderer.viewer, OffScreenViewer):  # the env has drawn with OpenGL already
            self.cam, self.vopt, self.pert, self._markers = real.cam, real.vopt, real.pert, real._markers
            renderer.viewer = self
            return
        self.cam, self.vopt, self.pert = mujoco.MjvCamera(), mujoco.MjvOption(), mujoco.MjvPerturb()
        self._markers = []
        for flag, value in renderer._vopt.items():
            self.vopt.flags[flag] = value
        self._init_camera()  # type: ignore[no-untyped-call]
        renderer.viewer = self
        renderer._set_cam_config()
        if "lookat" not in (renderer.default_cam_config or {}):
            self.first_lookat = self.cam.lookat.copy()

    def aim_again(self) -> None:
        """Aim the free camera as a new viewer would: at the middle of the geoms. An env's own aim stays."""
        if self.first_lookat is not None and np.array_equal(self.cam.lookat, self.first_lookat):
            self.first_lookat = self.cam.lookat = np.median(self.data.geom_xpos, axis=0)

    def clear_markers(self) -> None:
        self._markers.clear()

    def render(
        self, render_mode: str | None, camera_id: int | None = None, segmentation: bool = False
    ) -> Any:
        """Return what `OffScreenViewer.render` would. Outside envwrap's calls, it does use OpenGL."""
        if (painter := active.get()) is None:
            return self._renderer._get_viewer(render_mode).render(render_mode, camera_id, segmentation)
        if camera_id is not None:
            kinds = mujoco.mjtCamera
            self.cam.type = kinds.mjCAMERA_FREE if camera_id == -1 else kinds.mjCAMERA_FIXED
            self.cam.fixedcamid = camera_id
        painter.update(self.scn, self.model, self.data, self.cam, self.vopt, self.pert)
        for marker in self._markers:
            self._add_marker_to_scene(marker)
        if self._overlays:
            warnings.warn("envwrap leaves out the text that this env writes over its images.", stacklevel=1)
        if painter.request is None:
            self._markers.clear()
        return self._image(painter, render_mode, segmentation)

    def _image(self, painter: Painter, render_mode: str | None, segmentation: bool) -> Any:
        """Return the scene's colours or segmentation, its depth in OpenGL's encoding, or both."""
        size = self._renderer.height, self._renderer.width
        if render_mode == "rgb_array" and not segmentation:
            return painter.rgb(self.model, self.scn, size)
        metres, ids = painter.depth_and_segmentation(self.model, self.scn, size, solid=segmentation)
        eye = self.scn.camera[0]
        depth = 1 - encode_depth(metres, eye.frustum_near, eye.frustum_far, eye.orthographic)
        if render_mode == "depth_array":
            return depth
        image = ids[..., ::-1] if segmentation else painter.rgb(self.model, self.scn, size)
        return image if render_mode == "rgb_array" else (image, depth)

    @property
    def con(self) -> Any:
        raise AttributeError(
            "This env uses its viewer's OpenGL context, which envwrap's renderers do not give it. Wrap it "
            "without `renderer` and `cameras`, so that it draws for itself, if need be after "
            "envwrap.replace_gl()."
        )

    def make_context_current(self) -> None:
        """Do nothing: there is no context."""

    free = close = make_context_current


def viewer_of(renderer: Any) -> PaintedViewer:
    """Return the viewer with no OpenGL of a `MujocoRenderer`, and make it that renderer's current viewer."""
    viewer: PaintedViewer | None = vars(renderer).get("_painted_viewer")
    if viewer is None or viewer.model is not renderer.model or viewer.data is not renderer.data:
        viewer = renderer._painted_viewer = PaintedViewer(renderer)
    renderer.viewer = viewer
    return viewer


def use_own_context(renderer: Any) -> None:
    """Make a `MujocoRenderer`'s OpenGL context current. Gymnasium draws in whichever context was last."""
    if type(viewer := renderer.viewer) is OffScreenViewer and viewer.con is not None:
        viewer.make_context_current()


def free_own_context(renderer: Any) -> None:
    """Free MuJoCo's part of that context. Left to the collector, it would delete another env's objects."""
    for viewer in renderer._viewers.values():  # a `PaintedViewer` may have become the current one since
        if type(viewer) is OffScreenViewer and viewer.con is not None:
            viewer.make_context_current()
            viewer.con.free()
            viewer.con = None


def read_view(renderer: Any) -> dict[str, Any] | None:
    """Return the camera and markers of a `MujocoRenderer`, or None if it has no offscreen viewer.

    Its free camera is aimed by the state in which the first image was made, so it is part of the state.
    """
    if not isinstance(viewer := renderer.viewer, OffScreenViewer):
        return None
    camera, first_lookat = read_camera(viewer.cam), getattr(viewer, "first_lookat", None)
    return {"camera": camera, "first_lookat": first_lookat, "markers": list(viewer._markers)}


def write_view(renderer: Any, view: dict[str, Any] | None) -> None:
    """Set what `read_view` returned. This opens no OpenGL context."""
    if view is None:
        return
    viewer = viewer_of(renderer) if active.get() else renderer.viewer
    if viewer is None:  # Gymnasium applies these settings when it makes its viewer
        renderer.default_cam_config = view["camera"] or renderer.default_cam_config
    elif isinstance(viewer, OffScreenViewer):
        write_camera(viewer.cam, view["camera"])
        vars(viewer).update(first_lookat=view["first_lookat"])
        viewer._markers[:] = view["markers"]
