"""Stepping a runner's envs, and resetting those whose episode has ended."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from envwrap.core.batch import ALL, Info, Step
from envwrap.core.checks import unknown_name_error
from envwrap.core.errors import ResetNeeded
from envwrap.vector.batches import empty_rows, join_infos, put, take
from envwrap.vector.padding import put_padded
from envwrap.vector.runners import EnvRunner, ResetOptions
from envwrap.wrappers import snapshots


def autoreset_mode_of(mode: object) -> AutoresetMode:
    """Return the `AutoresetMode` for a member of that enum, its value, or a name such as "next_step"."""
    for known in AutoresetMode:
        if mode in (known, known.value, known.name.lower(), known.name.lower().replace("_", "-")):
            return known
    raise unknown_name_error("autoreset_mode", mode, [known.name.lower() for known in AutoresetMode])


class Autoreset:
    """Keeps each env's latest observation and whether its episode is over. It takes checked arguments.

    Attributes:
        has_state: False before the first reset, and after a failure.
        ended: The envs whose episode is over, and that have not been reset.
    """

    def __init__(self, runner: EnvRunner, mode: AutoresetMode) -> None:
        self._runner, self._mode, self._count = runner, mode, len(runner.descriptions)
        self._space = runner.description.observation_space
        self._observations = empty_rows(self._space, self._count)
        self.has_state = False
        self.ended = np.zeros(self._count, bool)

    def _latest(self) -> Any:
        return take(self._space, self._observations, ALL)

    def reset(
        self, env_ids: NDArray[np.intp], seeds: list[int | None], options: ResetOptions
    ) -> tuple[Any, Info]:
        """Reset some envs. Return the observations of all, and the infos of those."""
        if not self.has_state and len(env_ids) < self._count:
            raise ResetNeeded("Reset every env before resetting only some.")
        infos: Info = {}
        if len(env_ids):
            self.has_state = False
            infos = self._reset_envs(env_ids, seeds, options)
            self.has_state = True
        return self._latest(), join_infos(infos, self._count)

    def _reset_envs(
        self, env_ids: NDArray[np.intp], seeds: list[int | None] | None = None, options: ResetOptions = None
    ) -> Info:
        """Reset some envs, keep their observations, and return their infos."""
        observations, infos = self._runner.reset(env_ids, seeds or [None] * len(env_ids), options)
        put(self._space, self._observations, env_ids, observations)
        self.ended[env_ids] = False
        return infos

    def check_can_step(self) -> None:
        """Raise ResetNeeded unless every env can take a step."""
        if not self.has_state:
            raise ResetNeeded("There is no episode in progress: call reset() before step().")
        if self._mode is AutoresetMode.DISABLED and np.count_nonzero(self.ended):
            ended = np.flatnonzero(self.ended).tolist()
            raise ResetNeeded(f"Envs {ended} have ended: reset them before step().")

    def step(self, actions: Any) -> Step:
        """Step every env, after `check_can_step`, and reset envs as the mode says."""
        self.has_state = False  # a failure leaves some envs stepped and some not
        if np.count_nonzero(self.ended):
            observations, rewards, terminated, truncated, infos = self._step_and_reset(actions)
        else:
            observations, rewards, terminated, truncated, infos = self._runner.step(ALL, actions)
            put(self._space, self._observations, ALL, observations)
        self.ended = terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and np.count_nonzero(self.ended):
            observations = self._reset_ended_now(infos)
        self.has_state = True
        return observations, rewards, terminated, truncated, join_infos(infos, self._count) if infos else {}

    def _step_and_reset(self, actions: Any) -> Step:
        """Next-step autoreset: reset the envs that ended on the last step, and step the others."""
        rewards, terminated, truncated = np.zeros(self._count), *np.zeros((2, self._count), bool)
        env_ids = np.flatnonzero(~self.ended)
        infos: Info = {}
        if len(env_ids):
            result = self._runner.step(env_ids, take(self._runner.description.action_space, actions, env_ids))
            observations, rewards[env_ids], terminated[env_ids], truncated[env_ids], infos = result
            put(self._space, self._observations, env_ids, observations)
        infos |= self._reset_envs(np.flatnonzero(self.ended))
        return self._latest(), rewards, terminated.copy(), truncated.copy(), infos

    def _reset_ended_now(self, infos: Info) -> Any:
        """Same-step autoreset: move the last observations and infos into `infos`, and return the new ones."""
        env_ids = np.flatnonzero(self.ended)
        for env_id in env_ids.tolist():
            final_observation = take(self._space, self._observations, env_id)
            infos[env_id] = {"final_obs": final_observation, "final_info": infos.get(env_id, {})}
        for env_id, info in self._reset_envs(env_ids).items():
            infos[env_id].update(info)
        return self._latest()

    def restore(self, saved: Sequence[snapshots.Snapshot]) -> Any:
        """Restore a snapshot in each env, and return the observations. All are checked before any changes."""
        arguments = {env_id: (snapshot,) for env_id, snapshot in enumerate(saved)}
        self._runner.apply(snapshots.check_fit, arguments)
        self.has_state = False
        for env_id, observation in enumerate(self._runner.apply(snapshots.restore_checked, arguments)):
            own_space = self._runner.descriptions[env_id].observation_space
            put_padded(own_space, self._observations, env_id, observation)
        self.ended = np.array([snapshot["ended"] for snapshot in saved])
        self.has_state = True
        return self._latest()
