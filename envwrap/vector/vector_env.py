"""Gymnasium's vector interface over an `EnvRunner`."""

import contextlib
import copy
import functools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self, TypeVar, cast

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from envwrap.core.batch import Info, Step
from envwrap.core.errors import ResetNeeded
from envwrap.core.forks import ForkGuard
from envwrap.core.interrupts import resend_dropped_interrupts
from envwrap.core.locks import lock_of
from envwrap.core.seeds import policy_seed
from envwrap.vector.arguments import check_indices, check_reset_options, check_seeds, one_for_each
from envwrap.vector.attributes import call_attribute, has_attribute
from envwrap.vector.autoreset import Autoreset
from envwrap.vector.background import BackgroundStep
from envwrap.vector.batches import empty_rows
from envwrap.vector.padding import padding_masks, put_padded
from envwrap.vector.runners import EnvRunner
from envwrap.wrappers import snapshots
from envwrap.wrappers.experts import StackExpert
from envwrap.wrappers.running_stats import RunningStats
from envwrap.wrappers.validate import check_action

_Call = TypeVar("_Call", bound=Callable[..., Any])


def _in_turn(call: _Call) -> _Call:
    """Make a call, whose first argument is a vector env, wait for other threads' calls on that."""

    @functools.wraps(call)
    def locked(envs: "VectorEnv", /, *arguments: Any, **keywords: Any) -> Any:
        with envs._turns:
            return call(envs, *arguments, **keywords)

    return cast(_Call, locked)


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Many envs that step together, as `envwrap.make_vec` returns them. See docs/guides/vector.md.

    An env's exception reaches the caller with its own type and message. From a worker, its notes hold the
    env's id and the worker's traceback. Afterwards, reset all envs or restore a snapshot. Calls from several
    threads wait for each other.

    Attributes:
        num_envs: The number of envs.
        autoreset_mode: When an env whose episode has ended is reset.
        task_indices: For each env, the index of its task in the list of names. With one name, all are 0.
        single_observation_space: The observation space of one env, with any padding.
        single_action_space: The action space of one env, with any padding.
        observation_space: The space of a batch of observations.
        action_space: The space of a batch of actions.
    """

    def __init__(
        self,
        runner: EnvRunner,
        task_indices: NDArray[np.intp],
        autoreset_mode: AutoresetMode,
        seed: int | None,
        use_thread: bool,
    ) -> None:
        self._runner, self.autoreset_mode = runner, autoreset_mode
        self.num_envs, self.task_indices = len(task_indices), task_indices
        description = runner.description
        self.single_observation_space = description.observation_space
        self.single_action_space = copy.deepcopy(description.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata = {**description.metadata, "autoreset_mode": autoreset_mode}
        self.render_mode = description.render_mode
        if seed is not None:
            self.action_space.seed(policy_seed(seed))
            self.single_action_space.seed(policy_seed(seed))
        self._first_seed, self._fork_guard = seed, ForkGuard()
        self._autoreset = Autoreset(runner, autoreset_mode)
        self._background = BackgroundStep(runner, use_thread)
        self._turns = lock_of(self)
        resend_dropped_interrupts()

    @functools.cached_property
    def observation_masks(self) -> Any:
        """Bools in the shape of a batch of observations: True for an env's own values, False for padding."""
        own = [each.observation_space for each in self._runner.descriptions.values()]
        return padding_masks(self._runner.description.observation_space, own)

    @functools.cached_property
    def action_masks(self) -> Any:
        """Bools in the shape of a batch of actions: True for the values that an env uses."""
        own = [each.action_space for each in self._runner.descriptions.values()]
        return padding_masks(self._runner.description.action_space, own)

    @_in_turn
    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: Info | Sequence[Info | None] | None = None,
    ) -> tuple[Any, Info]:
        """Start a new episode in every env, or in some.

        Args:
            seed: Env i gets `seed + i`. A list gives each env its own seed, or None.
            options: Passed to each env's `reset`, except for "reset_mask": a bool for each env, which
                says whether to reset it. A list gives each env its own dict, where "reset_mask" is one bool.

        Returns:
            The observations of all envs, and the infos of those that were reset.

        Raises:
            ValueError: If the seeds, the options or the mask are not valid.
            gymnasium.error.ResetNeeded: If only some envs are chosen while the others have no state.
        """
        self._check_ready()
        mask, each = check_reset_options(options, self.num_envs)
        seeds = check_seeds(self._first_seed if seed is None else seed, self.num_envs)
        env_ids = np.flatnonzero(mask)
        chosen = [each[env_id] for env_id in env_ids] if any(each) else None
        result = self._autoreset.reset(env_ids, [seeds[env_id] for env_id in env_ids], chosen)
        self._first_seed = None
        return result

    @_in_turn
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
        return self._autoreset.step(self._check_step(actions))

    def _check_step(self, actions: Any) -> Any:
        """Raise unless every env can take its action, and return a copy of the actions."""
        self._check_ready()
        self._autoreset.check_can_step()
        return check_action(self.single_action_space, actions, (self.num_envs,))

    @_in_turn
    def step_async(self, actions: Any) -> None:
        """Start a step, which goes on while the caller works. `step_wait` gives its result.

        Until then, every call but `step_wait` and `close` raises `gymnasium.error.AlreadyPendingCallError`.

        Args:
            actions: A row for each env. They are copied.

        Raises:
            ValueError: If an action does not fit the action space. No step has then started.
            gymnasium.error.ResetNeeded: As for `step`.
        """
        self._background.start(functools.partial(self._autoreset.step, self._check_step(actions)))

    @_in_turn
    def step_wait(self) -> Step:
        """Wait for the step that `step_async` started.

        Returns:
            What `step` would have returned. An env's exception is raised here.

        Raises:
            gymnasium.error.NoAsyncCallError: If no step has been started.
        """
        self._check_open()
        if not is_stepping(self):
            raise gymnasium.error.NoAsyncCallError("Call step_async() before step_wait().", "step")
        try:
            return self._background.collect()
        except KeyboardInterrupt:
            self._autoreset.has_state = False  # the caller has missed a step
            raise

    @_in_turn
    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env, or read an attribute that is not callable.

        Args:
            name: The attribute, which is looked for from the outermost wrapper in. It may be dotted.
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
        self._check_not_stepping()
        if all(stats := self._stats_of_each(name)):
            return stats  # a worker's would be a copy
        return tuple(apply_to(self, None, call_attribute, name, args, kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each env. As in Gymnasium, one that is callable is called.

        Args:
            name: The attribute, which is looked for from the outermost wrapper in. It may be dotted.

        Returns:
            Each env's value. Those from worker processes are copies.

        Raises:
            AttributeError: If the envs have no such attribute.
        """
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each env, on the outermost wrapper that has it or else on the env itself.

        Args:
            name: The attribute. It may be dotted, as "physics.model.opt.gravity" is. A plain name that an env
                lacks is added to it, with a warning.
            values: One value for all envs, or a list or tuple with one for each.

        Raises:
            ValueError: If the number of values is wrong.
            AttributeError: If a dotted name leads nowhere, or to something that cannot be changed.
        """
        set_in_envs(self, name, dict(enumerate(one_for_each("value", values, self.num_envs))))

    def render(self, indices: int | Iterable[int] | None = None) -> tuple[Any, ...]:
        """Render some envs, or all.

        Args:
            indices: The index of each env to render. None means all.

        Returns:
            An image for each index, in that order.

        Raises:
            ValueError: If there is no env of such an index.
        """
        return tuple(apply_to(self, indices, call_attribute, "render", (), {}))

    @_in_turn
    def _snapshot(self) -> list[snapshots.Snapshot]:
        """Return a snapshot of each env, for `envwrap.snapshot`."""
        self._check_not_stepping()
        if not self._autoreset.has_state:
            raise ResetNeeded("There is no state to save before reset(), or after a step that failed.")
        return apply_to(self, None, snapshots.take_snapshot)

    @_in_turn
    def _restore(self, saved: snapshots.Snapshot | Sequence[snapshots.Snapshot]) -> Any:
        """Restore one snapshot in all envs, or one in each, and return the observations."""
        self._check_ready()
        observations = self._autoreset.restore(one_for_each("snapshot", saved, self.num_envs))
        self._first_seed = None
        return observations

    @_in_turn
    def _expert(self) -> Callable[[Any, Any], Any]:
        """Return the tasks' experts for the whole batch. Each env's expert plans in that env's process."""
        runner_of(self).add_helpers(StackExpert, range(self.num_envs))

        def policy(observations: Any = None, info: Info | None = None) -> Any:
            actions = empty_rows(self.single_action_space, self.num_envs)
            with self._turns:
                chosen = runner_of(self).call_helpers(StackExpert, range(self.num_envs))
            for env_id, action in enumerate(chosen):
                put_padded(self._runner.descriptions[env_id].action_space, actions, env_id, action)
            return actions

        return policy

    @property
    def obs_stats(self) -> RunningStats:
        """The running statistics that all envs of one task share under `normalize_obs=True`."""
        return self._stats("obs_stats")

    @property
    def reward_stats(self) -> RunningStats:
        """The running statistics that all envs of one task share under `normalize_reward=True`."""
        return self._stats("reward_stats")

    def _stats(self, name: str) -> RunningStats:
        """Return the running statistics of this name that all envs share, or raise AttributeError."""
        first, *others = self._stats_of_each(name)
        if any(other is not first for other in others):
            raise AttributeError(f"Each task has its own {name}. get_attr({name!r}) gives each env's.")
        if first is None:
            raise AttributeError(f"These envs keep no {name}.")
        return first

    @_in_turn
    def _stats_of_each(self, name: str) -> tuple[RunningStats | None, ...]:
        """Return each env's outermost running statistics of this name, once no step is changing them."""
        self._background.wait()
        return tuple(dict(reversed(each.stats)).get(name) for each in self._runner.descriptions.values())

    def _check_open(self) -> None:
        """Raise if this vector env has been closed, or if this process is a fork of its owner."""
        if self.closed:
            raise gymnasium.error.ClosedEnvironmentError("This vector env has been closed.")
        if self._fork_guard.forked():
            raise RuntimeError(
                "A fork has none of this vector env's threads or workers. Make a new one there."
            )

    def _check_not_stepping(self) -> None:
        if is_stepping(self):
            raise gymnasium.error.AlreadyPendingCallError(
                "step_async() has started a step. Call step_wait() first.", "step"
            )

    def _check_ready(self) -> None:
        """Raise unless the envs can take a call now."""
        self._check_open()
        self._check_not_stepping()

    def close(self, **kwargs: Any) -> None:
        """Close the envs, which saves their recordings, and end the workers. In a fork, leave them alone."""
        with contextlib.nullcontext() if self._fork_guard.forked() else self._turns:
            super().close(**kwargs)

    def close_extras(self, **kwargs: Any) -> None:
        """Do the work of `close`."""
        if not self._fork_guard.forked():
            try:
                self._background.close()
            finally:
                self._autoreset.has_state = False
                self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A vector env cannot be pickled or copied, since it holds threads or processes. Keep "
            "envwrap.snapshot(envs) instead, and give that to envwrap.restore for a new vector env."
        )

    def __repr__(self) -> str:
        return f"<VectorEnv of {self.num_envs} {self._runner.description.text}, {self._runner.manner}>"


# These serve envwrap's own code that works on some of a vector env's envs.


def runner_of(envs: VectorEnv) -> EnvRunner:
    """Return the runner of a vector env that can take a call now."""
    envs._check_ready()
    return envs._runner


def awaiting_reset(envs: VectorEnv) -> NDArray[np.bool_]:
    """Return a mask of the envs whose episode is over, and that have not been reset."""
    return envs._autoreset.ended.copy()


def is_stepping(envs: VectorEnv) -> bool:
    """Return whether `step_async` has started a step whose result has not been collected."""
    return envs._background.pending is not None


@_in_turn
def apply_to(envs: VectorEnv, indices: object, function: Callable[..., Any], *arguments: object) -> list[Any]:
    """Return `function(env, *arguments)` for the env of each index, or for all if `indices` is None."""
    env_ids = check_indices(indices, envs.num_envs)
    calls = dict.fromkeys(env_ids, arguments)
    results = dict(zip(calls, runner_of(envs).apply(function, calls), strict=True))
    return [results[env_id] for env_id in env_ids]


@_in_turn
def set_in_envs(envs: VectorEnv, name: str, values: Mapping[int, Any]) -> None:
    """Set an attribute of some envs, and warn if it is new to any. `values` is by env id."""
    found = apply_to(envs, list(values), has_attribute, name)
    if lacking := [env_id for env_id, has in zip(values, found, strict=True) if not has]:
        warnings.warn(
            f"The envs {lacking} have no attribute {name!r}, so set_attr adds it. That changes nothing "
            "unless an env looks for it.",
            stacklevel=4,
        )
    if values:
        runner_of(envs).set_attr(name, values)
