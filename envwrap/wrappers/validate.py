"""Checking actions, that steps come only inside an episode, and that one thread calls at a time."""

import contextlib
import copy
import functools
import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.batch import Info, InfosByEnv, Step
from envwrap.core.checks import check_int
from envwrap.core.errors import ActionError, RecoverableError, ResetNeeded
from envwrap.core.interrupts import resend_dropped_interrupts
from envwrap.core.locks import lock_of
from envwrap.core.seeds import policy_seed
from envwrap.core.simulator import Env, Simulator
from envwrap.core.spaces import ARRAY_SPACES, Space
from envwrap.wrappers.base import Wrapper, is_built_in, layers
from envwrap.wrappers.keywords import keywords_of_wrappers, wrapper_entries
from envwrap.wrappers.one_hot import OneHot
from envwrap.wrappers.specs import spec_of


def check_action(space: Space, action: Any, leading: tuple[int, ...] = ()) -> Any:
    """Return a copy of an action in its space's types, or raise ActionError.

    `leading` is a batch's first axis. The bounds of a Box are not checked, since such actions are clipped.
    """
    if type(space) is spaces.Box and space.dtype.kind == "f":
        return _checked_floats(space, action, leading)
    if isinstance(space, spaces.Dict):
        if not hasattr(action, "keys") or set(action.keys()) != set(space.keys()):
            raise ActionError(f"The action must be a dict of {', '.join(map(str, space))}; got {action!r}.")
        return {
            key: check_action(part, _join_pose(part, action[key]), leading) for key, part in space.items()
        }
    if isinstance(space, spaces.Tuple):
        if not hasattr(action, "__len__") or len(action) != len(space):
            raise ActionError(f"The action must have {len(space)} parts; got {action!r}.")
        return tuple(check_action(*pair, leading) for pair in zip(space, action, strict=True))
    if isinstance(space, ARRAY_SPACES):
        return _checked_array(space, action, leading)
    return copy.deepcopy(action)


def _join_pose(space: Space, action: Any) -> Any:
    """Return an entry of 7 numbers as one array, if it is given as a position and a quaternion."""
    if space.shape == (7,) and isinstance(action, tuple | list) and len(action) == 2:
        with contextlib.suppress(TypeError, ValueError):
            if [np.shape(part)[-1:] for part in action] == [(3,), (4,)]:
                return np.concatenate(action, axis=-1)
    return action


def _checked_floats(space: Space, action: Any, leading: tuple[int, ...], dtype: Any = None) -> Any:
    """Return an action as a floating array of the space's shape, with no NaN or infinity."""
    try:
        array = np.array(action, dtype or space.dtype)
    except (TypeError, ValueError) as error:
        raise ActionError(f"The action must be an array of numbers; got {action!r}.") from error
    if array.shape != leading + (space.shape or ()):
        raise ActionError(f"The action must have shape {leading + (space.shape or ())}; got {array.shape}.")
    # One dot product is the quickest test, but it can overflow.
    if not math.isfinite(np.vdot(array, array)) and not np.isfinite(array).all():
        where = f" for env {np.argwhere(~np.isfinite(array))[0, 0]}" if leading else ""
        raise ActionError(f"The action{where} holds NaN or infinity: {action!r}")
    return array


def _checked_array(space: Space, action: Any, leading: tuple[int, ...]) -> Any:
    """Return an action for a discrete, integer or one-hot space, in the space's dtype."""
    numbers = _checked_floats(space, action, leading, np.float64)
    if isinstance(space, OneHot):
        space.check(numbers)
    if isinstance(space, spaces.Box):
        whole = np.issubdtype(space.dtype, np.integer)
        return (numbers.clip(space.low, space.high) if whole else numbers).astype(space.dtype)
    array = numbers.astype(space.dtype)
    if (array != numbers).any() or not all(map(space.contains, array if leading else [array])):
        raise ActionError(f"The action {action!r} is not in {space}.")
    return array[()]


class ValidateStep(Wrapper):
    """Refuses bad actions, and steps outside an episode. Calls from several threads wait for each other.

    It is the outermost layer of a stack, and also lies just inside each wrapper of the user's. `seed` serves
    the first reset that is given none. `arguments` are those of `make`, for the env's `spec`.
    """

    supports_batch = True

    def __init__(self, env: Env, seed: int | None, arguments: dict[str, Any], outermost: bool) -> None:
        super().__init__(env)
        self._arguments = arguments
        self._wrapper_keywords = keywords_of_wrappers(wrapper_entries(arguments))
        self._inside_batch_wrapper = bool(self.env_batch.shape) and not outermost
        # A vector env checks its whole batch of actions itself, before any env moves.
        self._checks_actions = not self.env_batch.shape or not outermost
        self.action_space = self._space = copy.deepcopy(env.action_space)
        self._first_seed = seed
        if seed is not None:
            self.action_space.seed(policy_seed(seed))
        self._stopped = np.ones(self.env_batch.shape, bool)
        self._has_state = np.zeros(self.env_batch.shape, bool)
        resend_dropped_interrupts()

    @functools.cached_property
    def _turns(self) -> threading.RLock:
        """The lock that each call holds. It is the simulator's own, unless a user's code lies in between.

        Such code may hand its call to another thread, which must not wait for the caller.
        """
        inner = next(
            each for each in layers(self.env) if isinstance(each, ValidateStep) or not is_built_in(each)
        )
        return lock_of(inner if isinstance(inner, Simulator) else self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_turns"}

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return spec_of(self, self._arguments)

    @property
    def physics(self) -> Any:
        """The task's `Physics`. For `get_attr` on a batch, it is a copy of the current env's."""
        is_outside_batch = self.env_batch.shape and not self._inside_batch_wrapper
        return self.unwrapped.physics if is_outside_batch else super().physics  # type: ignore[attr-defined]

    def _has_ended(self) -> bool:
        """Return whether the current env's episode is over. Raise if it has no state to save."""
        if not self._has_state[self.env_batch.env_ids]:
            raise ResetNeeded("There is no state to save before reset(), or after a step that failed.")
        return bool(self._stopped[self.env_batch.env_ids])

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        with self._turns:
            if seed is None:
                seed = self._first_seed
            elif not self.env_batch.shape:
                seed = check_int("seed", seed, least=0)
            self._invalidate()
            observation, info = self.env.reset(seed=seed, options=options)
            self._after_restore(ended=False)
        return observation, InfosByEnv(info) if self._inside_batch_wrapper else info

    def step(self, action: Any) -> Step:
        """Check the action and take it. If the step fails part of the way, a reset is needed."""
        batch = self.env_batch
        with self._turns:
            stopped = self._stopped[batch.env_ids]
            if batch._any(stopped):
                raise ResetNeeded("There is no episode in progress: call reset() before step().")
            if self._checks_actions:
                action = check_action(self._space, action, stopped.shape)
            try:
                result = self.env.step(action)
            except RecoverableError:
                raise
            except BaseException:
                self._invalidate()  # some layers have taken the step, and some have not
                raise
            self._stopped[batch.env_ids] = result[2] | result[3]
        return (*result[:4], InfosByEnv(result[4])) if self._inside_batch_wrapper else result

    def render(self) -> Any:
        with self._turns:
            return self.env.render()

    def close(self) -> None:
        with self._turns:
            self.env.close()

    def _after_restore(self, ended: bool) -> None:
        self._stopped[self.env_batch.env_ids], self._has_state[self.env_batch.env_ids] = ended, True
        self._first_seed = None

    def _invalidate(self) -> None:
        """Mark the current envs as having no valid state, until a reset or a restore."""
        self._stopped[self.env_batch.env_ids], self._has_state[self.env_batch.env_ids] = True, False


@contextlib.contextmanager
def exclusive_use(env: Env) -> Iterator[None]:
    """Keep other threads out of a stack for a `with` block, in which its layers are used directly."""
    with contextlib.ExitStack() as held:
        for layer in layers(env):
            if isinstance(layer, ValidateStep):
                held.enter_context(layer._turns)
        yield
