"""Stand-ins for `mujoco.MjrContext` and the `mjr_*` functions, with MuJoCo's names for all parameters.

A call with a real `MjrContext`, such as a window's, goes to the real function.
"""

import functools
import math
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import mujoco  # not through `imports`, which may be the module that is importing MuJoCo just now
import numpy as np
from numpy.typing import NDArray

from envwrap.render.mujoco.gl.contexts import is_for_window
from envwrap.render.mujoco.gl.framebuffer import Framebuffer, Viewport
from envwrap.render.mujoco.limits import Limit, warn_of, warn_once

if TYPE_CHECKING:
    from envwrap.render.mujoco.context import RenderContext

_GL_RGB, _GL_BGR = 0x1907, 0x80E0
_ZERO_NEAR = int(mujoco.mjtDepthMap.mjDEPTH_ZERONEAR)
_STILL_OPENGL = "A window, or a context that was made before replace_gl(), still draws with OpenGL."

_REAL = {name: value for name, value in vars(mujoco).items() if name.startswith(("mjr_", "MjrContext"))}
_thread = threading.local()


class MjrContext:
    """Stands in for `mujoco.MjrContext`, with only an offscreen buffer. For a window it gives a real one."""

    windowAvailable = windowSamples = windowStereo = windowDoublebuffer = 0
    glInitialized = 1
    currentBuffer = int(mujoco.mjtFramebuffer.mjFB_OFFSCREEN)
    readPixelFormat = _GL_RGB
    readDepthMap = _ZERO_NEAR
    offWidth: int
    offHeight: int
    framebuffer: Framebuffer
    depth_is_unused = False
    """Set by `short_cuts` while a caller asks for depth only to throw it away."""

    def __new__(cls, *arguments: object) -> Any:
        _thread.real = not arguments or is_for_window()
        return _REAL["MjrContext"](*arguments) if _thread.real else super().__new__(cls)

    def __init__(self, model: Any, font_scale: int) -> None:
        from envwrap.render.mujoco.context import RenderContext  # loads Numba, which takes a while

        self._context: RenderContext | None = RenderContext(model)
        self.fontScale, self.ntexture = int(font_scale), model.ntex
        self.offSamples, self.shadowSize = model.vis.quality.offsamples, model.vis.quality.shadowsize
        mjr_resizeOffscreen(model.vis.global_.offwidth, model.vis.global_.offheight, self)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("lineWidth", "shadowClip", "shadowScale"):  # `mjr_render` would read these
            raise _refusal(f"Setting MjrContext.{name}")
        super().__setattr__(name, value)

    def free(self) -> None:
        self._context = None
        self.framebuffer = Framebuffer(0, 0)

    @property
    def context(self) -> "RenderContext":
        if self._context is None:
            raise RuntimeError("This MjrContext has been freed.")
        return self._context


def _viewport(rect: Any) -> Viewport:
    return Viewport(rect.left, rect.bottom, max(rect.width, 0), max(rect.height, 0))


def _image(name: str, array: Any, dtype: type, shape: tuple[int, ...]) -> NDArray[Any] | None:
    """Return the start of a caller's array as an image. MuJoCo takes any shape, and checks nothing."""
    if array is None:
        return None
    size = math.prod(shape)
    if not (isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.c_contiguous):
        raise TypeError(f"{name} must be a C-contiguous array of {dtype.__name__}.")
    if array.size < size:
        raise ValueError(f"{name} must hold {size} values for this viewport; it holds {array.size}.")
    return array.reshape(-1)[:size].reshape(shape)


def _images(rgb: object, depth: object, viewport: Viewport) -> tuple[NDArray[Any] | None, ...]:
    size = viewport.height, viewport.width
    return _image("rgb", rgb, np.uint8, (*size, 3)), _image("depth", depth, np.float32, size)


def mjr_render(viewport: Any, scn: Any, con: MjrContext) -> None:
    area = _viewport(viewport)
    if area.width and area.height:
        con.framebuffer.render(area, con.context, scn)
        _thread.tests_depth = True


def mjr_readPixels(rgb: object, depth: object, viewport: Any, con: MjrContext) -> None:
    area = _viewport(viewport)
    colors, depths = _images(rgb, None if con.depth_is_unused else depth, area)
    if colors is not None and con.readPixelFormat != _GL_RGB:
        if con.readPixelFormat != _GL_BGR:
            raise _refusal("A readPixelFormat other than GL_RGB and GL_BGR")
        colors = colors[..., ::-1]
    con.framebuffer.read(area, colors, depths)
    if depths is not None and int(con.readDepthMap) == _ZERO_NEAR:
        np.subtract(1, depths, out=depths)


def mjr_drawPixels(rgb: object, depth: object, viewport: Any, con: MjrContext) -> None:
    if depth is not None:
        raise _refusal("mjr_drawPixels with depth")
    area = _viewport(viewport)
    colors = _images(rgb, None, area)[0]
    if colors is not None and getattr(_thread, "tests_depth", False):
        # `mjr_render` leaves OpenGL's depth test on until an overlay, so the pixels go behind the scene.
        drawn, depths = np.zeros_like(colors), np.zeros(colors.shape[:2], np.float32)
        con.framebuffer.read(area, drawn, depths)
        colors = np.where(depths[..., None] > 0, drawn, colors)
    con.framebuffer.write(area, colors, None)


def mjr_uploadTexture(m: Any, con: MjrContext, texid: int) -> None:
    con.framebuffer.flush()
    con.context.upload_texture(m, texid)


def mjr_uploadMesh(m: Any, con: MjrContext, meshid: int) -> None:
    con.framebuffer.flush()
    con.context.upload_mesh(m, meshid)


def mjr_uploadHField(m: Any, con: MjrContext, hfieldid: int) -> None:
    con.framebuffer.flush()
    con.context.upload_height_field(m, hfieldid)


def mjr_resizeOffscreen(width: int, height: int, con: MjrContext) -> None:
    con.offWidth, con.offHeight = width, height
    con.framebuffer = Framebuffer(width, height)


def mjr_maxViewport(con: MjrContext) -> Any:
    return mujoco.MjrRect(0, 0, con.offWidth, con.offHeight)


def mjr_getError() -> int:
    return 0


_IMITATED: tuple[Callable[..., object], ...] = (
    mjr_render,
    mjr_readPixels,
    mjr_drawPixels,
    mjr_uploadTexture,
    mjr_uploadMesh,
    mjr_uploadHField,
    mjr_resizeOffscreen,
    mjr_maxViewport,
    mjr_getError,
)
_WITHOUT_EFFECT = ("mjr_setBuffer", "mjr_restoreBuffer", "mjr_changeFont", "mjr_finish")
_OVERLAYS = ("mjr_overlay", "mjr_text", "mjr_label", "mjr_rectangle", "mjr_figure")
_WITHOUT_GL = ("mjr_findRect", "mjr_defaultRendererInfo", "mjr_getRendererInfo")


def _refusal(what: str) -> NotImplementedError:
    return NotImplementedError(f"{what} needs OpenGL. Run without `envwrap run` and envwrap.replace_gl().")


def _not_imitated(name: str, *arguments: object, **keywords: object) -> None:
    if name in _OVERLAYS:
        warn_of(Limit.LABELS)
        _thread.tests_depth = False
    elif name not in _WITHOUT_EFFECT:
        raise _refusal(name)


def _stand_in(name: str, imitation: Callable[..., object]) -> Callable[..., object]:
    """Return a function that calls the imitation or the real function, as the context requires."""
    contexts = MjrContext, _REAL["MjrContext"]

    @functools.wraps(_REAL[name], assigned=("__name__", "__doc__"))
    def call(*arguments: object, **keywords: object) -> object:
        # A call without a context, such as mjr_rectangle, goes where the last call of this thread went.
        for value in (*arguments, *keywords.values()):
            if isinstance(value, contexts):
                _thread.real = not isinstance(value, MjrContext)
        if not getattr(_thread, "real", False):
            return imitation(*arguments, **keywords)
        if name == "mjr_render":
            warn_once(_STILL_OPENGL)
        return _REAL[name](*arguments, **keywords)

    return call


def replacements() -> list[tuple[object, object]]:
    """Return MuJoCo's class and each of its functions that use GL, with what takes its place."""
    imitated = {function.__name__: function for function in _IMITATED}
    ours: dict[str, object] = {"MjrContext": MjrContext}
    for name in _REAL.keys() - {*ours, *_WITHOUT_GL}:
        ours[name] = _stand_in(name, imitated.get(name) or functools.partial(_not_imitated, name))
    return [(_REAL[name], value) for name, value in ours.items()]
