"""The worker's side of `collect`: one attempt at a demonstration."""

import contextlib
import dataclasses
import random
import sys
from typing import Any, NamedTuple

import numpy as np

from envwrap import api, registry
from envwrap.core.errors import DemonstrationError, PhysicsError
from envwrap.core.seeds import policy_seed
from envwrap.core.simulator import Env
from envwrap.run.collect.noise import NoiseScale, make_with_noise
from envwrap.run.jobs import EnvCache, deadline
from envwrap.run.obs_stats import freeze_stats
from envwrap.run.policies import Policy, load_policy, start_policy
from envwrap.run.rollout import play_episode, record_video
from envwrap.run.scratch import EpisodeFiles, ScratchFolder
from envwrap.vector.runners import running_stats
from envwrap.workers.errors import noting_errors
from envwrap.wrappers.base import layers
from envwrap.wrappers.recorder import Recorder

KEPT, FAILED, CRASHED = "kept", "failed", "crashed"
_START_SECONDS = 300.0  # at least, to load the policy, build the env and compile its kernels


class Attempt(NamedTuple):
    """One job of `collect`. `number` counts the attempts at this task and variation, from 0."""

    task: str
    variation: int | None
    number: int
    seed: int


class AttemptResult(NamedTuple):
    """How an attempt ended: `KEPT`, or `FAILED` or `CRASHED` with a reason."""

    status: str
    reason: str = ""
    files: EpisodeFiles = EpisodeFiles()


def _seed_everything(env: Env, seed: int) -> None:
    """Seed the action space and the global generators, so that a policy that uses them repeats itself."""
    seed = policy_seed(seed)
    env.action_space.seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


@dataclasses.dataclass
class AttemptHandler:
    """The handler that makes attempts. `options` and `noises` have an entry for each task."""

    options: dict[str, dict[str, Any]]
    noises: dict[str, NoiseScale | None]
    policy: str | Policy
    obs_stats: dict[str, Any] | None
    keep_failures: bool
    saves_episode: bool
    saves_video: bool
    timeout: float | None

    def __post_init__(self) -> None:
        self._envs, self._closing = EnvCache(), contextlib.ExitStack()
        self._scratch = ScratchFolder(self._envs.close)
        self._build_seconds = self.timeout and max(self.timeout, _START_SECONDS)
        with deadline(self._build_seconds):
            self.policy = self._closing.enter_context(load_policy(self.policy))
        self._closing.callback(self._envs.close)

    def close(self) -> None:
        self._closing.close()

    def _build(self, attempt: Attempt) -> Env:
        """Make the env for an attempt's task and variation, recording into the scratch folder."""
        options = {**self.options[attempt.task], "record": self._scratch.path if self.saves_episode else None}
        if attempt.variation is not None:
            options["variation"] = attempt.variation
        if (noise := self.noises[attempt.task]) is None:
            env: Env = api.make(attempt.task, **options)
        else:
            env = make_with_noise(attempt.task, options, noise)
        with contextlib.ExitStack() as on_error:
            on_error.callback(env.close)
            freeze_stats(running_stats(env), self.obs_stats, self.policy)
            if self.timeout is not None:  # compiling the renderer is not a hang
                with contextlib.suppress(DemonstrationError, PhysicsError):
                    env.reset(seed=attempt.seed)
            if self.policy == "expert" and registry.find_task(attempt.task).demonstration_options is not None:
                env.get_wrapper_attr("play_demonstrations")()
            on_error.pop_all()
        return env

    def __call__(self, attempt: Attempt) -> AttemptResult:
        """Make one attempt. An exception gets a note that names it."""
        variation = "" if attempt.variation is None else f", variation {attempt.variation}"
        note = f"In attempt {attempt.number} of {attempt.task}{variation}, with seed {attempt.seed}."
        with noting_errors(note), self._scratch:
            with deadline(self._build_seconds):
                env = self._envs.get((attempt.task, attempt.variation), lambda: self._build(attempt))
            return self._play(env, attempt.seed)

    def _play(self, env: Env, seed: int) -> AttemptResult:
        """Play one episode, and return whether it is kept, with its files."""
        video, start = self._scratch.video if self.saves_video else None, None
        try:
            with deadline(self.timeout), record_video(env, video) as capture_frame:
                _seed_everything(env, seed)
                start = env.reset(seed=seed)
                result = play_episode(env, start_policy(self.policy, env), start, capture_frame)
        except (DemonstrationError, PhysicsError) as error:
            if start:
                self._envs.close()  # or the next reset would save half an episode
            return AttemptResult(FAILED, str(error), self._scratch.read_files(with_episode=False))
        for layer in layers(env):
            if isinstance(layer, Recorder):  # it does not see an end caused by a wrapper outside it
                layer._truncate_episode()
        if result.success is False and not self.keep_failures:
            return AttemptResult(FAILED, "no success", self._scratch.read_files(with_episode=False))
        return AttemptResult(KEPT, "", self._scratch.read_files())
