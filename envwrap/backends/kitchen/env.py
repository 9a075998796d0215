"""The kitchen's backend: its control, noise and rewards."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.backends.checks import check_reset_options
from envwrap.backends.kitchen.goals import GOALS, goal_names
from envwrap.backends.kitchen.model import CAMERA, START_QPOS, shared_model
from envwrap.backends.mujoco.simulator import MujocoSimulator, physics_for
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step
from envwrap.core.checks import check_choice
from envwrap.core.spaces import unbounded

_JOINTS, _POSITIONS = 9, len(START_QPOS)
_SUBSTEPS = 40
_MAX_SPEED = 2.0  # of a joint's target
# The limits of the joints' targets.
_LOWEST = np.array([-2.9, -1.8, -2.9, -3.1, -2.9, 0.0, -2.9, 0.0, 0.0])
_HIGHEST = np.array([2.9, 1.8, 2.9, 0.0, 2.9, 3.8, 2.9, 0.04, 0.04])
# For each entry of qpos.
_NOISE_SCALES = np.repeat([0.1, 0.005, 0.0005, 0.005, 0.1, 0.005, 0.1, 0.005], [9, 2, 6, 3, 3, 3, 3, 1])
_DEFAULT_GOALS = ("microwave", "kettle", "light", "slide")


class Kitchen(MujocoSimulator):
    """The Franka Kitchen. An action is the robot's 9 joint velocities, in [-1, 1].

    Args:
        goals: What there is to do. The reward is the sum over the goals that are not done yet.
        reward: "dense" or "sparse". None means dense in training and sparse in evaluation.
        mode: "train", or "eval" to terminate when every goal is done.
        noise: Scales the noise on the measured positions.
    """

    def __init__(
        self,
        goals: Sequence[str] = _DEFAULT_GOALS,
        reward: str | None = None,
        mode: str = "train",
        noise: float = 0.1,
    ) -> None:
        check_choice("mode", mode, ("train", "eval"))
        if reward is not None:
            check_choice("reward", reward, ("dense", "sparse"))
        is_number = isinstance(noise, int | float | np.number) and not isinstance(noise, bool)
        if not (is_number and 0 <= noise < math.inf):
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
        self.entries = {"robot": (_JOINTS,), "objects": (_POSITIONS - _JOINTS,), "goal": (_POSITIONS,)}
        self.observation_space = unbounded((2 * _POSITIONS,))
        self._noisy_qpos = START_QPOS.copy()
        self._goals_done = np.zeros(len(self.goals), bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Put the arm and the objects in their fixed start pose, with no goal done."""
        check_reset_options(options)
        super().reset(seed=seed)
        self.physics.reset()
        self.physics.data.qpos[:] = START_QPOS
        self.physics.forward()
        self._goals_done[:] = False
        self._measure()
        return self._current_observation(), self._info()

    def step(self, action: Floats) -> Step:
        """Move the joints' targets by the action, simulate, and reward the goals that were not done yet."""
        target = self._noisy_qpos[:_JOINTS] + _MAX_SPEED * action * self._control_step
        self.physics.set_control(target.clip(_LOWEST, _HIGHEST))
        self.advance(_SUBSTEPS)
        self._measure()
        reward = 0.0
        for index in np.flatnonzero(~self._goals_done):
            first, wanted, threshold = GOALS[self.goals[index]]
            distance = math.dist(self._noisy_qpos[first : first + len(wanted)], wanted)
            self._goals_done[index] = distance < threshold
            reward += -distance if self._dense else float(distance < threshold)
        info = self._info()
        return self._current_observation(), reward, self._ends_on_success and info["success"], False, info

    def _measure(self) -> None:
        """Measure the positions with noise. Observations, control and rewards all use the result."""
        noise = self._noise * self.np_random.uniform(-1.0, 1.0, _POSITIONS)
        self._noisy_qpos = self.physics.data.qpos + noise

    def _info(self) -> Info:
        return {"success": bool(self._goals_done.all()), "goals_done": self._goals_done.copy()}

    def _current_observation(self) -> Floats:
        return np.concatenate([self._noisy_qpos, np.zeros(_POSITIONS)])

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "seen": self._noisy_qpos, "done": self._goals_done}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._noisy_qpos, self._goals_done = state["seen"].copy(), state["done"].copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_rebuilding(self._arguments)

    def __str__(self) -> str:
        return f"<Kitchen {', '.join(self.goals)}>"
