"""The Ravens environment."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from envwrap.backends.checks import check_reset_options
from envwrap.backends.ravens.client import BulletClient
from envwrap.backends.ravens.episode import RavensEpisode
from envwrap.backends.ravens.expert import expert_action
from envwrap.backends.ravens.options import parse_options
from envwrap.backends.ravens.rendering.cameras import AGENT_CAMERAS, camera_name, get_camera, parameters_of
from envwrap.backends.ravens.rendering.fast import RavensFastRenderer
from envwrap.backends.ravens.rendering.native import BulletRenderer
from envwrap.backends.ravens.rendering.sensors import RavensRenderer, read_sensors, sensor_spaces
from envwrap.backends.ravens.task_table import TASK_DEFS
from envwrap.backends.ravens.workspace import HIGH, LOW
from envwrap.backends.ravens.world import FRAME_RATE
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step
from envwrap.core.checks import CameraId
from envwrap.core.errors import ActionError
from envwrap.core.simulator import RenderSpec, Sensors, Simulator
from envwrap.core.spaces import ordered_dict, unbounded

_POSES = ("pose0", "pose1")


def _check_action(action: Any) -> Floats:
    """Return an action's two poses as a (2, 7) array, or raise ActionError."""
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
    """A Ravens or CLIPort task. A step is a whole motion, and the observation is every object's pose."""

    clips_actions = True  # a pose is checked for reach before it is clipped

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self._name, self._given_options, self._task = name, options, TASK_DEFS[name]
        self._options = parse_options(self._task, options)
        self.render_mode = "rgb_array"
        self.metadata = {"render_modes": [self.render_mode], "render_fps": FRAME_RATE}
        low, high = np.r_[LOW, -np.ones(4)], np.r_[HIGH, np.ones(4)]
        self.action_space = ordered_dict({key: spaces.Box(low, high, dtype=np.float64) for key in _POSES})
        self.observation_space = unbounded((self._task.max_objects * 7,))
        self.step_limit = self._task.max_steps if self._task.steps_vary else None
        self._sensor_names, self._sensor_size = list(AGENT_CAMERAS), (480, 640)
        self._renderer: RavensRenderer | None = None
        self._client: BulletClient | None = None
        self._episode: RavensEpisode | None = None
        self._pending_state: dict[str, Any] = {"seed": 0, "actions": np.empty((0, 2, 7))}
        if not self._options.headless or self._options.shared_memory:
            self._connect()  # so that a missing display or server fails in `make`

    def _connect(self) -> BulletClient:
        """Return the connection to PyBullet, opening it if necessary."""
        self._client = self._client or BulletClient(not self._options.headless, self._options.shared_memory)
        return self._client

    @property
    def episode(self) -> RavensEpisode:
        """The current episode. Before a reset, or after a restore or `close`, it is built on demand."""
        return self._episode or self._replay(**self._pending_state)

    def _replay(self, seed: int, actions: Iterable[ArrayLike] = ()) -> RavensEpisode:
        """Build a seed's scene, take these actions in it, and make it the current episode."""
        self._episode = None
        episode = RavensEpisode(self._connect(), self._task, self._options, seed, self.renderer == "native")
        for action in actions:
            episode.step(np.array(action))
        self._episode = episode
        return episode

    @property
    def client_id(self) -> int:
        """The `physicsClientId` for PyBullet's own functions."""
        return self.episode.world.client.client_id

    @property
    def max_steps(self) -> int:
        """The task's own step limit for the current scene, whatever `time_limit` is."""
        return self.episode.max_steps

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        """Start an episode in a new scene, whose seed is drawn from the env's generator."""
        check_reset_options(options)
        super().reset(seed=seed)
        self._replay(int(self.np_random.integers(2**63)))
        return self._current_observation(), self._info()

    def step(self, action: Any) -> Step:
        """Carry out one whole motion. The episode terminates on success, or if the motion fails."""
        poses, episode = _check_action(action), self.episode
        episode.world.frame_callback = self._emit_frame if self.frame_callback else None
        reward = episode.step(poses)
        terminated = episode.progress.success or bool(episode.failure)
        truncated = self.step_limit is not None and len(episode.actions) >= episode.max_steps
        return self._current_observation(), reward, terminated, truncated, self._info()

    def _info(self) -> Info:
        """Return the `info` of the current state."""
        episode, world = self.episode, self.episode.world
        objects = {}
        for body_id, pose, body in zip(world.body_ids, world.pose_vectors(), world.bodies, strict=True):
            position, xyzw = pose[:3].copy(), pose[3:].copy()
            objects[str(body_id)] = {"position": position, "rotation": xyzw, "dimensions": body.model.size}
        return {
            "success": episode.progress.success,
            "score": episode.progress.score,
            "failure": episode.failure,
            "lang_goal": episode.instruction,
            "objects": objects,
            **({"assets": self._options.assets.kind} if self._task.takes_assets else {}),
        }

    def _restored_info(self) -> Info:
        """Return what a recording that begins at a restore keeps in place of the reset's info."""
        return {"lang_goal": self.episode.instruction}

    def _current_observation(self) -> Floats:
        poses = self.episode.world.pose_vectors().ravel()
        return np.pad(poses, (0, self._task.max_objects * 7 - len(poses)))

    def expert(self, repeat: int) -> Callable[[], dict[str, Floats]]:
        return lambda: expert_action(self.episode)

    def set_up_rendering(self, renderer: str, camera: CameraId, size: tuple[int, int]) -> None:
        if renderer != self.renderer:  # PyBullet gets visual shapes only if it is the renderer
            self._drop_episode()
        super().set_up_rendering(renderer, camera_name("front" if camera is None else camera), size)

    def _updated_renderer(self) -> RavensRenderer:
        """Return the renderer, with the current state loaded into it."""
        if self._renderer is None:
            self._renderer = BulletRenderer() if self.renderer == "native" else RavensFastRenderer()
        self._renderer.update_scene(self.episode.world)
        return self._renderer

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        for camera in render_spec.cameras:
            camera_name(camera)

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        renderer = self._updated_renderer()
        cameras = [get_camera(camera_name(camera), render_spec.size) for camera in render_spec.cameras]
        return render_spec.join([renderer.render_rgb(camera) for camera in cameras])

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: tuple[int, int]) -> Sensors:
        self._sensor_names, self._sensor_size = [camera_name(c) for c in cameras or AGENT_CAMERAS], size
        return Sensors(sensor_spaces((len(self._sensor_names), *size), self._options), self._read_sensors)

    def _read_sensors(self) -> dict[str, Any]:
        cameras = [get_camera(name, self._sensor_size) for name in self._sensor_names]
        return read_sensors(self._updated_renderer(), cameras, self._options)

    def camera_parameters(self) -> dict[str, dict[str, Any]]:
        """Return the parameters of the cameras behind `color` and `depth`.

        Returns:
            By each camera's name: `image_size`, `intrinsics`, `position`, `rotation` (xyzw, with z forward
            and y down), `zrange` and `orthographic`.
        """
        return {name: parameters_of(get_camera(name, self._sensor_size)) for name in self._sensor_names}

    def state_dict(self) -> dict[str, Any]:
        """Return the scene's seed and the actions so far.

        PyBullet saves no constraints or sleep states, so only a replay restores an episode exactly.
        """
        if self._episode is None:
            return dict(self._pending_state)
        return {"seed": self._episode.seed, "actions": np.reshape(self._episode.actions, (-1, 2, 7))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._episode, self._pending_state = None, {"seed": state["seed"], "actions": state["actions"]}

    def _drop_episode(self) -> None:
        """Free the episode and the renderer, keeping the state from which they can be rebuilt."""
        self._pending_state, self._episode, self._renderer = self.state_dict(), None, None

    def close(self) -> None:
        """Disconnect from PyBullet. If the env is used again, it reconnects and replays its episode."""
        self._drop_episode()
        if self._client:
            self._client.close()
            self._client = None

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_rebuilding((self._name, self._given_options), "_sensor_names", "_sensor_size")

    def __str__(self) -> str:
        return f"<Ravens {self._name}>"
