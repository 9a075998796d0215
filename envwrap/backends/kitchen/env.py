"""The kitchen environment: its control law, noise and rewards."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.backends.arrays import Floats, unbounded
from envwrap.backends.checks import reset_options
from envwrap.backends.kitchen.goals import GOALS, goal_names
from envwrap.backends.kitchen.model import CAMERA, START, shared_model
from envwrap.backends.mujoco.simulator import MujocoSimulator, physics_for
from envwrap.core.batch import Info, Step
from envwrap.core.checks import check_choice

_JOINTS = 9
_SUBSTEPS = 40
_TOP_SPEED = 2.0  # of a joint's target
_LOWEST = np.array([-2.9, -1.8, -2.9, -3.1, -2.9, 0.0, -2.9, 0.0, 0.0])
_HIGHEST = np.array([2.9, 1.8, 2.9, 0.0, 2.9, 3.8, 2.9, 0.04, 0.04])
_NOISE_SCALES = np.repeat([0.1, 0.005, 0.0005, 0.005, 0.1, 0.005, 0.1, 0.005], [9, 2, 6, 3, 3, 3, 3, 1])
_USUAL_GOALS = ("microwave", "kettle", "light", "slide")


class Kitchen(MujocoSimulator):
    def __init__(
        self,
        goals: Sequence[str] = _USUAL_GOALS,
        reward: str | None = None,
        mode: str = "train",
        noise: float = 0.1,
    ) -> None:
        check_choice("mode", mode, ("train", "eval"))
        if reward is not None:
            check_choice("reward", reward, ("dense", "sparse"))
        if (
            isinstance(noise, bool)
            or not isinstance(noise, int | float | np.number)
            or not 0 <= noise < math.inf
        ):
            raise ValueError(f"noise must be a number, at least 0; got {noise!r}.")
        self.goals = goal_names(goals)
        self._arguments = (self.goals, reward, mode, noise)
        self._ends_on_success = mode == "eval"
        self._dense = reward == "dense" if reward else mode == "train"
        self._noise = _NOISE_SCALES * noise

        physics = physics_for(shared_model())
        self._control_step = _SUBSTEPS * physics.timestep()
        super().__init__(physics, self._control_step, physics.model.ptr.camera(CAMERA).id)
        self.action_space = spaces.Box(-1.0, 1.0, (_JOINTS,), np.float64)
        # The slots for a goal are always 0. They keep the layout of D4RL's and GenRL's data.
        self.entries = {"robot": (_JOINTS,), "objects": (len(START) - _JOINTS,), "goal": (len(START),)}
        self.observation_space = unbounded((2 * len(START),))
        self._seen = START.copy()
        self._done = np.zeros(len(self.goals), bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        reset_options(options)
        super().reset(seed=seed)
        self.physics.reset()
        self.physics.data.qpos[:] = START
        self.physics.forward()
        self._done[:] = False
        self._look()
        return self._current_observation(), self._info()

    def step(self, action: Any) -> Step:
        target = self._seen[:_JOINTS] + _TOP_SPEED * action * self._control_step
        self.physics.set_control(target.clip(_LOWEST, _HIGHEST))
        self.advance(_SUBSTEPS)
        self._look()
        reward = 0.0
        for index in np.flatnonzero(~self._done):
            first, wanted, threshold = GOALS[self.goals[index]]
            distance = math.dist(self._seen[first : first + len(wanted)], wanted)
            self._done[index] = distance < threshold
            reward += -distance if self._dense else float(distance < threshold)
        info = self._info()
        return self._current_observation(), reward, self._ends_on_success and info["success"], False, info

    def _look(self) -> None:
        """Control and rewards both go by the noisy positions."""
        self._seen = self.physics.data.qpos + self._noise * self.np_random.uniform(-1.0, 1.0, len(START))

    def _info(self) -> Info:
        return {"success": bool(self._done.all()), "goals_done": self._done.copy()}

    def _current_observation(self) -> Floats:
        return np.concatenate([self._seen, np.zeros(len(START))])

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "seen": self._seen, "done": self._done}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._seen, self._done = state["seen"].copy(), state["done"].copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_rebuilding(self._arguments)

    def __str__(self) -> str:
        return f"<Kitchen {', '.join(self.goals)}>"
