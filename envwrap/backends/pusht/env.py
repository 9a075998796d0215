"""The PushT environment."""

import cmath
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envwrap.backends.checks import check_reset_options
from envwrap.backends.pusht import geometry
from envwrap.backends.pusht.expert import PushTExpert
from envwrap.backends.pusht.geometry import CENTER_OF_GRAVITY, GOAL, SIDE, SUCCESS_COVERAGE
from envwrap.backends.pusht.physics import SUBSTEPS, TIMESTEP, PushTPhysics
from envwrap.backends.pusht.renderer import PushTRenderer
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step
from envwrap.core.checks import CameraId, check_float
from envwrap.core.simulator import RenderSpec, Simulator
from envwrap.core.spaces import unbounded


def _check_positions(name: str, value: object, fields: Sequence[str]) -> list[float]:
    """Return `value` as one float for each name in `fields`, or raise ValueError.

    The last is an angle. The others are positions, which must lie in the arena.
    """
    try:
        numbers = np.array(value, float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != (len(fields),):
        raise ValueError(f"{name} must be {len(fields)} numbers ({', '.join(fields)}); got {value!r}.")
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite; got {value!r}.")
    if (numbers[:-1] < 0).any() or (numbers[:-1] > SIDE).any():
        raise ValueError(f"{name} is outside the arena, whose positions run from 0 to {SIDE}; got {value!r}.")
    return list(map(float, numbers))


def _agent_position(state: Floats) -> Floats:
    return state[:2].copy()


def _keypoints(state: Floats) -> Floats:
    return geometry.to_world(geometry.KEYPOINTS, *state[2:]).view(float).reshape(-1, 2)


def _corners(state: Floats) -> Floats:
    return geometry.to_world(geometry.CORNERS, *state[2:]).view(float)


class PushTEnv(Simulator):
    """PushT, with gym-pusht's physics and seeds.

    An action is the point that the agent is pulled towards. The state is the agent's x and y, and the block's
    x, y and angle. `goal` is the pose that the block must cover. `expert_speed` scales the expert's speed.
    """

    dict_has_pixels = True

    def __init__(self, goal: Sequence[float] = GOAL, expert_speed: float = 1.0) -> None:
        self._expert_speed = check_float("expert_speed", expert_speed, 0.1, 2)
        self.goal = tuple(_check_positions("goal", goal, ("x", "y", "angle")))
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / (SUBSTEPS * TIMESTEP))}
        self.render_mode = "rgb_array"
        self.action_space = spaces.Box(0, SIDE, (2,), np.float64)
        # The agent can force the block through a wall.
        low, high = np.array([0, 0, -np.inf, -np.inf, 0]), np.array([SIDE, SIDE, np.inf, np.inf, math.tau])
        self.observation_space = spaces.Box(low, high, dtype=np.float64)
        self.entries = {"state": (5,)}
        self.derived_entries = {
            "agent_pos": (self.action_space, _agent_position),
            "keypoints": (unbounded((9, 2)), _keypoints),
            "environment_state": (unbounded((16,)), _corners),
        }
        self._renderers: dict[RenderSpec, PushTRenderer] = {}
        # The kernel's memory, whose addresses are looked up once: the block's pose, the goal's, the coverage.
        self._poses = np.array([*self.goal, *self.goal, 0.0])
        self._coverage_arguments = [self._poses[index:].ctypes.data for index in (0, 3, 6)]
        self._start_episode([SIDE / 2, SIDE - 50, *self.goal])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        """Start from a random state, or from `options["state"]`."""
        state = check_reset_options(options, "state").get("state")
        if state is not None:
            state = _check_positions("state", state, ("agent x", "agent y", "block x", "block y", "angle"))
        super().reset(seed=seed)
        self._start_episode(state or self._random_state())
        return self._current_observation(), self._info(contacts=0)

    def _random_state(self) -> list[float]:
        """Draw a start as gym-pusht does: it places the block, then turns it about its centre of gravity."""
        agent = [float(self.np_random.integers(50, 450)) for _ in range(2)]
        block = complex(self.np_random.integers(100, 400), self.np_random.integers(100, 400))
        angle = float(self.np_random.uniform(-np.pi, np.pi))
        block += CENTER_OF_GRAVITY * (1 - cmath.rect(1.0, angle))
        return [*agent, block.real, block.imag, angle]

    def _start_episode(self, state: list[float]) -> None:
        """Build new physics in a state, since pymunk's contact caches cannot be cleared."""
        self.physics = PushTPhysics(state)
        self._start = state
        self._targets: list[complex] = []
        self.block_pose = self.physics.block_pose()

    def step(self, action: Floats) -> Step:
        """Move the agent towards a target. The reward is the coverage, as a share of what success needs."""
        self._targets.append(complex(*action))
        contacts = self.physics.step(self._targets[-1])
        self.block_pose = self.physics.block_pose()
        info = self._info(contacts)
        reward = min(info["coverage"] / SUCCESS_COVERAGE, 1.0)
        return self._current_observation(), reward, info["success"], False, info

    def _info(self, contacts: int) -> Info:
        """Compute how much of the goal the block covers, and return the `info` of the present state."""
        self._poses[:3] = self.block_pose
        geometry.coverage_kernel.call(*self._coverage_arguments, 1)
        coverage = self._poses.item(6)
        return {"success": coverage > SUCCESS_COVERAGE, "coverage": coverage, "n_contacts": contacts}

    def _current_observation(self) -> Floats:
        agent, (x, y, angle) = self.physics.position, self.block_pose
        return np.array([agent.real, agent.imag, x, y, angle % math.tau])

    def set_up_rendering(self, renderer: str, camera: CameraId, size: tuple[int, int]) -> None:
        if renderer != "fast":
            raise ValueError('PushT has one renderer, "fast", which imitates the original.')
        super().set_up_rendering(renderer, camera, size)
        self._check_cameras([camera])

    def _check_cameras(self, cameras: Sequence[CameraId]) -> None:
        if list(cameras) not in ([None], [0]):
            raise ValueError(f"Unknown camera in {list(cameras)}: PushT has one, 0.")

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        self._check_cameras(render_spec.cameras)
        self._renderers[render_spec] = PushTRenderer(self.goal, render_spec.size, render_spec.channels_last)

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        if render_spec not in self._renderers:
            self.prepare_rendering(render_spec)
        return self._renderers[render_spec].render(self.physics.position, self.block_pose)

    def expert(self, repeat: int) -> Callable[[], Floats]:
        return PushTExpert(self, repeat, self._expert_speed)

    def state_dict(self) -> dict[str, Any]:
        """Return the episode's start and actions: pymunk hides its caches, so only a replay is exact."""
        return {"start": list(self._start), "targets": np.array(self._targets, complex).view(float)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._start_episode(list(state["start"]))
        for target in np.reshape(state["targets"], (-1, 2)):
            self.step(target)

    def __reduce__(self) -> tuple[object, ...]:
        return self._reduce_by_rebuilding((self.goal, self._expert_speed))

    def __str__(self) -> str:
        return "<PushT>"
