"""The base class of envwrap's own backends: what the stack may ask of them beyond Gymnasium's interface."""

import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from envwrap.core.batch import SINGLE_ENV, EnvBatch
from envwrap.core.checks import CameraId
from envwrap.core.task import TaskSpec

Env: TypeAlias = gymnasium.Env[Any, Any]
DepthAndSegmentation: TypeAlias = tuple[NDArray[np.float32], NDArray[np.int32]]
"""Metres for each pixel, and with a further last axis, each pixel's object id and object type."""

_GYMNASIUM_ATTRIBUTES = ("render_mode", "metadata", "spec", "_np_random", "_np_random_seed")
GYMNASIUM_SETTINGS = ("spec", "metadata", "render_mode", "_metadata", "_cached_spec", "_saved_kwargs")
"""The attributes of envs and wrappers that are no part of their state."""


def views_native_memory(value: object) -> bool:
    """Return whether a value is an array that looks into a simulator's own memory."""
    while isinstance(value, np.ndarray):
        value = value.base
        if type(value).__name__ == "PyCapsule" or type(value).__module__.startswith("mujoco"):
            return True
    return False


def resized(image: object, size: tuple[int, int]) -> NDArray[np.uint8]:
    """Return an image from an env's own `render` as RGB of this height and width."""
    colors = Image.fromarray(np.asarray(image)).convert("RGB")
    return np.array(colors.resize(size[::-1], Image.Resampling.BOX))


class RenderSpec(NamedTuple):
    """What to render: one RGB image from each of some cameras, joined along the channel axis."""

    cameras: tuple[CameraId, ...]
    size: tuple[int, int]
    channels_last: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the joined image."""
        channels = 3 * len(self.cameras)
        return (*self.size, channels) if self.channels_last else (channels, *self.size)

    def join(self, images: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
        """Return the joined image, from each camera's image of shape (height, width, 3)."""
        joined = np.concatenate(images, axis=-1)
        return np.ascontiguousarray(joined if self.channels_last else joined.transpose(2, 0, 1))


class Sensors(NamedTuple):
    """The entries of `obs_type="dict"`: their spaces, and a function that reads them in the present state."""

    spaces: Mapping[str, gymnasium.Space[Any]]
    read: Callable[[], dict[str, Any]]


class Simulator(gymnasium.Env[Any, Any], abc.ABC):
    """A backend that renders only on request and can save its state. The stack applies fixed time limits.

    It is the innermost layer of a stack, or the layer just outside a Gymnasium env that it renders.
    """

    batch: EnvBatch = SINGLE_ENV

    entries: dict[str, tuple[int, ...]] | None = None
    """If the observation is a flat vector of named parts: their names and shapes, in order."""

    derived_entries: Mapping[str, tuple[gymnasium.Space[Any], Callable[[Any], Any]]] = {}
    """More entries for `obs_type="dict"`: each one's space, and its function of the observation."""

    dict_has_pixels = False
    """Whether `obs_type="dict"` adds "pixels" to those entries."""

    _repeats_actions = False
    """Whether it has `_step_many(action, count)`, which sums rewards and stops at an episode's end."""
    _steps_left_out: Any = None
    """For each env of the latest `_step_many`, how many steps its episode's end cut off. None means 0."""

    clips_actions = False
    """Whether it clips actions itself, because it must see how far outside its space they were."""
    step_limit: int | None = None
    """If it truncates episodes itself, because their limits differ: the longest that one can be."""
    state_name = "Simulator"
    """Its name in a snapshot, which single and batched backends share."""

    frame_callback: Callable[[], None] | None = None
    """Called inside a long step to add a frame of the present state to a video."""
    _ticks, _ticks_per_frame = 0, 1  # a tick is one call of `_emit_frame`

    renderer: str | None = "fast"  # None if none has been chosen for an env that envwrap did not write
    draws_for_itself = False
    """Whether images come from the `render` of the env inside it, and not from `render_rgb`."""
    has_geometry = False
    """Whether it has `render_geometry`."""
    _render_spec = RenderSpec((None,), TaskSpec.render_size, channels_last=True)

    def set_up_rendering(self, renderer: Any, camera: CameraId, size: tuple[int, int]) -> None:
        """Choose the renderer, and the camera and size of `render`. Raise for an unknown camera."""
        self.renderer = renderer
        self._render_spec = RenderSpec((camera,), size, channels_last=True)

    @property
    def render_settings(self) -> dict[str, Any]:
        """The arguments of the latest `set_up_rendering`, under the names of `make`'s options."""
        cameras, size, _ = self._render_spec
        return {"renderer": self.renderer, "cameras": cameras, "render_size": size}

    def render(self) -> Any:
        return self.render_rgb(self._render_spec)

    def set_frame_callback(self, frame_callback: Callable[[], None] | None, fps: float | None = None) -> None:
        """Have steps that hold a whole motion call `frame_callback` for each frame of a video.

        `fps` is the video's rate. It is lower than this backend's if the stack repeats actions.
        """
        self.frame_callback, self._ticks = frame_callback, 0
        self._ticks_per_frame = max(round(self.metadata["render_fps"] / fps), 1) if fps else 1

    def _emit_frame(self) -> None:
        """Call `frame_callback` if a frame is due. A long step calls this `render_fps` times a second."""
        self._ticks += 1
        if self.frame_callback and self._ticks % self._ticks_per_frame == 0:
            self.frame_callback()

    def render_geometry(self, render_spec: RenderSpec) -> DepthAndSegmentation:
        """Render depth and segmentation, with an axis of cameras before the height."""
        raise NotImplementedError

    def lift_step_limit(self) -> None:
        """Stop truncating episodes, because the stack's time limit replaces the backend's own."""
        self.step_limit = None

    def expert(self, repeat: int) -> Callable[[], Any] | None:
        """Return a function that gives the expert's action in the present state, or None.

        Each action will be held for `repeat` steps.
        """
        return None

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: tuple[int, int]) -> Sensors | None:
        """Return the entries of `obs_type="dict"`, or None if they are just parts of the state vector.

        It is called once, before the first reset.
        """
        return None

    def replace_sensor_info(self, info: dict[str, Any]) -> dict[str, Any]:
        """Return an info of the present state, with its camera entries as this env has them now."""
        return info

    def play_demonstrations(self) -> None:
        """Make each `reset` create a demonstration, which `expert` and `step` then play back."""
        raise NotImplementedError

    def _reduce_by_rebuilding(self, arguments: tuple[Any, ...], *attributes: str) -> tuple[Any, ...]:
        """Return the value for `__reduce__`: build a new backend from `arguments`, and copy the state.

        A plain copy would not do, since a backend's tables hold memory addresses.
        """
        settings = (*_GYMNASIUM_ATTRIBUTES, "renderer", "_render_spec", "step_limit", *attributes)
        return type(self), arguments, ({key: getattr(self, key) for key in settings}, self.state_dict())

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        vars(self).update(state[0])
        self.load_state_dict(state[1])

    @abc.abstractmethod
    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        """Get ready to render these images, or raise if they cannot be rendered."""

    @abc.abstractmethod
    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        """Render the present state. The result has `render_spec.shape`."""

    @abc.abstractmethod
    def _current_observation(self) -> Any:
        """Return the observation of the present state, with no side effect."""

    @abc.abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Return all of the state but `np_random`. Its keys and values are stored in recordings."""

    @abc.abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Set the state from what `state_dict` returned."""


class Shortcut:
    """A simulator's method as an attribute of the env inside it. In a copy of that env alone, it raises."""

    def __init__(self, method: Callable[..., Any] | None = None) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._method is None:
            raise RuntimeError("This env was copied without envwrap's wrappers. Give it to envwrap.wrap.")
        return self._method(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shortcut, ()


def layers(env: Env) -> Iterator[Any]:
    """Yield the layers of a stack, from the outermost wrapper to the backend."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def simulator_of(env: Env) -> Simulator | None:
    """Return the layer that has a stack's cameras, or None if its images can only come from `render`."""
    return next((layer for layer in layers(env) if isinstance(layer, Simulator)), None)


def batch_of(env: Env) -> EnvBatch:
    """Return the batch that all layers of a stack share."""
    backend = env.unwrapped
    return backend.batch if isinstance(backend, Simulator) else SINGLE_ENV
