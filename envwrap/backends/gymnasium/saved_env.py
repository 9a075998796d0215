"""The layer that saves and restores a Gymnasium env with all its own wrappers."""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from envwrap.backends.gymnasium.objects import Originals
from envwrap.backends.gymnasium.state import StateReader, StateWriter
from envwrap.core.batch import Info, Step
from envwrap.core.simulator import Env

_RandomState = dict[str, Any]


def _global_state() -> _RandomState:
    return dict(np.random.get_state(legacy=False))


def _position(state: _RandomState) -> str:
    """Return a value that changes with each draw from a generator."""
    inner = {name: np.asarray(part).tobytes() for name, part in state["state"].items()}
    return str((inner, state["has_gauss"]))


class SavedEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Holds the state of all the layers inside it, in a form that a recording can store.

    Args:
        env: The env, before its first reset if possible.
        isolated: Whether to make an env that ignores its seed repeat itself too. Its resets then draw from a
            private stream in the place of NumPy's global one, and so do its steps if its resets use that.
    """

    state_name = "Gymnasium"
    holds_inner_state = True

    def __init__(self, env: Env, isolated: bool) -> None:
        super().__init__(env)
        self._isolated = isolated
        for name in ("observation_space", "action_space"):
            # OGBench makes new spaces whenever they are read, and builds its model or renders to do so.
            if isinstance(getattr(type(env.unwrapped), name, None), property):
                setattr(self, name, getattr(env, name))
        self._originals = Originals(env)
        self._stream: _RandomState | None = None  # None while the env is not known to draw from it

    @contextlib.contextmanager
    def _drawing_from(self, stream: _RandomState) -> Iterator[None]:
        """Put a state in the place of NumPy's global one, and keep it afterwards if the env uses it."""
        callers = _global_state()
        if callers["bit_generator"] != stream["bit_generator"]:  # the caller has replaced the generator
            yield
            return
        np.random.set_state(stream)
        try:
            yield
        finally:
            after = _global_state()
            self._stream = after if self._stream or _position(after) != _position(stream) else None
            np.random.set_state(callers)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if not self._isolated:
            return self.env.reset(seed=seed, options=options)
        if seed is not None:
            # Meta-World ignores the seed, and OGBench takes random actions to make its goals.
            self.unwrapped.np_random = np.random.default_rng(seed)
            self.unwrapped.action_space.seed(seed)
            self._stream = None
        stream = self._stream or dict(np.random.RandomState(np.random.MT19937(seed)).get_state(legacy=False))
        with self._drawing_from(stream):
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        if self._stream is None:
            return self.env.step(action)
        with self._drawing_from(self._stream):
            return self.env.step(action)

    @property
    def declares_state(self) -> bool:
        """Whether a recording can store its present state."""
        try:
            StateReader(self._originals, for_recording=True).read(self.env)
        except TypeError:
            return False
        return True

    def state_dict(self) -> dict[str, Any]:
        """Return the env's state. Raise TypeError if it holds something that cannot be copied."""
        return {**StateReader(self._originals).read(self.env), "global_random": self._stream}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        StateWriter(self._originals).write(self.env, state)
        self._stream = state["global_random"]

    def __getstate__(self) -> dict[str, Any]:
        """Add the state to a copy, since many envs copy only the arguments of their constructor."""
        state = None
        with contextlib.suppress(TypeError):
            state = self.state_dict()
        return {"env": self.env, "isolated": self._isolated, "state": state}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        SavedEnv.__init__(self, saved["env"], saved["isolated"])
        if saved["state"]:
            self.load_state_dict(saved["state"])
