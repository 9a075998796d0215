"""The worker's side of a vector env: it holds some of the envs, and runs commands on them."""

import contextlib
import functools
import mmap
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from envwrap.core.batch import Info
from envwrap.core.simulator import Env
from envwrap.core.spaces import ARRAY_SPACES, Space
from envwrap.core.tree import KeyPath, get_in, leaves
from envwrap.vector.batches import put, shared_rows
from envwrap.vector.descriptions import EnvDescription, describe
from envwrap.vector.interleaving import run_interleaved
from envwrap.vector.padding import put_padded
from envwrap.vector.runners import Arguments, EnvSlot
from envwrap.vector.shared_model import AskModel
from envwrap.vector.shared_stats import running_stats
from envwrap.workers.errors import add_first_note
from envwrap.wrappers.running_stats import RunningStats

Command: TypeAlias = str
"""A key of `_COMMANDS`. The method itself would take longer to pickle, on every step."""


States: TypeAlias = list[dict[str, Any]]
"""The state of each of an env's running statistics."""


class EnvBuilder(NamedTuple):
    """A task's name, and the function that makes an env of it."""

    task: str
    make_env: Callable[[], Env]


class Reply(NamedTuple):
    """A worker's reply to a command. Each part is by env id."""

    results: dict[int, Any]
    samples: dict[int, list[list[Any]]]
    """For each set of running statistics: the samples that the env saw."""
    states: dict[int, States]
    """The envs' statistics, after a command that may have changed them."""


class EnvWorker:
    """The handler of a vector env's worker. Its methods that take an `env_id` are the commands.

    Args:
        progress_file: The descriptor of a file with an int64 for each worker. Each keeps the id of its
            current env there, so that the parent can name that env if the worker dies.
        number: This worker's index.
        ask_model: The way to the parent's video model, if there is one.
    """

    def __init__(self, progress_file: int, number: int, ask_model: AskModel | None) -> None:
        self._current_env = np.frombuffer(mmap.mmap(progress_file, 0), np.int64)[number : number + 1]
        self._ask_model = ask_model
        self._slots: dict[int, EnvSlot] = {}
        self._stats: dict[int, list[RunningStats]] = {}
        self._observations: Any = None
        self._writers: dict[int, Callable[[Any], None]] = {}  # each puts an env's observation in its row

    def __call__(self, command: Command, arguments: Arguments, states: dict[int, States]) -> Reply:
        """Run a command for each env in `arguments`.

        Each env starts from the parent's running statistics, given in `states`. It does not learn from its
        new samples, but returns them for the parent to merge.
        """
        samples = {env_id: self._defer_learning(env_id, own) for env_id, own in states.items()}

        def run(env_id: int) -> Any:
            """Run the command for one env, and name that env in any error."""
            self._current_env[0] = env_id
            try:
                return _COMMANDS[command](self, env_id, *arguments[env_id])
            except Exception as error:
                add_first_note(error, f"In env {env_id}.")
                raise

        if self._ask_model:
            results = run_interleaved(run, arguments, self._answer, self._current_env.fill)
        else:
            results = {env_id: run(env_id) for env_id in arguments}
        changed = states if command == "call_slot" else ()
        return Reply(results, samples, {i: [stats.state_dict() for stats in self._stats[i]] for i in changed})

    def _answer(self, requests: list[Any]) -> list[Any]:
        """Pass the envs' requests on to the video model."""
        assert self._ask_model
        try:
            return self._ask_model(requests)
        except (EOFError, ConnectionError) as error:  # the parent has gone: unwind, to save the recordings
            return [error] * len(requests)

    def _defer_learning(self, env_id: int, states: States) -> list[list[Any]]:
        """Load the parent's statistics into an env's. Return the lists that will collect its new samples."""
        samples: list[list[Any]] = [[] for _ in states]
        for stats, state, seen in zip(self._stats[env_id], states, samples, strict=True):
            stats.load_state_dict(state)
            stats._deferred = seen
        return samples

    def build(self, env_id: int, builder: EnvBuilder) -> EnvDescription:
        """Make an env, and describe it."""
        env = builder.make_env()
        self._slots[env_id] = EnvSlot(env)
        self._stats[env_id] = [stats for _, stats in running_stats(env)]
        return describe(env, builder.task)

    def map_observations(self, env_id: int, row: int, joint: Space, count: int, descriptor: int) -> None:
        """Give an env its row in the file that holds `count` observations of the space `joint`."""
        if self._observations is None:
            self._observations = shared_rows(joint, count, descriptor)
            self._unshared = [path for path, leaf in leaves(joint) if not isinstance(leaf, ARRAY_SPACES)]
        own = self._slots[env_id].env.observation_space
        self._writers[env_id] = functools.partial(
            put if own == joint else put_padded, own, self._observations, row
        )

    def reset(self, env_id: int, seed: int | None, options: Info | None) -> tuple[Any, ...]:
        observation, info = self._slots[env_id].env.reset(seed=seed, options=options and dict(options))
        return self._share(env_id, observation), info

    def step(self, env_id: int, action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = self._slots[env_id].env.step(action)
        return self._share(env_id, observation), info, reward, terminated, truncated

    def _share(self, env_id: int, observation: Any) -> list[tuple[KeyPath, Any]]:
        """Write an observation to shared memory. Return the leaves that it cannot hold, such as text."""
        self._writers[env_id](observation)
        return [(path, get_in(observation, path)) for path in self._unshared]

    def call_slot(self, env_id: int, method: Callable[..., Any], *arguments: object) -> Any:
        return method(self._slots[env_id], *arguments)

    def close_env(self, env_id: int) -> None:
        if env_id in self._slots:
            self._slots.pop(env_id).env.close()

    def close(self) -> None:
        """Close every env that is still open, even if some of them raise."""
        with contextlib.ExitStack() as closing:
            for slot in self._slots.values():
                closing.callback(slot.env.close)


_COMMANDS: dict[Command, Callable[..., Any]] = {
    "build": EnvWorker.build,
    "map_observations": EnvWorker.map_observations,
    "reset": EnvWorker.reset,
    "step": EnvWorker.step,
    "call_slot": EnvWorker.call_slot,
    "close_env": EnvWorker.close_env,
}
