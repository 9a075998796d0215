"""One converted scene, and the images that OpenGL's buffers would hold after drawing it."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from envwrap.render.kernels import render_rgb
from envwrap.render.mujoco.converter import SceneConverter
from envwrap.render.mujoco.differences import scene_flag
from envwrap.render.mujoco.imports import MjvScene, mujoco
from envwrap.render.mujoco.scene_conversion import convert_scene
from envwrap.render.mujoco.uploads import Uploads
from envwrap.render.view import View
from envwrap.render.view_cache import ViewCache

_SEGMENT, _IDCOLOR, _DEPTH = map(scene_flag, ("SEGMENT", "IDCOLOR", "DEPTH"))


class Eye:
    """The renderer's scene for one eye. It owns the meshes and textures that its `views` point at."""

    def __init__(self, uploads: Uploads) -> None:
        self._converter = SceneConverter(uploads)
        self._state = self._converter.state.ctypes.data
        self._needs_python = self._converter.state["needs_python"]
        self.views = ViewCache(self._converter.scene)

    def convert(self, model: int, scene: int, side: int, height: int) -> None:
        """Convert the `mjvScene` at an address, as seen from the side 0 or 1 or by BOTH_EYES."""
        self._converter.drop_outdated()
        try:
            convert_scene.call(model, scene, self._state, side, height)
            while self._needs_python[0] and self._converter.serve():
                convert_scene.call(model, scene, self._state, side, height)
        except BaseException:
            self._converter.scene.header["geom_count"] = 0  # some may point at meshes that are gone
            raise
        finally:
            if self.views.scene is not self._converter.scene:
                self.views = ViewCache(self._converter.scene)


class Frame:
    """A scene as it was at `RenderContext.prepare`. It can be drawn until that context's next `prepare`.

    Attributes:
        near: The depth of the camera's near plane. `far` is alike.
        orthographic: Whether the camera has no perspective.
    """

    def __init__(
        self, scene: MjvScene, size: tuple[int, int], eyes: Sequence[Eye], lock: "threading.RLock"
    ) -> None:
        self._size, self._eyes, self._lock = size, eyes, lock
        self._flags = scene.flags.tobytes()
        self._scale = scene.scale if scene.enabletransform else 1.0
        self._border = scene.framewidth
        self._border_color = _to_bytes(scene.framergb) if self._border > 0 else 0
        self._eye_width = size[1] // max(len(eyes), 1)

    @property
    def near(self) -> float:
        return float(self._camera("near")) * self._scale

    @property
    def far(self) -> float:
        return float(self._camera("far")) * self._scale

    @property
    def orthographic(self) -> bool:
        return bool(self._camera("orthographic"))

    def _camera(self, member: str) -> float:
        return self._eyes[0].views.camera[member][0]  # type: ignore[no-any-return]

    def rgb(
        self, out: NDArray[np.uint8] | None = None, flip: bool = False, threads: int = 1
    ) -> NDArray[np.uint8]:
        """Return the colour image. The arguments are those of `RenderContext.render`."""
        shape = (*self._size, 3)
        if out is None:
            out = np.empty(shape, np.uint8)
        elif out.shape != shape or out.dtype != np.uint8 or not out.flags.writeable:
            raise ValueError(
                f"out must be a writable uint8 array of shape {shape}, not {out.dtype} {out.shape}."
            )
        image = out[::-1] if flip else out
        if _DEPTH >= 0 and self._flags[_DEPTH]:
            image[:] = _to_bytes(self.depth_buffer())[..., None]
            return out
        if self._flags[_SEGMENT]:
            segments = self.depth_and_ids()[1][..., 2]
            image[:] = _id_colors(segments) if self._flags[_IDCOLOR] else _scattered_colors(segments)
        else:
            self._draw(image, threads)
        if self._border > 0:
            framed, border = image[:, self._columns(len(self._eyes) - 1)], self._border
            framed[:border] = framed[-border:] = framed[:, :border] = framed[:, -border:] = self._border_color
        return out

    def _columns(self, eye: int) -> slice:
        return slice(eye * self._eye_width, (eye + 1) * self._eye_width)

    def _draw(self, image: NDArray[np.uint8], threads: int) -> None:
        """Fill an image with the eyes' views, side by side."""
        whole = len(self._eyes) == 1
        if not whole:
            image[:, -1] = 0  # the eyes leave this column out if the width is odd
        with self._lock:
            for side, eye in enumerate(self._eyes):
                views = eye.views.for_camera(self._size[0], self._eye_width, max(threads, 1))
                _draw_parts(views, image if whole else image[:, self._columns(side)])

    def depth_and_ids(self, segment: bool | None = None) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return the depth and the ids. The argument is that of `RenderContext.render_depth_and_ids`."""
        segment = bool(self._flags[_SEGMENT]) if segment is None else segment
        with self._lock:
            views = [eye.views.shared(self._size[0], self._eye_width) for eye in self._eyes]
            parts = [view.depth_and_segmentation(3, segment) for view in views]
        depth, ids = parts[0]
        if len(parts) > 1:
            depth, ids = np.full(self._size, self._camera("far")), np.full((*self._size, 3), -1, np.int32)
            for eye, part in enumerate(parts):
                depth[:, self._columns(eye)], ids[:, self._columns(eye)] = part
        return (depth if self._scale == 1 else depth * np.float32(self._scale)), ids

    def depth_buffer(self) -> NDArray[np.float32]:
        """Return the `encode_depth` of the image, with the top row first."""
        return encode_depth(self.depth_and_ids()[0], self.near, self.far, self.orthographic)


def encode_depth(
    metres: NDArray[np.float32], near: float, far: float, orthographic: bool
) -> NDArray[np.float32]:
    """Return depths as MuJoCo's OpenGL buffer holds them: 1 at the near plane, and 0 at the far one."""
    linear = (np.float32(far) - metres) / np.float32(far - near)
    return np.asarray(linear if orthographic else linear * (np.float32(near) / metres))


def _draw_parts(views: Sequence[View], image: NDArray[np.uint8]) -> None:
    """Let each view fill its part of an image, all at once."""
    if len(views) == 1:
        views[0].rgb(image)
        return
    _ = render_rgb.call  # compile it before the threads would all start to
    with ThreadPoolExecutor(len(views) - 1) as pool:
        others = pool.map(lambda view: view.rgb(image), views[1:])
        views[0].rgb(image)
        list(others)


def _to_bytes(shades: NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.asarray(np.rint(255 * np.nan_to_num(shades).clip(0, 1)), np.uint8)


def _id_colors(segments: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Return the colours of mjRND_IDCOLOR, whose three bytes are the segment plus one."""
    return (segments + 1).astype("<i4")[..., None].view(np.uint8)[..., :3]


def _scattered_colors(segments: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Return the colours of mjRND_SEGMENT alone, which come from Halton's sequence."""
    found, places = np.unique(segments, return_inverse=True)
    shades = [
        [
            0.1 + 0.8 * mujoco.mju_Halton(min(segment + 10, 2**31 - 1), base) if segment >= 0 else 0
            for base in (2, 3, 5)
        ]
        for segment in found.tolist()
    ]
    return _to_bytes(np.array(shades, np.float32))[places.reshape(segments.shape)]
