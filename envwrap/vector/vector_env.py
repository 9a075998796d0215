"""Gymnasium's vector interface, with autoreset, over an `EnvRunner`."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from envwrap.core.batch import ALL, Info, Step
from envwrap.core.checks import check_int, unknown_name_error
from envwrap.core.errors import ResetNeeded
from envwrap.core.forks import ForkGuard
from envwrap.core.seeds import policy_seed
from envwrap.vector.batches import empty_rows, join_infos, put, stack_rows, take
from envwrap.vector.runners import EnvRunner, call_attribute
from envwrap.wrappers import snapshots
from envwrap.wrappers.experts import StackExpert
from envwrap.wrappers.running_stats import RunningStats
from envwrap.wrappers.validate import check_action


def autoreset_mode_of(mode: object) -> AutoresetMode:
    """Return the `AutoresetMode` for a member of that enum, its value, or a name such as "next_step"."""
    for known in AutoresetMode:
        if mode in (known, known.value, known.name.lower(), known.name.lower().replace("_", "-")):
            return known
    raise unknown_name_error("autoreset_mode", mode, [known.name.lower() for known in AutoresetMode])


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Many envs that step together, as `envwrap.make_vec` returns them. See docs/vector.md.

    An env's exception reaches the caller with its own type and message. From a worker, its notes hold the
    env's id and the worker's traceback. Afterwards, reset all envs or restore a snapshot.

    Attributes:
        num_envs: The number of envs.
        autoreset_mode: When an env whose episode has ended is reset.
        single_observation_space: The observation space of one env.
        single_action_space: The action space of one env.
        observation_space: The space of a batch of observations.
        action_space: The space of a batch of actions.
    """

    def __init__(
        self, runner: EnvRunner, num_envs: int, autoreset_mode: AutoresetMode, seed: int | None
    ) -> None:
        self._runner, self.num_envs, self.autoreset_mode = runner, num_envs, autoreset_mode
        description = runner.description
        self.single_observation_space = self._space = description.observation_space
        self.single_action_space = copy.deepcopy(description.action_space)
        self.observation_space = batch_space(self._space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.metadata = {**description.metadata, "autoreset_mode": autoreset_mode}
        self.render_mode = description.render_mode
        if seed is not None:
            self.action_space.seed(policy_seed(seed))
            self.single_action_space.seed(policy_seed(seed))
        self._first_seed, self._fork_guard = seed, ForkGuard()
        self._observations = empty_rows(self._space, num_envs)
        self._has_state = False  # false before the first reset, and after a failure
        self._ended = np.zeros(num_envs, bool)
        """The envs whose episode is over, and that have not been reset."""

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Any, Info]:
        """Start a new episode in every env, or in some.

        Args:
            seed: Env i gets `seed + i`. A list gives each env its own seed, or None.
            options: Passed to each env's `reset`, except for "reset_mask": a bool for each env, which
                says whether to reset it.

        Returns:
            The observations of all envs, and the infos of those that were reset.

        Raises:
            ValueError: If the seeds or the mask are not valid.
            gymnasium.error.ResetNeeded: If only some envs are chosen while the others have no state.
        """
        self._check_open()
        options = dict(options or {})
        mask = self._check_reset_mask(options.pop("reset_mask", None))
        seeds = self._seed_list(self._first_seed if seed is None else seed)
        env_ids = np.flatnonzero(mask)
        infos: Info = {}
        if len(env_ids):
            self._has_state = False
            infos = self._reset_envs(env_ids, [seeds[env_id] for env_id in env_ids], options or None)
            self._has_state, self._first_seed = True, None
        return take(self._space, self._observations, ALL), join_infos(infos, self.num_envs)

    def _check_reset_mask(self, mask: ArrayLike | None) -> NDArray[np.bool_]:
        """Return the mask of the envs to reset. None means all."""
        chosen: NDArray[np.bool_] = np.ones(self.num_envs, bool) if mask is None else np.asarray(mask)
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans; got {mask!r}.")
        if not self._has_state and not chosen.all():
            raise ResetNeeded("Reset every env before resetting only some.")
        return chosen

    def _seed_list(self, seed: Any) -> list[int | None]:
        """Return a seed or None for each env, from one seed, a list or None."""
        if seed is not None and np.ndim(seed) == 0:
            first = check_int("seed", seed, least=0)
            return [first + env_id for env_id in range(self.num_envs)]
        seeds = self._one_for_each("seed", None if seed is None else list(seed))
        return [None if each is None else check_int("seed", each, least=0) for each in seeds]

    def _reset_envs(
        self, env_ids: NDArray[np.intp], seeds: list[int | None] | None = None, options: Info | None = None
    ) -> Info:
        """Reset some envs, keep their observations, and return their infos."""
        observations, infos = self._runner.reset(env_ids, seeds or [None] * len(env_ids), options)
        put(self._space, self._observations, env_ids, observations)
        self._ended[env_ids] = False
        return infos

    def step(self, actions: Any) -> Step:
        """Step every env, and reset those whose episode has ended as `autoreset_mode` says.

        Args:
            actions: A row for each env.

        Returns:
            Observations, rewards, terminated and truncated, each with a row for each env, and the infos
            in Gymnasium's vector layout. The caller owns all these arrays.

        Raises:
            ValueError: If an action does not fit the action space. No env has then moved.
            gymnasium.error.ResetNeeded: Before the first reset, after a failure, or if autoreset is
                disabled and an episode has ended.
            RuntimeError: If a worker process has died.
        """
        self._check_open()
        if not self._has_state:
            raise ResetNeeded("There is no episode in progress: call reset() before step().")
        actions = check_action(self.single_action_space, actions, (self.num_envs,))
        any_ended = np.count_nonzero(self._ended)
        if any_ended and self.autoreset_mode is AutoresetMode.DISABLED:
            ended = np.flatnonzero(self._ended).tolist()
            raise ResetNeeded(f"Envs {ended} have ended: reset them before step().")
        self._has_state = False  # a failure leaves some envs stepped and some not
        if any_ended:
            observations, rewards, terminated, truncated, infos = self._step_and_reset(actions)
        else:
            observations, rewards, terminated, truncated, infos = self._runner.step(ALL, actions)
            put(self._space, self._observations, ALL, observations)
        self._ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP and np.count_nonzero(self._ended):
            observations = self._reset_ended_now(infos)
        self._has_state = True
        return observations, rewards, terminated, truncated, join_infos(infos, self.num_envs) if infos else {}

    def _step_and_reset(self, actions: Any) -> Step:
        """Next-step autoreset: reset the envs that ended on the last step, and step the others."""
        rewards, terminated, truncated = np.zeros(self.num_envs), *np.zeros((2, self.num_envs), bool)
        env_ids = np.flatnonzero(~self._ended)
        infos: Info = {}
        if len(env_ids):
            result = self._runner.step(env_ids, take(self.single_action_space, actions, env_ids))
            observations, rewards[env_ids], terminated[env_ids], truncated[env_ids], infos = result
            put(self._space, self._observations, env_ids, observations)
        infos |= self._reset_envs(np.flatnonzero(self._ended))
        return take(self._space, self._observations, ALL), rewards, terminated.copy(), truncated.copy(), infos

    def _reset_ended_now(self, infos: Info) -> Any:
        """Same-step autoreset: move the last observations and infos into `infos`, and return the new ones."""
        env_ids = np.flatnonzero(self._ended)
        for env_id in env_ids.tolist():
            final_observation = take(self._space, self._observations, env_id)
            infos[env_id] = {"final_obs": final_observation, "final_info": infos.get(env_id, {})}
        for env_id, info in self._reset_envs(env_ids).items():
            infos[env_id].update(info)
        return take(self._space, self._observations, ALL)

    def _apply_to_all(self, function: Callable[..., Any], *arguments: object) -> list[Any]:
        return runner_of(self).apply(function, dict.fromkeys(range(self.num_envs), arguments))

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env, or read an attribute that is not callable.

        Args:
            name: The attribute, which is looked for from the outermost wrapper in.
            *args: Passed to the method.
            **kwargs: Passed to the method.

        Returns:
            Each env's result. Those from worker processes are copies.

        Raises:
            ValueError: For "reset", "step" and "close". Use the vector env's own.
            AttributeError: If the envs have no such attribute.
        """
        if name in ("reset", "step", "close"):
            raise ValueError(f"Use the vector env's own {name}().")
        if name in dict(self._runner.description.stats):  # a worker's would be a copy
            return (self._stats(name),) * self.num_envs
        return tuple(self._apply_to_all(call_attribute, name, args, kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each env. As in Gymnasium, one that is callable is called.

        Args:
            name: The attribute, which is looked for from the outermost wrapper in.

        Returns:
            Each env's value. Those from worker processes are copies.

        Raises:
            AttributeError: If the envs have no such attribute.
        """
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each env, as `set_wrapper_attr` does.

        Args:
            name: The attribute.
            values: One value for all envs, or a list or tuple with one for each.

        Raises:
            ValueError: If the number of values is wrong, or if they differ for envs on threads, which share
                their wrappers.
        """
        runner_of(self).set_attr(name, dict(enumerate(self._one_for_each("value", values))))

    def _one_for_each(self, what: str, given: Any) -> Sequence[Any]:
        """Return a value for each env, from a list or tuple of them, or from one value for all."""
        values = given if isinstance(given, list | tuple) else [given] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"Expected one {what} or {self.num_envs}; got {len(values)}.")
        return values

    def render(self) -> tuple[Any, ...]:
        """Return an image of each env."""
        return self.call("render")

    def _snapshot(self) -> list[snapshots.Snapshot]:
        """Return a snapshot of each env, for `envwrap.snapshot`."""
        if not self._has_state:
            raise ResetNeeded("There is no state to save before reset(), or after a step that failed.")
        return self._apply_to_all(snapshots.take_snapshot)

    def _restore(self, saved: snapshots.Snapshot | Sequence[snapshots.Snapshot]) -> Any:
        """Restore one snapshot in all envs, or one in each, and return the observations.

        Every snapshot is checked before any env changes.
        """
        each = self._one_for_each("snapshot", saved)
        arguments = {env_id: (snapshot,) for env_id, snapshot in enumerate(each)}
        runner_of(self).apply(snapshots.check_fit, arguments)
        self._has_state = False
        for env_id, observation in enumerate(self._runner.apply(snapshots.restore_checked, arguments)):
            put(self._space, self._observations, env_id, observation)
        self._ended = np.array([snapshot["ended"] for snapshot in each])
        self._has_state, self._first_seed = True, None
        return take(self._space, self._observations, ALL)

    def _expert(self) -> Callable[[Any, Any], Any]:
        """Return the task's expert for the whole batch. Each env's expert plans in that env's process."""
        runner_of(self).add_helpers(StackExpert, range(self.num_envs))

        def policy(observations: Any = None, info: Info | None = None) -> Any:
            actions = runner_of(self).call_helpers(StackExpert, range(self.num_envs))
            return stack_rows(self.single_action_space, actions)

        return policy

    @property
    def obs_stats(self) -> RunningStats:
        """The running statistics that all envs share under `normalize_obs=True`."""
        return self._stats("obs_stats")

    @property
    def reward_stats(self) -> RunningStats:
        """The running statistics that all envs share under `normalize_reward=True`."""
        return self._stats("reward_stats")

    def _stats(self, name: str) -> RunningStats:
        """Return the outermost running statistics of this name, or raise AttributeError."""
        for found, stats in self._runner.description.stats:
            if found == name:
                return stats
        raise AttributeError(f"These envs keep no {name}.")

    def _check_open(self) -> None:
        """Raise if this vector env has been closed, or if this process is a fork of its owner."""
        if self.closed:
            raise gymnasium.error.ClosedEnvironmentError("This vector env has been closed.")
        if self._fork_guard.forked():
            raise RuntimeError(
                "A fork has none of this vector env's threads or workers. Make a new one there."
            )

    def close_extras(self, **kwargs: Any) -> None:
        """Close the envs, which saves their recordings, and end the workers. `close` calls this."""
        self._has_state = False
        if not self._fork_guard.forked():
            self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        how = "on threads" if self._runner.shares_layers else "with a stack each"
        return f"<VectorEnv of {self.num_envs} {self._runner.description.text}, {how}>"


def runner_of(envs: VectorEnv) -> EnvRunner:
    """Return the runner of an open vector env, for envwrap's own code that works on some of its envs."""
    envs._check_open()
    return envs._runner


def awaiting_reset(envs: VectorEnv) -> NDArray[np.bool_]:
    """Return a mask of the envs whose episode is over, and that have not been reset."""
    return envs._ended.copy()
