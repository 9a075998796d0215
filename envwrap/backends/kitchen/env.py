"""The kitchen's backend: its options, and the physics under its rules."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.backends.checks import check_reset_options
from envwrap.backends.kitchen.goals import goal_names
from envwrap.backends.kitchen.model import CAMERA, START_QPOS, shared_model
from envwrap.backends.kitchen.rules import JOINTS, POSITIONS, KitchenRules
from envwrap.backends.mujoco.live_edits import apply_pending_edits, refuse_reloaded_physics
from envwrap.backends.mujoco.simulator import MujocoSimulator, physics_for
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step
from envwrap.core.checks import check_choice
from envwrap.core.spaces import unbounded

SUBSTEPS = 40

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
        self._arguments = (goal_names(goals), reward, mode, noise)
        physics = physics_for(shared_model())
        control_step = SUBSTEPS * physics.timestep()
        dense = reward == "dense" if reward else mode == "train"
        self._rules = KitchenRules(self._arguments[0], dense, mode == "eval", noise, control_step)

        super().__init__(physics, control_step, physics.model.ptr.camera(CAMERA).id)
        self.action_space = spaces.Box(-1.0, 1.0, (JOINTS,), np.float64)
        # The slots for a goal are always 0. They keep the layout of D4RL's and GenRL's data.
        self.entries = {"robot": (JOINTS,), "objects": (POSITIONS - JOINTS,), "goal": (POSITIONS,)}
        self.observation_space = unbounded((2 * POSITIONS,))

    @property
    def goals(self) -> tuple[str, ...]:
        """The names of the goals."""
        return self._rules.goals

    @goals.setter
    def goals(self, goals: tuple[str, ...]) -> None:
        self._rules.goals = goals

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Put the arm and the objects in their fixed start pose, with no goal done."""
        check_reset_options(options)
        super().reset(seed=seed)
        refuse_reloaded_physics(self)
        self.physics.reset()
        self.physics.data.qpos[:] = START_QPOS
        self.physics.forward()
        self._rules.start(self.physics.data.qpos, self.np_random)
        return self._rules.observation(), self._rules.info()

    def step(self, action: Floats) -> Step:
        """Move the joints' targets by the action, simulate, and reward the goals that were not done yet."""
        refuse_reloaded_physics(self)
        self.physics.set_control(self._rules.controls(action))
        self.advance(SUBSTEPS)
        return self._rules.finish_step(self.physics.data.qpos, self.np_random)

    def _current_observation(self) -> Floats:
        return self._rules.observation()

    def state_dict(self) -> dict[str, Any]:
        apply_pending_edits(self.physics)
        return {**super().state_dict(), "seen": self._rules.noisy_qpos, "done": self._rules.goals_done.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._rules.noisy_qpos, self._rules.goals_done = state["seen"].copy(), state["done"].copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_rebuilding(self._arguments)

    def __str__(self) -> str:
        return f"<Kitchen {', '.join(self.goals)}>"
