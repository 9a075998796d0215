"""A task's scripted policy, acting through a stack."""

from typing import Any

from envwrap.core.batch import Info
from envwrap.core.simulator import Env, Simulator
from envwrap.wrappers.action_repeat import ActionRepeat
from envwrap.wrappers.base import Wrapper, layers


class StackExpert:
    """Called as `policy(obs, info)`."""

    def __init__(self, env: Env) -> None:
        *outer, backend = layers(env)
        self._layers = [layer for layer in reversed(outer) if isinstance(layer, Wrapper)]
        repeat = 1
        for layer in outer:
            if not isinstance(layer, Wrapper) and layer.action_space != layer.env.action_space:
                raise ValueError(
                    f"The expert cannot act through {type(layer).__name__}, which changes actions."
                )
            repeat *= layer.repeat if isinstance(layer, ActionRepeat) else 1
        act = backend.expert(repeat) if isinstance(backend, Simulator) else None
        if act is None:
            raise ValueError(f"{backend} has no expert.")
        self._act = act

    def __call__(self, observation: Any = None, info: Info | None = None) -> Any:
        action = self._act()
        for layer in self._layers:
            action = layer._action_for(action)
        return action
