"""One try at a demonstration, as a worker makes it."""

import contextlib
import dataclasses
import functools
import random
import sys
from typing import Any, NamedTuple

import numpy as np

from envwrap import api, registry
from envwrap.core.errors import DemonstrationError, PhysicsError
from envwrap.core.seeds import policy_seed
from envwrap.core.simulator import Env
from envwrap.run.jobs import close_envs, deadline, kept_env
from envwrap.run.obs_stats import freeze
from envwrap.run.policies import Policy, find_policy
from envwrap.run.rollout import play, record_video
from envwrap.run.scratch import Files, Scratch
from envwrap.vector.runners import running_stats
from envwrap.wrappers.base import layers
from envwrap.wrappers.recorder import Recorder

KEPT, FAILED, CRASHED = "kept", "failed", "crashed"
_START_SECONDS = 300.0  # at least, to load the policy, build the env and compile its kernels


class Attempt(NamedTuple):
    task: str
    variation: int | None
    number: int
    seed: int


class Result(NamedTuple):
    status: str
    reason: str = ""
    files: Files = Files()


def _seed_everything(env: Env, seed: int) -> None:
    """So that a policy that draws from a global generator repeats itself too."""
    seed = policy_seed(seed)
    env.action_space.seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


@dataclasses.dataclass
class Attempter:
    """Called with an `Attempt`. `options` are `make`'s, for each task."""

    options: dict[str, dict[str, Any]]
    policy: str | Policy
    obs_stats: dict[str, Any] | None
    keep_failures: bool
    saves: bool
    films: bool
    timeout: float | None

    @functools.cached_property
    def _policy_for(self) -> Any:
        return find_policy(self.policy)

    @functools.cached_property
    def _scratch(self) -> Scratch:
        return Scratch()

    def _build(self, attempt: Attempt) -> Env:
        options = {**self.options[attempt.task], "record": self._scratch.folder if self.saves else None}
        if attempt.variation is not None:
            options["variation"] = attempt.variation
        env: Env = api.make(attempt.task, **options)
        with contextlib.ExitStack() as on_error:
            on_error.callback(env.close)
            freeze(running_stats(env), self.obs_stats, self.policy)
            if self.timeout is not None:  # compiling the renderer is not a hang
                with contextlib.suppress(DemonstrationError, PhysicsError):
                    env.reset(seed=attempt.seed)
            if self.policy == "expert" and registry.find_task(attempt.task).demonstration_options is not None:
                env.get_wrapper_attr("play_demonstrations")()
            on_error.pop_all()
        return env

    def __call__(self, attempt: Attempt) -> Result:
        with self._scratch:
            with deadline(self.timeout and max(self.timeout, _START_SECONDS)):
                policy_for = self._policy_for
                env = kept_env(attempt[:2], functools.partial(self._build, attempt))
            video, start = self._scratch.video if self.films and self.saves else None, None
            try:
                with deadline(self.timeout), record_video(env, video) as shoot:
                    _seed_everything(env, attempt.seed)
                    start = env.reset(seed=attempt.seed)
                    outcome = play(env, policy_for(env), start, shoot)
            except Exception as error:
                failed = isinstance(error, DemonstrationError | PhysicsError)
                if start or not failed:
                    close_envs()  # or the next reset would save half an episode
                if not failed:
                    raise
                return Result(FAILED, str(error), self._scratch.files(with_episode=False))
            for layer in layers(env):
                if isinstance(layer, Recorder):  # it has not seen an end that came from further out
                    layer._truncate_episode()
            kept = outcome.success is not False or self.keep_failures
            return Result(KEPT if kept else FAILED, "" if kept else "no success", self._scratch.files(kept))
