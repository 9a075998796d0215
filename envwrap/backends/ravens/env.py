"""The Ravens environment."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envwrap.backends.arrays import Floats, unbounded
from envwrap.backends.checks import reset_options
from envwrap.backends.ravens import oracle
from envwrap.backends.ravens.client import Client
from envwrap.backends.ravens.episode import Episode
from envwrap.backends.ravens.poses import HIGH, LOW
from envwrap.backends.ravens.rendering.cameras import AGENT_CAMERAS, Lens, camera_name
from envwrap.backends.ravens.rendering.fast import FastRenderer
from envwrap.backends.ravens.rendering.native import NativeRenderer
from envwrap.backends.ravens.rendering.sensors import Renderer, read_sensors, sensor_spaces
from envwrap.backends.ravens.settings import read_settings
from envwrap.backends.ravens.specs import SPECS
from envwrap.backends.ravens.world import FRAME_RATE
from envwrap.core.batch import Info, Step
from envwrap.core.checks import CameraId
from envwrap.core.errors import ActionError
from envwrap.core.simulator import RenderSpec, Sensors, Simulator
from envwrap.core.spaces import ordered_dict

_POSES = ("pose0", "pose1")


def _checked(action: Any) -> Floats:
    try:
        poses = np.array([np.hstack(action[key]) for key in _POSES], np.float64)
    except (TypeError, ValueError, KeyError, IndexError):
        poses = np.empty(0)
    if poses.shape != (2, 7) or not np.isfinite(poses).all():
        raise ActionError(f"The action must have pose0 and pose1, each 7 finite numbers; got {action!r}.")
    for key, pose in zip(_POSES, poses, strict=True):
        if np.abs(pose[3:]).max() < 1e-6:
            raise ActionError(f"The quaternion of {key} is zero. (0, 0, 0, 1) points the tool straight down.")
    return poses


class Ravens(Simulator):
    clips_actions = True  # after it has seen whether they are out of reach

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self._name, self._options, self._spec = name, options, SPECS[name]
        self._settings = read_settings(self._spec, options)
        self.render_mode = "rgb_array"
        self.metadata = {"render_modes": [self.render_mode], "render_fps": FRAME_RATE}
        low, high = np.r_[LOW, -np.ones(4)], np.r_[HIGH, np.ones(4)]
        self.action_space = ordered_dict({key: spaces.Box(low, high, dtype=np.float64) for key in _POSES})
        self.observation_space = unbounded((self._spec.slots * 7,))
        self.step_limit = self._spec.max_steps if self._spec.steps_vary else None
        self._lenses = [Lens(camera, (480, 640)) for camera in AGENT_CAMERAS]
        self._painter: Renderer | None = None
        self._client: Client | None = None
        self._episode: Episode | None = None
        self._dormant: dict[str, Any] = {"seed": 0, "actions": np.empty((0, 2, 7))}
        if not self._settings.headless or self._settings.shared_memory:
            self._connected()  # so that `make` is what fails

    def _connected(self) -> Client:
        self._client = self._client or Client(not self._settings.headless, self._settings.shared_memory)
        return self._client

    @property
    def episode(self) -> Episode:
        """Before the first reset, or after `close`, it is built when something asks for it."""
        return self._episode or self._play(**self._dormant)

    def _play(self, seed: int, actions: Any = ()) -> Episode:
        self._episode = None
        episode = Episode(self._connected(), self._spec, self._settings, seed, self.renderer == "native")
        for action in actions:
            episode.act(np.array(action))
        self._episode = episode
        return episode

    @property
    def client_id(self) -> int:
        """The `physicsClientId` for PyBullet's own functions."""
        return self.episode.world.client.number

    @property
    def max_steps(self) -> int:
        return self.episode.max_steps

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        reset_options(options)
        super().reset(seed=seed)
        self._play(int(self.np_random.integers(2**63)))
        return self._current_observation(), self._info()

    def step(self, action: Any) -> Step:
        poses, episode = _checked(action), self.episode
        episode.world.frame_callback = self._emit_frame if self.frame_callback else None
        reward = episode.act(poses)
        terminated = episode.progress.success or bool(episode.failure)
        truncated = self.step_limit is not None and len(episode.actions) >= episode.max_steps
        return self._current_observation(), reward, terminated, truncated, self._info()

    def _info(self) -> Info:
        episode, world = self.episode, self.episode.world
        objects = {
            str(number): {
                "position": pose[:3].copy(),
                "rotation": pose[3:].copy(),
                "dimensions": body.model.size,
            }
            for number, pose, body in zip(world.ids, world.vectors(), world.bodies, strict=True)
        }
        return {
            "success": episode.progress.success,
            "score": episode.progress.score,
            "failure": episode.failure,
            "lang_goal": episode.instruction,
            "objects": objects,
            **({"assets": self._settings.assets.kind} if self._spec.takes_assets else {}),
        }

    def _current_observation(self) -> Floats:
        poses = self.episode.world.vectors().ravel()
        return np.pad(poses, (0, self._spec.slots * 7 - len(poses)))

    def expert(self, repeat: int) -> Callable[[], Any]:
        return lambda: oracle.act(self.episode)

    def set_up_rendering(self, renderer: str, camera: CameraId, size: tuple[int, int]) -> None:
        if renderer != self.renderer:  # PyBullet is only told how things look if it is to draw them
            self._put_away()
        super().set_up_rendering(renderer, camera_name("front" if camera is None else camera), size)

    def _showing(self) -> Renderer:
        self._painter = self._painter or (NativeRenderer() if self.renderer == "native" else FastRenderer())
        self._painter.show(self.episode.world)
        return self._painter

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        for camera in render_spec.cameras:
            camera_name(camera)

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        painter = self._showing()
        return render_spec.join(
            [painter.color(Lens(camera_name(camera), render_spec.size)) for camera in render_spec.cameras]
        )

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: tuple[int, int]) -> Sensors:
        self._lenses = [Lens(camera_name(camera), size) for camera in cameras or AGENT_CAMERAS]
        return Sensors(sensor_spaces(self._lenses, self._settings), self._read_sensors)

    def _read_sensors(self) -> dict[str, Any]:
        return read_sensors(self._showing(), self._lenses, self._settings)

    def camera_parameters(self) -> dict[str, dict[str, Any]]:
        """Of the cameras behind `color` and `depth`."""
        return {lens.name: lens.parameters() for lens in self._lenses}

    def state_dict(self) -> dict[str, Any]:
        """The episode so far: PyBullet saves no constraints or sleep states, so only a replay is exact."""
        if self._episode is None:
            return dict(self._dormant)
        return {"seed": self._episode.seed, "actions": np.reshape(self._episode.actions, (-1, 2, 7))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._episode, self._dormant = None, {"seed": state["seed"], "actions": state["actions"]}

    def _put_away(self) -> None:
        self._dormant, self._episode, self._painter = self.state_dict(), None, None

    def close(self) -> None:
        self._put_away()
        if self._client:
            self._client.close()
            self._client = None

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_rebuilding((self._name, self._options), "_lenses")

    def __str__(self) -> str:
        return f"<Ravens {self._name}>"
