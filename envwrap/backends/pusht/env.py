"""The PushT environment."""

import cmath
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envwrap.backends.arrays import Floats, unbounded
from envwrap.backends.checks import reset_options
from envwrap.backends.pusht.expert import Expert
from envwrap.backends.pusht.geometry import (
    CENTER_OF_GRAVITY,
    CORNERS,
    GOAL,
    KEYPOINTS,
    SIDE,
    SUCCESS,
    cover,
    placed,
)
from envwrap.backends.pusht.physics import SUBSTEPS, TIMESTEP, Table
from envwrap.backends.pusht.picture import Picture
from envwrap.core.batch import Info, Step
from envwrap.core.checks import CameraId
from envwrap.core.simulator import RenderSpec, Simulator


def _checked(name: str, value: Any, meaning: Sequence[str]) -> list[float]:
    """Positions, and then an angle."""
    try:
        numbers = np.array(value, float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != (len(meaning),):
        raise ValueError(f"{name} must be {len(meaning)} numbers ({', '.join(meaning)}); got {value!r}.")
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite; got {value!r}.")
    if (numbers[:-1] < 0).any() or (numbers[:-1] > SIDE).any():
        raise ValueError(f"{name} is outside the arena, whose positions run from 0 to {SIDE}; got {value!r}.")
    return numbers.tolist()  # type: ignore[no-any-return]


def _agent_position(state: NDArray[Any]) -> NDArray[Any]:
    return state[:2].copy()


def _keypoints(state: NDArray[Any]) -> NDArray[Any]:
    return placed(KEYPOINTS, *state[2:]).view(float).reshape(-1, 2)


def _corners(state: NDArray[Any]) -> NDArray[Any]:
    return placed(CORNERS, *state[2:]).view(float)


class PushT(Simulator):
    dict_has_pixels = True

    def __init__(self, goal: Sequence[float] = GOAL) -> None:
        self.goal = tuple(_checked("goal", goal, ("x", "y", "angle")))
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
        self._pictures: dict[RenderSpec, Picture] = {}
        self._poses = np.array([*self.goal, *self.goal, 0.0])  # the block's, the goal's, and the coverage
        self._cover_arguments = [self._poses[index:].ctypes.data for index in (0, 3, 6)]
        self._begin([SIDE / 2, SIDE - 50, *self.goal])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        state = reset_options(options, "state").get("state")
        if state is not None:
            state = _checked("state", state, ("agent x", "agent y", "block x", "block y", "angle"))
        super().reset(seed=seed)
        self._begin(state or self._random_state())
        return self._current_observation(), self._info(contacts=0)

    def _random_state(self) -> list[float]:
        """gym-pusht's draws. It turns the block about its centre of gravity after placing it."""
        agent = [float(self.np_random.integers(50, 450)) for _ in range(2)]
        block = complex(self.np_random.integers(100, 400), self.np_random.integers(100, 400))
        angle = float(self.np_random.uniform(-np.pi, np.pi))
        block += CENTER_OF_GRAVITY * (1 - cmath.rect(1.0, angle))
        return [*agent, block.real, block.imag, angle]

    def _begin(self, state: list[float]) -> None:
        self.table = Table(state)
        self._start = state
        self._targets: list[complex] = []
        self.block_pose = self.table.block_pose()

    def step(self, action: Any) -> Step:
        self._targets.append(complex(*action))
        contacts = self.table.step(self._targets[-1])
        self.block_pose = self.table.block_pose()
        info = self._info(contacts)
        return self._current_observation(), min(info["coverage"] / SUCCESS, 1.0), info["success"], False, info

    def _info(self, contacts: int) -> Info:
        self._poses[:3] = self.block_pose
        cover.call(*self._cover_arguments, 1)
        coverage = self._poses.item(6)
        return {"success": coverage > SUCCESS, "coverage": coverage, "n_contacts": contacts}

    def _current_observation(self) -> Floats:
        agent, (x, y, angle) = self.table.position, self.block_pose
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
        self._pictures[render_spec] = Picture(self.goal, render_spec.size, render_spec.channels_last)

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        if render_spec not in self._pictures:
            self.prepare_rendering(render_spec)
        return self._pictures[render_spec].draw(self.table.position, self.block_pose)

    def expert(self, repeat: int) -> Callable[[], Any]:
        return Expert(self, repeat)

    def state_dict(self) -> dict[str, Any]:
        """The episode so far: pymunk does not show its contact caches, so only a replay is exact."""
        return {"start": list(self._start), "targets": np.array(self._targets, complex).view(float)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._begin(list(state["start"]))
        for target in np.reshape(state["targets"], (-1, 2)):
            self.step(target)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_rebuilding((self.goal,))

    def __str__(self) -> str:
        return "<PushT>"
