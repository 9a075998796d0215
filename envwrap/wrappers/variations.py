"""The wrappers behind `randomize` and `distractions`. They say when to draw, and the backend says what."""

import pickle
import zlib
from typing import Any, Protocol

import numpy as np

from envwrap.core.batch import EnvId, Info, Step
from envwrap.core.simulator import Env, Simulator
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.recipes import find_recipe

RANDOMIZE_KEY = "randomize"


class _Variation(Protocol):
    """The backend's side of a wrapper here. It has a state for each env."""

    def state_of(self, env_id: EnvId) -> dict[str, Any]: ...
    def load_state_of(self, env_id: EnvId, state: dict[str, Any]) -> None: ...


class _Randomizer(_Variation, Protocol):
    """See `backends.mujoco.randomizer`."""

    def undo(self, env_id: EnvId) -> None: ...
    def draw(self, env_id: EnvId, generator: np.random.Generator, observation: Any) -> tuple[Any, Info]: ...


class _Distractions(_Variation, Protocol):
    """See `backends.mujoco.distractions`."""

    def start(self, env_id: EnvId, generator: np.random.Generator) -> None: ...
    def advance(self, env_id: EnvId, generator: np.random.Generator, steps: int) -> None: ...


class _Varying(Wrapper):
    """Gives each env a generator that follows from its seed, but is not the task's or another layer's."""

    state_name: str

    def __init__(self, env: Env, variation: _Variation) -> None:
        super().__init__(env)
        self._variation = variation
        self._generators = {env_id: np.random.default_rng() for env_id, _ in self.env_batch.each()}

    def _seed(self, env_id: EnvId, seed: int | None) -> None:
        if seed is not None:
            stream = np.random.SeedSequence(seed, spawn_key=[zlib.crc32(self.state_name.encode())])
            self._generators[env_id] = np.random.default_rng(stream)

    def state_dict(self) -> dict[str, Any]:
        env_id = self.env_batch.env_ids
        return {"random": self._generators[env_id].bit_generator.state, **self._variation.state_of(env_id)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        env_id = self.env_batch.env_ids
        self._generators[env_id].bit_generator.state = state["random"]
        self._variation.load_state_of(env_id, state)


class Randomize(_Varying):
    """Scales some of the model's values anew in each episode. It lies directly on the backend.

    The task chooses its starting state in the original model, so that the draws have no effect on that.
    """

    supports_batch = True
    state_name = "Randomize"
    _variation: _Randomizer

    def __init__(self, env: Env, randomizer: _Randomizer) -> None:
        super().__init__(env, randomizer)
        self._repeats_actions = getattr(env, "_repeats_actions", False)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Put the original values back, reset, and draw. The info has the factors."""
        batch = self.env_batch
        for env_id, row in batch.each():
            self._seed(env_id, batch.take(seed, row))
            self._variation.undo(env_id)
        observation, info = self.env.reset(seed=seed, options=options)
        info = dict(info)
        for env_id, row in batch.each():
            own, factors = self._variation.draw(
                env_id, self._generators[env_id], batch.take(observation, row)
            )
            batch.info_of(info, env_id)[RANDOMIZE_KEY] = factors
            if row == ():
                observation = own
            else:
                observation[row] = own
        backend = self.unwrapped
        return observation, backend.replace_sensor_info(info) if isinstance(backend, Simulator) else info

    def _step_many(self, action: Any, count: Any) -> Step:
        return self.env._step_many(action, count)  # type: ignore[attr-defined, no-any-return]


class Distract(_Varying):
    """Draws new distractions for each episode, and moves them on by `repeat` control steps at each step.

    It acts before the env does, since an env may render inside its own reset and step.
    """

    supports_batch = True
    state_name = "Distract"
    _variation: _Distractions

    def __init__(self, env: Env, distractions: _Distractions, repeat: int) -> None:
        super().__init__(env, distractions)
        self._repeat = repeat
        self._next_start: dict[str, Any] | int | None = None  # a state or a seed, in a replay

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        start, self._next_start = self._next_start, None
        if isinstance(start, dict):
            self.load_state_dict(start)
        else:
            for env_id, row in self.env_batch.each():
                self._seed(env_id, self.env_batch.take(seed, row) if start is None else start)
                self._variation.start(env_id, self._generators[env_id])
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        for env_id, _ in self.env_batch.each():
            self._variation.advance(env_id, self._generators[env_id], self._repeat)
        return self.env.step(action)


def distract_as_recorded(env: Env, start: dict[str, Any] | None, seed: int | None) -> None:
    """Make the distractions of an env's next reset depend only on a recorded episode's start and seed.

    They are the recorded ones if the env has the same setting.
    """
    distract = next((layer for layer in layers(env) if isinstance(layer, Distract)), None)
    if distract is None or start is None:  # without a start, the episode has a seed
        return
    recipe = find_recipe(env)
    if recipe and (start["recipe"] or {}).get("distractions") == recipe.keywords["distractions"]:
        distract._next_start = dict(start["layers"])[Distract.state_name]
    else:
        distract._next_start = zlib.crc32(pickle.dumps(start["layers"], 5)) if seed is None else seed
