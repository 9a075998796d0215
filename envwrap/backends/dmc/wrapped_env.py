"""Adapts a user's own dm_control environment, and gives it envwrap's renderers."""

import copy
from contextlib import nullcontext
from typing import Any

from envwrap.backends import dm_control_internals as internals
from envwrap.backends.dm_env_adapter import FromDmEnv
from envwrap.backends.dmc.suite_env import load_task_state, task_state
from envwrap.backends.mujoco.live_edits import apply_pending_edits
from envwrap.backends.mujoco.simulator import MujocoSimulator
from envwrap.core.batch import Info, Step


class WrappedControlEnv(FromDmEnv, MujocoSimulator):
    """The backend that `envwrap.wrap` makes of a dm_control environment. It keeps its own time limit."""

    def __init__(self, source: internals.Environment) -> None:
        FromDmEnv.__init__(self, source)
        physics = internals.physics_of(source)
        MujocoSimulator.__init__(self, physics, source.control_timestep(), 0 if physics.model.ncam else -1)
        self._observation: Any = None

    @property
    def task(self) -> internals.Task:
        """The user's env's own task."""
        return self.source.task

    @property
    def declares_state(self) -> bool:
        """Whether snapshots work. Composer envs and dm_env wrappers keep state that cannot be found."""
        return internals.episode_counters(self.source) is not None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset the user's env, and switch to its new `Physics` if it has made one."""
        # Other envs than the plain ones may render their own observations, and so need a context.
        with internals.without_new_gl_context(self.physics) if self.declares_state else nullcontext():
            self._observation, info = super().reset(seed=seed)
        self._follow_physics()
        return self._observation, info

    def _follow_physics(self) -> None:
        """Switch to the user's env's simulation if it is new: Composer's next, or a reloaded one."""
        if self.source.physics.data.ptr is not self.sims.datas[0]:
            self.set_physics(internals.physics_of(self.source))

    def step(self, action: Any) -> Step:
        result = super().step(action)
        self._observation = result[0]
        self._follow_physics()
        return result

    def follow_changed_model(self) -> None:
        self.physics.after_reset()

    def _observe_start_again(self) -> Any:
        self._observation = internals.observe_start_again(self.source)
        return self._current_observation()

    def _current_observation(self) -> Any:
        return copy.deepcopy(self._observation)

    def state_dict(self) -> dict[str, Any]:
        counters = internals.episode_counters(self.source)
        if counters is None:
            raise TypeError("Snapshots of a dm_control env need a plain dm_control.rl.control.Environment.")
        self._follow_physics()
        apply_pending_edits(self.physics)
        return {**super().state_dict(), **task_state(self.source.task), "counters": counters}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        load_task_state(self.source.task, state)
        internals.set_episode_counters(self.source, state["counters"])

    def close(self) -> None:
        MujocoSimulator.close(self)
        FromDmEnv.close(self)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A wrapped dm_control env cannot be copied. Use envwrap.snapshot, or wrap a new one.")
