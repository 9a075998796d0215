"""The wrapper that stacks the latest observations."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envwrap.core.batch import EnvBatch, Info, Step
from envwrap.core.checks import check_int
from envwrap.core.simulator import Env
from envwrap.core.spaces import channel_axis, is_embedding, with_channel_axis
from envwrap.core.stacking import stacking_layout
from envwrap.core.tree import KeyPath, get_in, leaves, set_in
from envwrap.wrappers.base import Wrapper


class _EntryHistory:
    """The latest frames of one entry of the observation, for each env."""

    def __init__(self, path: KeyPath, box: spaces.Box, count: int, batch: EnvBatch) -> None:
        self.path, self._count, self._batch = path, count, batch
        channels = channel_axis(box)
        shape, self._axis = stacking_layout(box.shape, channels)
        self._new_axis = shape != box.shape
        self._all_but_oldest = (..., slice(shape[self._axis], None), *[slice(None)] * (-self._axis - 1))
        low, high = (np.concatenate([end.reshape(shape)] * count, self._axis) for end in (box.low, box.high))
        self.space = spaces.Box(low, high, dtype=box.dtype)
        if channels is not None:
            with_channel_axis(self.space, channels)
        self.frames = np.zeros(batch.shape + low.shape, box.dtype)

    def add(self, frame: NDArray[Any], first: bool) -> NDArray[Any]:
        """Add a frame for the current envs, and return their stacks. An episode's first frame fills them."""
        env_ids = self._batch.env_ids
        frame = np.expand_dims(frame, self._axis) if self._new_axis else frame
        parts = [frame] * self._count if first else [self.frames[env_ids][self._all_but_oldest], frame]  # type: ignore[index]
        self.frames[env_ids] = joined = np.concatenate(parts, self._axis, dtype=self.frames.dtype)
        return joined


class FrameStack(Wrapper):
    """Joins each observation with those before it, oldest first.

    Images join along their channels, and vectors end to end. Other arrays get a new first axis. An episode
    starts with its first observation repeated. Embeddings, and entries that are not a Box, are left as they
    are.

    Args:
        env: The env to wrap.
        count: The number of observations in a stack.

    Raises:
        ValueError: If `count` is less than 1, or the observation has nothing to stack.
    """

    supports_batch = True

    def __init__(self, env: Env, count: int) -> None:
        super().__init__(env)
        count = check_int("frame_stack", count)
        self._stacks = [
            _EntryHistory(path, leaf, count, self.env_batch)
            for path, leaf in leaves(env.observation_space)
            if isinstance(leaf, spaces.Box) and not is_embedding(path)
        ]
        if not self._stacks:
            raise ValueError(f"frame_stack needs array observations; got {env.observation_space}.")
        for stack in self._stacks:
            self.observation_space = set_in(self.observation_space, stack.path, stack.space)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._add(observation, first=True), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._add(observation, first=False), reward, terminated, truncated, info

    def _add(self, observation: Any, first: bool) -> Any:
        for stack in self._stacks:
            observation = set_in(observation, stack.path, stack.add(get_in(observation, stack.path), first))
        return observation

    def _current_observation(self) -> Any:
        observation = super()._current_observation()
        for stack in self._stacks:
            observation = set_in(observation, stack.path, stack.frames[self.env_batch.env_ids].copy())
        return observation

    def state_dict(self) -> dict[str, Any]:
        return {"frames": [stack.frames[self.env_batch.env_ids].copy() for stack in self._stacks]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for stack, frames in zip(self._stacks, state["frames"], strict=True):
            stack.frames[self.env_batch.env_ids] = frames
