"""Sends an env's own requests for MuJoCo images to a `Painter`.

Envs draw through Gymnasium's `MujocoRenderer`, `mujoco.Renderer` or dm_control's `Physics.render`. Their
methods get hooks, which act only in a thread that is inside `redirecting`, and otherwise call the original.
"""

import contextlib
import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from envwrap.backends.gymnasium.painter import Painter, active
from envwrap.backends.mujoco.scene_camera import mjv_camera
from envwrap.render.mujoco.imports import MjData, MjModel, mujoco

_Method = Callable[..., Any]
_UNOPENED = "_envwrap_unopened"


# Gymnasium's MujocoRenderer


def _get_viewer(original: _Method, painter: Painter, renderer: Any, render_mode: str | None) -> Any:
    from envwrap.backends.gymnasium.viewer import viewer_of

    return original(renderer, render_mode) if render_mode == "human" else viewer_of(renderer)


def _render_mode(original: _Method, painter: Painter, renderer: Any, render_mode: str | None) -> Any:
    """Give colours for a request, even from an inner env that has another mode or none."""
    return original(renderer, "rgb_array" if painter.request else render_mode)


# mujoco.Renderer


def _open_late(
    original: _Method,
    painter: Painter,
    renderer: Any,
    model: MjModel,
    height: int = 240,
    width: int = 320,
    max_geom: int = 10000,
    *rest: Any,
    **more: Any,
) -> None:
    """Set up all but the OpenGL context. That is opened if the renderer is used outside envwrap's calls."""
    painter.expect_new_assets()  # a new context would take them in
    vars(renderer).update(
        _model=model,
        _height=height,
        _width=width,
        _scene=mujoco.MjvScene(model, max_geom),
        _scene_option=mujoco.MjvOption(),
        _depth_rendering=False,
        _segmentation_rendering=False,
    )
    renderer._gl_context = renderer._mjr_context = None
    setattr(renderer, _UNOPENED, (original, (model, height, width, max_geom, *rest), more))


def _open_now(renderer: Any) -> None:
    """Give a renderer from `_open_late` its context, and keep its scene and its mode."""
    if _UNOPENED in vars(renderer):
        kept = {name: value for name, value in vars(renderer).items() if not name.endswith("_context")}
        initialize, arguments, keywords = kept.pop(_UNOPENED)
        initialize(renderer, *arguments, **keywords)
        vars(renderer).update(kept)
        delattr(renderer, _UNOPENED)


def _update_scene(
    original: _Method,
    painter: Painter,
    renderer: Any,
    data: MjData,
    camera: Any = -1,
    scene_option: Any = None,
) -> None:
    for _ in range(2):  # see `Painter.update`
        original(renderer, data, painter.camera_for(renderer.model, camera), scene_option)


def _render(original: _Method, painter: Painter, renderer: Any, *, out: Any = None) -> Any:
    """Return what `mujoco.Renderer.render` would."""
    shown = renderer.model, renderer.scene, (renderer.height, renderer.width)
    image: Any
    if renderer._depth_rendering or renderer._segmentation_rendering:
        image = painter.depth_and_segmentation(*shown, solid=True)[0 if renderer._depth_rendering else 1]
    else:
        image = painter.rgb(*shown)
    if out is None:
        return image
    np.copyto(out, image, casting="unsafe")
    return out


# dm_control's Physics


def _render_physics(
    original: _Method,
    painter: Painter,
    physics: Any,
    height: int = 240,
    width: int = 320,
    camera_id: int | str = -1,
    overlays: Any = (),
    depth: bool = False,
    segmentation: bool = False,
    scene_option: Any = None,
    scene_callback: Any = None,
    render_flag_overrides: Any = None,
) -> Any:
    """Return what `Physics.render` would."""
    wrapper, model = sys.modules["dm_control.mujoco.wrapper"], physics.model.ptr
    index = physics.model.name2id(camera_id, "camera") if isinstance(camera_id, str) else camera_id
    if not -1 <= index < model.ncam or (depth and segmentation):
        raise ValueError(f"physics.render cannot show camera {camera_id!r} in this way.")
    if overlays:
        warnings.warn("envwrap leaves out the text that this env writes over its images.", stacklevel=1)
    # Only dm_control's own kind of scene serves a callback and named flags, but it is slow to make.
    theirs = wrapper.MjvScene(physics.model) if scene_callback or render_flag_overrides else None
    scene = theirs.ptr if theirs else painter.scene_for(model)
    option = (scene_option or wrapper.MjvOption()).ptr
    painter.update(scene, model, physics.data.ptr, mjv_camera(model, index), option)
    if scene_callback:
        scene_callback(physics, theirs)
    with theirs.override_flags(render_flag_overrides or {}) if theirs else contextlib.nullcontext():
        if depth or segmentation:
            return painter.depth_and_segmentation(model, scene, (height, width), solid=False)[
                int(segmentation)
            ]
        return painter.rgb(model, scene, (height, width))


_HOOKS: dict[tuple[str, str], dict[str, _Method]] = {
    ("gymnasium.envs.mujoco.mujoco_rendering", "MujocoRenderer"): {
        "_get_viewer": _get_viewer,
        "render": _render_mode,
    },
    ("mujoco", "Renderer"): {"__init__": _open_late, "update_scene": _update_scene, "render": _render},
    ("dm_control.mujoco.engine", "Physics"): {"render": _render_physics},
}
_installed: set[_Method] = set()


def _hooked(original: _Method, hook: _Method) -> _Method:
    """Return a method that calls the hook while there is an active painter, and the original otherwise."""

    @functools.wraps(original)
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if painter := active.get():
            return hook(original, painter, self, *arguments, **keywords)
        if hook is _render:
            _open_now(self)
        return original(self, *arguments, **keywords)

    _installed.add(method)
    return method


@contextlib.contextmanager
def redirecting(painter: Painter) -> Iterator[None]:
    """Let a painter make the images that this thread asks for in a `with` block."""
    for (module, name), hooks in _HOOKS.items():
        if kind := getattr(sys.modules.get(module), name, None):
            for method, hook in hooks.items():
                if getattr(kind, method) not in _installed:  # `replace_gl` may have replaced it since
                    setattr(kind, method, _hooked(getattr(kind, method), hook))
    token = active.set(painter)
    try:
        yield
    finally:
        active.reset(token)
