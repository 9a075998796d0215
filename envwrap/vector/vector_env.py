"""Gymnasium's vector interface over a group of envs."""

import copy
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from envwrap.core.batch import ALL, Info, Step
from envwrap.core.checks import check_int, unknown_name_error
from envwrap.core.errors import ResetNeeded
from envwrap.core.seeds import policy_seed
from envwrap.core.simulator import Env
from envwrap.vector.batches import empty_rows, join_infos, put, take
from envwrap.vector.runners import EnvRunner
from envwrap.wrappers import snapshots
from envwrap.wrappers.experts import StackExpert
from envwrap.wrappers.running_stats import RunningStats
from envwrap.wrappers.validate import check_action


def autoreset_mode_of(mode: Any) -> AutoresetMode:
    for known in AutoresetMode:
        if mode in (known, known.value, known.name.lower(), known.name.lower().replace("_", "-")):
            return known
    raise unknown_name_error("autoreset_mode", mode, [known.name.lower() for known in AutoresetMode])


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    def __init__(
        self, group: EnvRunner, num_envs: int, autoreset_mode: AutoresetMode, seed: int | None
    ) -> None:
        self._runner, self.num_envs, self.autoreset_mode = group, num_envs, autoreset_mode
        described = group.description
        self.single_observation_space = self._space = described.observation_space
        self.single_action_space = copy.deepcopy(described.action_space)
        self.observation_space = batch_space(self._space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.metadata = {**described.metadata, "autoreset_mode": autoreset_mode}
        self.render_mode = described.render_mode
        if seed is not None:
            self.action_space.seed(policy_seed(seed))
            self.single_action_space.seed(policy_seed(seed))
        self._first_seed, self._process = seed, os.getpid()
        self._observations = empty_rows(self._space, num_envs)
        self._running = False  # every env has a state
        self._ended = np.zeros(num_envs, bool)
        """The envs whose episode is over, and that have not been reset."""

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Any, Info]:
        self._require_open()
        options = dict(options or {})
        mask = self._reset_mask(options.pop("reset_mask", None))
        seeds = self._seeds(self._first_seed if seed is None else seed)
        rows = np.flatnonzero(mask)
        infos: Info = {}
        if len(rows):
            self._running = False
            infos = self._reset_rows(rows, [seeds[row] for row in rows], options or None)
            self._running, self._first_seed = True, None
        return take(self._space, self._observations, ALL), join_infos(infos, self.num_envs)

    def _reset_mask(self, mask: Any) -> NDArray[np.bool_]:
        chosen: NDArray[np.bool_] = np.ones(self.num_envs, bool) if mask is None else np.asarray(mask)
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans; got {mask!r}.")
        if not self._running and not chosen.all():
            raise ResetNeeded("Reset every env before resetting only some.")
        return chosen

    def _seeds(self, seed: Any) -> list[int | None]:
        if seed is None or np.ndim(seed) == 0:
            first = None if seed is None else check_int("seed", seed, least=0)
            return [None if first is None else first + row for row in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"Expected one seed or {self.num_envs}; got {len(seed)}.")
        return [None if each is None else check_int("seed", each, least=0) for each in seed]

    def _reset_rows(
        self, rows: Any, seeds: list[int | None] | None = None, options: Info | None = None
    ) -> Info:
        observations, infos = self._runner.reset(rows, seeds or [None] * len(rows), options)
        put(self._space, self._observations, rows, observations)
        self._ended[rows] = False
        return infos

    def step(self, actions: Any) -> Step:
        self._require_open()
        if not self._running:
            raise ResetNeeded("There is no episode in progress: call reset() before step().")
        actions = check_action(self.single_action_space, actions, (self.num_envs,))
        waiting = np.count_nonzero(self._ended)
        if waiting and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ResetNeeded(
                f"Envs {np.flatnonzero(self._ended).tolist()} have ended: reset them before step()."
            )
        self._running = False  # a failure leaves some envs stepped and some not
        if waiting:
            observations, rewards, terminated, truncated, infos = self._step_and_reset(actions)
        else:
            observations, rewards, terminated, truncated, infos = self._runner.step(ALL, actions)
            put(self._space, self._observations, ALL, observations)
        self._ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP and np.count_nonzero(self._ended):
            observations = self._reset_ended_now(infos)
        self._running = True
        return observations, rewards, terminated, truncated, join_infos(infos, self.num_envs) if infos else {}

    def _step_and_reset(self, actions: Any) -> Step:
        rewards, terminated, truncated = np.zeros(self.num_envs), *np.zeros((2, self.num_envs), bool)
        rows = np.flatnonzero(~self._ended)
        infos: Info = {}
        if len(rows):
            result = self._runner.step(rows, take(self.single_action_space, actions, rows))
            observations, rewards[rows], terminated[rows], truncated[rows], infos = result
            put(self._space, self._observations, rows, observations)
        infos |= self._reset_rows(np.flatnonzero(self._ended))
        return take(self._space, self._observations, ALL), rewards, terminated.copy(), truncated.copy(), infos

    def _reset_ended_now(self, infos: Info) -> Any:
        rows = np.flatnonzero(self._ended)
        for row in rows.tolist():
            infos[row] = {
                "final_obs": take(self._space, self._observations, row),
                "final_info": infos.get(row, {}),
            }
        for row, info in self._reset_rows(rows).items():
            infos[row].update(info)
        return take(self._space, self._observations, ALL)

    def _apply(
        self, function: Callable[[Env, Any], Any], arguments: Iterable[tuple[int, Any]]
    ) -> tuple[Any, ...]:
        """`function(env, argument)` for each (env index, argument)."""
        self._require_open()
        return tuple(self._runner.apply(function, dict(arguments)))

    def _for_all(self, function: Callable[[Env, Any], Any], argument: Any = None) -> tuple[Any, ...]:
        return self._apply(function, ((row, argument) for row in range(self.num_envs)))

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env, or read an attribute."""
        if name in ("reset", "step", "close"):
            raise ValueError(f"Use the vector env's own {name}().")
        if name in dict(self._runner.description.stats):  # a worker's would be a copy
            return (self._stats(name),) * self.num_envs
        return self._for_all(call_attribute, (name, args, kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """One value for all, or a list or tuple with one for each."""
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"Expected one value or {self.num_envs}; got {len(values)}.")
        self._set_attr_of(name, dict(enumerate(values)))

    def _set_attr_of(self, name: str, values: dict[int, Any]) -> None:
        first = next(iter(values.values()))
        alike = len(values) == self.num_envs and all(
            np.array_equal(first, value) for value in values.values()
        )
        if self._runner.shares_layers and not alike:
            raise ValueError(f"These envs share their wrappers, so {name} must be the same for all.")
        self._apply(_set_attribute, ((row, (name, value)) for row, value in values.items()))

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    def _snapshot(self) -> list[snapshots.Snapshot]:
        if not self._running:
            raise ResetNeeded("There is no state to save before reset(), or after a step that failed.")
        return list(self._for_all(_take_snapshot))

    def _restore(self, saved: Any) -> Any:
        each = saved if isinstance(saved, list | tuple) else [saved] * self.num_envs
        if len(each) != self.num_envs:
            raise ValueError(f"Expected one snapshot or {self.num_envs}; got {len(each)}.")
        self._apply(snapshots.check_fit, enumerate(each))
        self._running = False
        for row, observation in enumerate(self._apply(snapshots.restore_checked, enumerate(each))):
            put(self._space, self._observations, row, observation)
        self._ended = np.array([snapshot["ended"] for snapshot in each])
        self._running, self._first_seed = True, None
        return take(self._space, self._observations, ALL)

    def _expert(self) -> Callable[[Any, Any], Any]:
        self._for_all(hire_expert)

        def policy(observations: Any = None, info: Any = None) -> Any:
            actions = empty_rows(self.single_action_space, self.num_envs)
            for row, action in enumerate(self._for_all(ask_expert)):
                put(self.single_action_space, actions, row, action)
            return actions

        return policy

    @property
    def obs_stats(self) -> RunningStats:
        return self._stats("obs_stats")

    @property
    def reward_stats(self) -> RunningStats:
        return self._stats("reward_stats")

    def _stats(self, name: str) -> RunningStats:
        for found, stats in self._runner.description.stats:
            if found == name:
                return stats
        raise AttributeError(f"These envs keep no {name}.")

    def _require_open(self) -> None:
        if self.closed:
            raise gymnasium.error.ClosedEnvironmentError("This vector env has been closed.")
        if os.getpid() != self._process:
            raise RuntimeError(
                "A fork has none of this vector env's threads or workers. Make a new one there."
            )

    def close_extras(self, **kwargs: Any) -> None:
        self._running = False
        if os.getpid() == self._process:
            self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<VectorEnv of {self.num_envs} {self._runner.description.text}>"


def call_attribute(env: Env, call: tuple[str, tuple[Any, ...], dict[str, Any]]) -> Any:
    name, args, kwargs = call
    found = env.get_wrapper_attr(name)
    return found(*args, **kwargs) if callable(found) else found


def _set_attribute(env: Env, assignment: tuple[str, Any]) -> None:
    env.set_wrapper_attr(*assignment)


def hire_expert(env: Any, _: None) -> None:
    """Each plans beside its env, in the worker."""
    env._expert = StackExpert(env)


def ask_expert(env: Any, _: None) -> Any:
    return env._expert()


def _take_snapshot(env: Env, _: None) -> snapshots.Snapshot:
    return snapshots.take_snapshot(env)
