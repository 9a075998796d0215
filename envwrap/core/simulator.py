"""What the stack may ask of envwrap's own backends, beyond being Gymnasium envs."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

from envwrap.core.batch import SINGLE_ENV, EnvBatch
from envwrap.core.checks import CameraId
from envwrap.core.task import TaskSpec

Env: TypeAlias = gymnasium.Env[Any, Any]


class RenderSpec(NamedTuple):
    """The images of some cameras, joined along channels."""

    cameras: tuple[CameraId, ...]
    size: tuple[int, int]
    channels_last: bool

    @property
    def shape(self) -> tuple[int, ...]:
        channels = 3 * len(self.cameras)
        return (*self.size, channels) if self.channels_last else (channels, *self.size)

    def join(self, images: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
        """From each camera's (height, width, 3)."""
        joined = np.concatenate(images, axis=-1)
        return np.ascontiguousarray(joined if self.channels_last else joined.transpose(2, 0, 1))


class Sensors(NamedTuple):
    """The named entries of `obs_type="dict"`. `read` draws and measures the present state."""

    spaces: Mapping[str, gymnasium.Space[Any]]
    read: Callable[[], dict[str, Any]]


class Simulator(gymnasium.Env[Any, Any], abc.ABC):
    """A backend that draws on request and can save its state. It leaves fixed time limits to the stack."""

    batch: EnvBatch = SINGLE_ENV

    entries: dict[str, tuple[int, ...]] | None = None
    """The names and shapes that make up the observation, if that is their flat concatenation."""

    derived_entries: Mapping[str, tuple[gymnasium.Space[Any], Callable[[Any], Any]]] = {}
    """More entries for `obs_type="dict"`: each one's space, and its function of the observation."""

    dict_has_pixels = False

    _repeats_actions = False
    """Whether it has `_step_many(action, count)`, which sums rewards. Such a task never ends by itself."""

    clips_actions = False
    """Whether it must see how far outside its space an action was, and so does its own clipping."""
    step_limit: int | None = None
    """Set if its limit differs between episodes, so that it truncates them itself: the most there can be."""
    state_name = "Simulator"
    """Its name in a snapshot, which single and batched backends share."""

    frame_callback: Callable[[], None] | None = None
    """Adds the present state to a video, from inside a step."""
    _ticks, _ticks_per_frame = 0, 1

    renderer = "fast"
    _render_spec = RenderSpec((None,), TaskSpec.render_size, channels_last=True)

    def set_up_rendering(self, renderer: str, camera: CameraId, size: tuple[int, int]) -> None:
        """Choose the renderer, and what `render` shows."""
        self.renderer = renderer
        self._render_spec = RenderSpec((camera,), size, channels_last=True)

    def render(self) -> Any:
        return self.render_rgb(self._render_spec)

    def set_frame_callback(self, frame_callback: Callable[[], None] | None, fps: float | None = None) -> None:
        """Film steps that hold a whole motion. A stack that repeats actions has a lower `fps` than this."""
        self.frame_callback, self._ticks = frame_callback, 0
        self._ticks_per_frame = max(round(self.metadata["render_fps"] / fps), 1) if fps else 1

    def _emit_frame(self) -> None:
        """For such a step to call, `render_fps` times a simulated second."""
        self._ticks += 1
        if self.frame_callback and self._ticks % self._ticks_per_frame == 0:
            self.frame_callback()

    def lift_step_limit(self) -> None:
        """The stack has a limit that replaces its own."""
        self.step_limit = None

    def expert(self, repeat: int) -> Callable[[], Any] | None:
        """A function that gives a good action for the present state, to be held for `repeat` steps."""
        return None

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: tuple[int, int]) -> Sensors | None:
        """For a dict that is more than the state vector in parts. Called once, before the first reset."""
        return None

    def replace_sensor_info(self, info: dict[str, Any]) -> dict[str, Any]:
        """An info of the present state from an env with other sensors, as this one would give it."""
        return info

    def play_demonstrations(self) -> None:
        """From now on `reset` has the simulator make a demonstration, which `expert` and `step` play back."""
        raise NotImplementedError

    def _reduce_by_rebuilding(self, arguments: tuple[Any, ...], *attributes: str) -> tuple[Any, ...]:
        """For `__reduce__`. A copy must be built anew, since a backend's tables hold addresses."""
        settings = (
            "renderer",
            "_render_spec",
            "render_mode",
            "metadata",
            "spec",
            "_np_random",
            "_np_random_seed",
            "step_limit",
            *attributes,
        )
        return type(self), arguments, ({key: getattr(self, key) for key in settings}, self.state_dict())

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        vars(self).update(state[0])
        self.load_state_dict(state[1])

    @abc.abstractmethod
    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        """Get ready to take a shot, or raise if it cannot be taken."""

    @abc.abstractmethod
    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]: ...

    @abc.abstractmethod
    def _current_observation(self) -> Any: ...

    @abc.abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abc.abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...
