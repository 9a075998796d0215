"""Taking a sequence of actions in one step, and observing a short history."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from envwrap.core.batch import Info, Step
from envwrap.core.checks import check_float, check_int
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


def _mean_by_age(predictions: Sequence[Any], steps: int, decay: float) -> Any:
    """Return the first `steps` rows, each the weighted mean of the predictions that reach that far."""
    means = np.empty_like(predictions[-1][:steps])
    for step in range(steps):
        candidates = [rows[step] for rows in predictions if step < len(rows)]
        exponents = -decay * np.arange(len(candidates))
        means[step] = np.average(candidates, axis=0, weights=np.exp(exponents - exponents.max()))
    return means


class ActionChunk(Wrapper):
    """Takes several actions in one step, and shows the env's last few observations, oldest first.

    Both lie along a new first axis. An episode starts with its first observation repeated, and its end cuts a
    chunk short. Rewards add up as in `ActionRepeat`.

    Args:
        env: The env to wrap.
        obs_steps: How many observations are shown.
        action_steps: How many actions a step takes.
        predict_steps: How many actions a step is given, by default `action_steps`. The first is the one for
            the present state. Those that are not taken are dropped, unless there is an `ensemble`.
        ensemble: Take the mean of all predictions that have been made for a step, as ACT does. The i-th
            oldest has the weight `exp(-ensemble * i)`, so 0 weighs all alike.

    Raises:
        ValueError: A count is not a positive integer, fewer actions are predicted than taken, or the actions
            are not arrays. An ensemble needs `predict_steps`, and actions of a floating type.
    """

    def __init__(
        self,
        env: Env,
        obs_steps: int = 2,
        action_steps: int = 8,
        predict_steps: int | None = None,
        ensemble: float | None = None,
    ) -> None:
        super().__init__(env)
        self.obs_steps = check_int("obs_steps", obs_steps)
        self.action_steps = check_int("action_steps", action_steps)
        acted = dict(leaves(env.action_space))
        if not all(isinstance(leaf, ARRAY_SPACES) for leaf in acted.values()):
            raise ValueError(f"action_chunk needs actions that are arrays; got {env.action_space}.")
        self.predict_steps = self.action_steps
        if predict_steps is not None:
            least = self.action_steps
            self.predict_steps = check_int(f"With action_steps={least}, predict_steps", predict_steps, least)
        self.ensemble = None if ensemble is None else check_float("ensemble", ensemble)
        if ensemble is not None:
            if predict_steps is None:
                raise ValueError("ensemble averages predictions that overlap, so it needs predict_steps.")
            if not all(isinstance(leaf, spaces.Box) and leaf.dtype.kind == "f" for leaf in acted.values()):
                raise ValueError(f"ensemble can only average floating actions; got {env.action_space}.")
        self._predictions: list[Any] = []
        """What is left of the earlier predictions, oldest first. Row 0 of each is for the present state."""
        self._paths = [
            path
            for path, leaf in leaves(env.observation_space)
            if isinstance(leaf, ARRAY_SPACES) and not is_embedding(path)
        ]
        self.observation_space = _with_first_axis(env.observation_space, self._paths, self.obs_steps)
        self.action_space = _with_first_axis(env.action_space, list(acted), self.predict_steps)
        shown = [get_in(self.observation_space, path) for path in self._paths]
        self._history = [np.zeros(space.shape, space.dtype) for space in shown]
        self._max_reward = -math.inf  # of one action in this episode, which `evaluate` reports

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        for path, rows in zip(self._paths, self._history, strict=True):
            rows[:] = get_in(observation, path)
        self._predictions, self._max_reward = [], -math.inf
        return self._with_history(observation), info

    def step(self, action: Any) -> Step:
        if self.ensemble is not None:
            action = self._ensembled(action, self.ensemble)
        result = merge_steps(self._take(action, index) for index in range(self.action_steps))
        return self._with_history(result[0]), *result[1:]

    def _ensembled(self, prediction: Any, decay: float) -> Any:
        """Add a prediction to the earlier ones, and return their mean for each action of this step."""
        space, taken = self.env.action_space, self.action_steps
        copied = map_leaves(lambda leaf, rows: np.array(rows, leaf.dtype), space, prediction)
        predictions = [*self._predictions, copied]
        means = map_leaves(lambda _, *parts: _mean_by_age(parts, taken, decay), space, *predictions)
        overlapping = (self.predict_steps - 1) // taken  # how many of them reach into the next step
        self._predictions = [
            map_leaves(lambda _, rows: rows[taken:], space, each)
            for each in predictions[max(len(predictions) - overlapping, 0) :]
        ]
        return means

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
        self._max_reward = max(self._max_reward, float(result[1]))
        return result

    def _with_history(self, observation: Any) -> Any:
        """Return an observation with each array replaced by a copy of its history."""
        for path, rows in zip(self._paths, self._history, strict=True):
            observation = set_in(observation, path, rows.copy())
        return observation

    def _current_observation(self) -> Any:
        return self._with_history(super()._current_observation())

    def _invert_action(self, inner: Any) -> Any:
        if self.predict_steps > 1:
            raise ValueError("An expert gives one action at a time, so it cannot act through action_chunk.")
        return map_leaves(lambda _, part: np.array([part]), self.env.action_space, inner)

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"history": [rows.copy() for rows in self._history]}
        return state if self.ensemble is None else state | {"predictions": list(self._predictions)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for rows, saved in zip(self._history, state["history"], strict=True):
            rows[:] = saved
        self._predictions = list(state.get("predictions", ()))
