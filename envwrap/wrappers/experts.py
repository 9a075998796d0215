"""A task's expert policy, acting through a stack of wrappers."""

import copy
from collections.abc import Callable
from typing import Any

from envwrap.core.batch import Info
from envwrap.core.simulator import Env, Simulator
from envwrap.wrappers.action_repeat import ActionRepeat
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.copy_outputs import CopyOutputs
from envwrap.wrappers.validate import check_action, exclusive_use


class WithExpert(CopyOutputs):
    """`CopyOutputs` for a registered task with an expert, which sees the task's own observations and infos.

    `make_policy` is called once in each episode, when its first action is asked for.
    """

    def __init__(self, env: Env, make_policy: Callable[[], Callable[[Any, Info], Any]]) -> None:
        super().__init__(env)
        self._make_policy = make_policy
        self._after_restore(ended=False)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the policy out of a copy, since it may refer to the original env."""
        return vars(self) | {"_policy": None}

    def _after_restore(self, ended: bool) -> None:
        self._policy: Callable[[Any, Info], Any] | None = None
        self._info: Info = {}

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._policy = None
        return super().reset(seed=seed, options=options)

    def _own_info(self, info: Info) -> Info:
        self._info = copy.deepcopy(info)
        return copy.deepcopy(info)

    def _expert_action(self) -> Any:
        """Return the expert's action for the present state, in the task's own action space."""
        if self._policy is None:
            self._policy = self._make_policy()
        return check_action(self.action_space, self._policy(self._current_observation(), self._info))


class StackExpert:
    """The task's expert as a policy for a whole stack. It takes `(obs, info)`, and needs neither."""

    def __init__(self, env: Env) -> None:
        self._wrappers: list[Wrapper] = []  # from the inside out
        act: Callable[[], Any] | None = None
        repeat = 1
        for layer in layers(env):
            if isinstance(layer, WithExpert):
                act = layer._expert_action
                break
            if layer is env.unwrapped:
                act = layer.expert(repeat) if isinstance(layer, Simulator) else None
            elif isinstance(layer, Wrapper) and type(layer)._invert_action is not Wrapper._invert_action:
                self._wrappers.insert(0, layer)
            elif layer.action_space != layer.env.action_space:
                name = type(layer).__name__
                raise ValueError(f"The expert cannot act through {name}, which changes actions.")
            repeat *= layer.repeat if isinstance(layer, ActionRepeat) else 1
        if act is None:
            raise ValueError(
                f"{env.unwrapped} has no expert. A task of your own gets one by register(expert=...)."
            )
        self._act, self._env = act, env

    def __call__(self, observation: object = None, info: Info | None = None) -> Any:
        with exclusive_use(self._env):
            action = self._act()
            for wrapper in self._wrappers:
                action = wrapper._invert_action(action)
        return action
