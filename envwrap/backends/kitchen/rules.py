"""The kitchen's control, noise and rewards: all of an env but its physics."""

import math

import numpy as np

from envwrap.backends.kitchen.goals import GOALS
from envwrap.backends.kitchen.model import START_QPOS
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step

JOINTS, POSITIONS = 9, len(START_QPOS)

_MAX_SPEED = 2.0  # of a joint's target
# The limits of the joints' targets.
_LOWEST = np.array([-2.9, -1.8, -2.9, -3.1, -2.9, 0.0, -2.9, 0.0, 0.0])
_HIGHEST = np.array([2.9, 1.8, 2.9, 0.0, 2.9, 3.8, 2.9, 0.04, 0.04])
# For each entry of qpos.
_NOISE_SCALES = np.repeat([0.1, 0.005, 0.0005, 0.005, 0.1, 0.005, 0.1, 0.005], [9, 2, 6, 3, 3, 3, 3, 1])


class KitchenRules:
    """What one env has measured and done, and what follows from that. `Kitchen` explains the arguments.

    Attributes:
        noisy_qpos: The latest measured positions. Observations, control and rewards all use them.
        goals_done: A flag for each goal.
    """

    def __init__(
        self, goals: tuple[str, ...], dense: bool, ends_on_success: bool, noise: float, control_step: float
    ) -> None:
        self.goals, self._dense, self._ends_on_success = goals, dense, ends_on_success
        self._noise, self._control_step = _NOISE_SCALES * noise, control_step
        self.noisy_qpos = START_QPOS.copy()
        self.goals_done = np.zeros(len(goals), bool)

    def start(self, qpos: Floats, random: np.random.Generator) -> None:
        """Begin an episode at these positions, with no goal done."""
        self.goals_done[:] = False
        self._measure(qpos, random)

    def controls(self, action: Floats) -> Floats:
        """Return the joints' targets for an action."""
        target: Floats = self.noisy_qpos[:JOINTS] + _MAX_SPEED * action * self._control_step
        return target.clip(_LOWEST, _HIGHEST)

    def finish_step(self, qpos: Floats, random: np.random.Generator) -> Step:
        """Return the result of a step that led to these positions. It rewards the goals not done before."""
        self._measure(qpos, random)
        reward = 0.0
        for index in np.flatnonzero(~self.goals_done):
            first, wanted, threshold = GOALS[self.goals[index]]
            distance = math.dist(self.noisy_qpos[first : first + len(wanted)], wanted)
            self.goals_done[index] = distance < threshold
            reward += -distance if self._dense else float(distance < threshold)
        info = self.info()
        return self.observation(), reward, self._ends_on_success and info["success"], False, info

    def _measure(self, qpos: Floats, random: np.random.Generator) -> None:
        self.noisy_qpos = qpos + self._noise * random.uniform(-1.0, 1.0, POSITIONS)

    def info(self) -> Info:
        return {"success": bool(self.goals_done.all()), "goals_done": self.goals_done.copy()}

    def observation(self) -> Floats:
        return np.concatenate([self.noisy_qpos, np.zeros(POSITIONS)])
