"""The runner for envs that are batched on threads, under one stack of wrappers."""

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.core.batch import ALL, EnvIds, Info, Step, VectorBatch
from envwrap.core.simulator import Env
from envwrap.vector.attributes import fingerprint, is_inside_wrappers_object, set_attribute
from envwrap.vector.batches import take
from envwrap.vector.descriptions import describe
from envwrap.vector.own_attributes import OwnAttributes
from envwrap.vector.padding import Result, join_results
from envwrap.vector.runners import Arguments, EnvRunner, EnvSlot, ResetOptions
from envwrap.vector.shared_stats import STATS_NAMES, SharedStats
from envwrap.workers.errors import noting_errors
from envwrap.wrappers.base import layers


class ThreadRunner(EnvRunner):
    """Runs one stack of wrappers over a backend that steps the whole batch, on threads.

    Envs that differ in an attribute of a wrapper, or in their reset options, take turns in groups.

    Args:
        stack: The batched stack.
        batch: Its batch, whose positions are the envs' ids in the vector env.
        task: The task's name.
    """

    shares_layers = True
    manner = "on threads"

    def __init__(self, stack: Env, batch: VectorBatch, task: str) -> None:
        self._stack, self.batch, self._task = stack, batch, task
        self._env_ids = batch._positions
        self._in_batch = np.zeros(self._env_ids.max() + 1, int)  # by id in the vector env
        self._in_batch[self._env_ids] = np.arange(len(self._env_ids))
        self._is_renumbered = len(self._in_batch) > len(self._env_ids)
        self._slots = [EnvSlot(stack) for _ in self._env_ids]
        *wrappers, _ = layers(stack)
        self._attributes = OwnAttributes(wrappers, len(self._env_ids))
        self._all_wrappers = range(len(wrappers))
        # envwrap's own wrappers assign nothing for one env.
        self._users_wrappers = [i for i, w in enumerate(wrappers) if not w.__module__.startswith("envwrap.")]
        self.stats = SharedStats(stack)
        self._describe()

    def _describe(self) -> None:
        self.description = describe(self._stack, self._task)
        self.descriptions = dict.fromkeys(self._env_ids.tolist(), self.description)

    def share_stats(self, stats: SharedStats) -> None:
        """Use the running statistics of another stack of this task."""
        stats.give_to(self._stack)
        self.stats = stats
        self._describe()

    def reset(self, env_ids: EnvIds, seeds: list[int | None], options: ResetOptions) -> tuple[Any, Info]:
        def reset_rows(rows: Sequence[int]) -> Result:
            own = options[rows[0]] if options else None
            return self._stack.reset(seed=[seeds[row] for row in rows], options=own and dict(own))  # type: ignore[arg-type]

        keys = [fingerprint(own) for own in options] if options else [None] * len(seeds)
        observations, infos = self._in_groups(env_ids, keys, reset_rows)
        return observations, infos

    def step(self, env_ids: EnvIds, actions: Any) -> Step:
        """Step the envs in one call of the stack, or in one for each group if they differ."""
        if self._attributes.groups:
            space, keys = self.description.action_space, [None] * len(self._env_ids[self._local(env_ids)])
            joined: Step = self._in_groups(
                env_ids, keys, lambda rows: self._stack.step(take(space, actions, rows))
            )
            return joined
        self.batch.env_ids = local = env_ids if env_ids is ALL else self._in_batch[env_ids]
        result: Step = self._stack.step(actions)
        self.stats.note_call(self._env_ids[local])
        return (*result[:4], self._by_env_id(result[4])) if self._is_renumbered and result[4] else result

    def _local(self, env_ids: EnvIds) -> NDArray[np.intp]:
        """Return the ids that these envs have in the batch."""
        return self._in_batch[self._env_ids if env_ids is ALL else env_ids]

    def _by_env_id(self, infos: Info) -> Info:
        """Return the stack's infos under the ids of the vector env."""
        return {int(self._env_ids[local]): info for local, info in infos.items()}

    def _in_groups(
        self, env_ids: EnvIds, keys: Sequence[Hashable], call: Callable[[list[int]], Result]
    ) -> Any:
        """Return the joined results of `call(rows)` for each set of envs with equal keys and attributes."""
        local, groups = self._local(env_ids), self._attributes.groups
        rows_by_key: dict[Hashable, list[int]] = {}
        for row, (env_id, key) in enumerate(zip(local.tolist(), keys, strict=True)):
            rows_by_key.setdefault((key, groups[env_id] if groups else 0), []).append(row)
        parts, space = [], self.description.observation_space
        with self.stats.merging_afterwards() if len(rows_by_key) > 1 else contextlib.nullcontext():
            for rows in rows_by_key.values():
                self.batch.env_ids = local[rows]
                with self._attributes.of_group(local[rows[0]]):
                    *arrays, infos = call(rows)
                self.stats.note_call(self._env_ids[local[rows]])
                parts.append((space, rows, (*arrays, self._by_env_id(infos))))
        return parts[0][2] if len(parts) == 1 else join_results(space, len(local), parts)

    def call_before_waiting(self, callback: Callable[[], object] | None) -> None:
        def decline(kernel: int, job: int) -> bool:
            assert callback
            callback()
            return False

        self.batch._offer_kernel = decline if callback else None

    def close(self) -> None:
        self._stack.close()

    def _call_slots(
        self, method: Callable[..., Any], arguments: Arguments, watched: Sequence[int] | None = None
    ) -> list[Any]:
        """Point the shared stack at each env in turn. An error gets a note that names the env."""
        results, watched = [], watched or self._users_wrappers
        try:
            for env_id, own in arguments.items():
                self.batch.env_ids = local = int(self._in_batch[env_id])
                with noting_errors(f"In env {env_id}."), self._attributes.of_env(local, watched):
                    results.append(method(self._slots[local], *own))
        finally:
            self._attributes.regroup()
        return results

    def set_attr(self, name: str, values: Mapping[int, Any]) -> None:
        """Set an attribute of some envs, which may then differ from the others."""
        is_shared = name in STATS_NAMES or self.apply(is_inside_wrappers_object, {min(values): (name,)})[0]
        if is_shared and (
            len(values) < len(self._env_ids) or len(set(map(fingerprint, values.values()))) > 1
        ):
            raise ValueError(f"These envs share one object for {name}, so it must be the same for all.")
        arguments = {env_id: (set_attribute, name, value) for env_id, value in values.items()}
        self._call_slots(EnvSlot.apply, arguments, self._all_wrappers)
        self._describe()  # the attribute may have been the running statistics
