"""Taking a sequence of actions in one step, and observing a short history."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from envwrap.core.batch import Info, Step
from envwrap.core.checks import check_int
from envwrap.core.simulator import Env, Simulator
from envwrap.core.spaces import ARRAY_SPACES, Space, is_embedding
from envwrap.core.tree import KeyPath, get_in, leaves, map_leaves, set_in
from envwrap.wrappers.action_repeat import merge_steps
from envwrap.wrappers.base import Wrapper


def _with_first_axis(space: Space, paths: list[KeyPath], count: int) -> Any:
    """Return a space whose leaves at `paths` have a new first axis of length `count`."""
    for path in paths:
        space = set_in(space, path, batch_space(get_in(space, path), count))
    return space


class ActionChunk(Wrapper):
    """Takes several actions in one step, and shows the env's last few observations, oldest first.

    Both lie along a new first axis. An episode starts with its first observation repeated, and its end cuts a
    chunk short. Rewards add up as in `ActionRepeat`.

    Args:
        env: The env to wrap.
        obs_steps: How many observations are shown.
        action_steps: How many actions a step takes.

    Raises:
        ValueError: A count is not a positive integer, or the actions are not arrays.
    """

    def __init__(self, env: Env, obs_steps: int = 2, action_steps: int = 8) -> None:
        super().__init__(env)
        self.obs_steps = check_int("obs_steps", obs_steps)
        self.action_steps = check_int("action_steps", action_steps)
        acted = dict(leaves(env.action_space))
        if not all(isinstance(leaf, ARRAY_SPACES) for leaf in acted.values()):
            raise ValueError(f"action_chunk needs actions that are arrays; got {env.action_space}.")
        self._paths = [
            path
            for path, leaf in leaves(env.observation_space)
            if isinstance(leaf, ARRAY_SPACES) and not is_embedding(path)
        ]
        self.observation_space = _with_first_axis(env.observation_space, self._paths, self.obs_steps)
        self.action_space = _with_first_axis(env.action_space, list(acted), self.action_steps)
        spaces = [get_in(self.observation_space, path) for path in self._paths]
        self._history = [np.zeros(space.shape, space.dtype) for space in spaces]

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        for path, rows in zip(self._paths, self._history, strict=True):
            rows[:] = get_in(observation, path)
        return self._with_history(observation), info

    def step(self, action: Any) -> Step:
        result = merge_steps(self._take(action, index) for index in range(self.action_steps))
        return self._with_history(result[0]), *result[1:]

    def _take(self, actions: Any, index: int) -> Step:
        """Take the action at `index` of a chunk, and add its observation to the history."""
        backend = self.unwrapped
        if index and isinstance(backend, Simulator) and backend.frame_callback:
            backend.frame_callback()  # a video shows the states inside a chunk too
        result: Step = self.env.step(
            map_leaves(lambda _, rows: np.array(rows)[index], self.env.action_space, actions)
        )
        for path, rows in zip(self._paths, self._history, strict=True):
            rows[:-1], rows[-1] = rows[1:], get_in(result[0], path)
        return result

    def _with_history(self, observation: Any) -> Any:
        """Return an observation with each array replaced by a copy of its history."""
        for path, rows in zip(self._paths, self._history, strict=True):
            observation = set_in(observation, path, rows.copy())
        return observation

    def _current_observation(self) -> Any:
        return self._with_history(super()._current_observation())

    def _invert_action(self, inner: Any) -> Any:
        if self.action_steps > 1:
            raise ValueError("An expert gives one action at a time, so it cannot act through action_chunk.")
        return map_leaves(lambda _, part: np.array([part]), self.env.action_space, inner)

    def state_dict(self) -> dict[str, Any]:
        return {"history": [rows.copy() for rows in self._history]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for rows, saved in zip(self._history, state["history"], strict=True):
            rows[:] = saved
