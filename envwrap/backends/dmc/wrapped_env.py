"""A user's own dm_control environment, with envwrap's cameras."""

import copy
from typing import Any

from envwrap.backends.dm_env_adapter import FromDmEnv
from envwrap.backends.dmc.control_env import load_task_state, task_state, without_new_gl_context
from envwrap.backends.mujoco.simulator import MujocoSimulator
from envwrap.core.batch import Info, Step

_COUNTERS = ("_step_count", "_reset_next_step")


def _physics_of(source: Any) -> Any:
    """Composer hands out a weak proxy, whose bound methods lead to the object itself."""
    return source.physics.forward.__self__


class WrappedControlEnv(FromDmEnv, MujocoSimulator):
    def __init__(self, source: Any) -> None:
        FromDmEnv.__init__(self, source)
        physics = _physics_of(source)
        MujocoSimulator.__init__(self, physics, source.control_timestep(), 0 if physics.model.ncam else -1)
        self._observation: Any = None

    @property
    def declares_state(self) -> bool:
        """Composer envs and dm_env wrappers keep state that cannot be found from outside."""
        return all(name in vars(self.source) for name in _COUNTERS)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if self.declares_state:
            with without_new_gl_context(self.physics):
                self._observation, info = super().reset(seed=seed)
        else:
            self._observation, info = super().reset(seed=seed)
        if self.source.physics.data.ptr is not self.sims.datas[0]:  # composer compiles a model each episode
            self.set_physics(_physics_of(self.source))
        return self._observation, info

    def step(self, action: Any) -> Step:
        result = super().step(action)
        self._observation = result[0]
        return result

    def _current_observation(self) -> Any:
        return copy.deepcopy(self._observation)

    def state_dict(self) -> dict[str, Any]:
        if not self.declares_state:
            raise TypeError("Snapshots of a dm_control env need a plain dm_control.rl.control.Environment.")
        counters = {name: getattr(self.source, name) for name in _COUNTERS}
        return {**super().state_dict(), **task_state(self.source.task), "counters": counters}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        load_task_state(self.source.task, state)
        vars(self.source).update(state["counters"])

    def close(self) -> None:
        MujocoSimulator.close(self)
        FromDmEnv.close(self)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A wrapped dm_control env cannot be copied. Use envwrap.snapshot, or wrap a new one.")
