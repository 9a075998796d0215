"""Replaying an episode in a sibling task: one with the same physics and another reward.

A recording's start holds settings of its own task too, such as the speed that `walker_walk` rewards or the
size of `reacher_easy`'s target. To tell those from the episode's state, both tasks are reset with the same
few seeds. What they then have in common comes from the recording, and the rest from the sibling.
"""

import contextlib
import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from envwrap import registry
from envwrap.config import EnvConfig, resolve
from envwrap.core.simulator import Env
from envwrap.data.episode import Episode
from envwrap.run.replay.verify import StepChecker, make_for_replay, replay_steps

_SEEDS = range(6)
_same = functools.partial(data_equivalence, exact=True)


class NotRelabelled(ValueError):
    """One episode cannot be given the sibling's rewards. Others may."""


def _resolved(recipe: dict[str, Any]) -> EnvConfig:
    options = dict(recipe)
    return resolve(registry.find_task(options.pop("name")), options)


def sibling_recipe(recipe: dict[str, Any], name: str, task_options: dict[str, Any]) -> dict[str, Any]:
    """Return a recipe for another task, with these options and those of the recorded ones that it takes."""
    task, apart = registry.find_task(name), recipe.get("task_kwargs") or {}
    known = task.option_names()
    dropped = {key for key in _resolved(recipe).task_options if known is not None and key not in known}
    kept = {key: value for key, value in recipe.items() if key not in dropped or key in apart}
    if apart:
        kept["task_kwargs"] = {key: apart[key] for key in apart if key not in (*dropped, *task_options)}
    return kept | task_options | {"name": task.name}


def _merged(name: str, recorded: Any, ours: Sequence[Any], theirs: Sequence[Any]) -> Any:
    """Return the sibling's value of one setting in a recorded episode.

    `ours` and `theirs` are its values in the recorded task and in the sibling, after a reset with each seed.
    """
    if recorded is not None and all(map(_same, ours, theirs)):
        return recorded
    arrays = all(isinstance(each, np.ndarray) for each in (recorded, *ours, *theirs))
    if arrays and len({each.shape for each in (recorded, *ours, *theirs)}) == 1:
        in_common = np.equal(ours, theirs).all(axis=0)
        if (in_common | np.equal(theirs, theirs[0]).all(axis=0)).all():
            return np.where(in_common, recorded, theirs[0])
    elif all(_same(each, theirs[0]) for each in theirs):
        return theirs[0]
    raise ValueError(f"it draws {name} anew for each episode, and the recorded task does not draw the same")


class Sibling:
    """Prepares recorded episodes of one recipe for a replay in another task.

    Raises:
        ValueError: If the tasks are no siblings. The message says how they differ.
    """

    def __init__(self, recipe: dict[str, Any], sibling: dict[str, Any]) -> None:
        self._names = recipe["name"], sibling["name"]
        self._randomized = {key.partition("/")[0] for key in _resolved(recipe).randomize or ()}
        with contextlib.ExitStack() as closing:
            recorded = closing.enter_context(make_for_replay(recipe))
            self._env = make_for_replay(sibling)
            with contextlib.ExitStack() as on_error:
                on_error.callback(self.close)
                self._compare_with(recorded)
                on_error.pop_all()

    def close(self) -> None:
        self._env.close()

    def _refusal(self, reason: object) -> ValueError:
        return ValueError("Episodes of {} cannot get the rewards of {}: {}.".format(*self._names, reason))

    def _compare_with(self, recorded: Env) -> None:
        """Refuse tasks that do not fit, and note the states in which each begins."""
        if self._env.action_space != recorded.action_space:
            raise self._refusal(f"it takes {self._env.action_space}, not {recorded.action_space}")
        if self._names[0] != self._names[1] and self._names[1].startswith("dmc_jaco_"):
            raise self._refusal("its goal is a brick that lies elsewhere, and that the arm can move")
        self._moves_start = all(map(_has_movable_start, (recorded, self._env)))
        if not self._moves_start:
            if self._env.observation_space != recorded.observation_space:
                raise self._refusal("it has other observations, so its states cannot be compared")
            return
        self._ours, self._theirs = _first_states(recorded), _first_states(self._env)
        self._reset_infos = [_backend(env).reset(seed=0)[1] for env in (recorded, self._env)]
        self._originals = [_backend(env).model_changes.original for env in (recorded, self._env)]
        for part in ("integration", "sensors"):
            if self._ours[0][part].shape != self._theirs[0][part].shape:
                raise self._refusal("its model has other joints, bodies or sensors")

    def prepare(self, episode: Episode) -> None:
        """Give an episode the start from which the sibling replays it, or raise `NotRelabelled`."""
        if self._moves_start and episode.start is not None:
            *outer, (name, state) = episode.start["layers"]
            try:
                moved = self._moved(state)
            except ValueError as error:
                raise self._refusal(error) from None
            episode.start = episode.start | {"layers": [*outer, [name, moved]]}
            (ours, theirs), info = self._reset_infos, episode.meta["reset_info"]
            episode.meta["reset_info"] = {key: info[key] for key in info if key not in ours} | theirs
        elif self._names != ("pusht", "pusht"):  # its start holds no goal, and its physics depend on none
            self._check_from_seed(episode)
            episode.start = None

    def _check_from_seed(self, episode: Episode) -> None:
        """Reset the sibling with the episode's seed, and check that it then observes what was recorded."""
        if (seed := episode.meta["seed"]) is None:
            raise NotRelabelled(f"it has no seed, from which {self._names[1]} could start as it did")
        checker = StepChecker(episode, exact=False)
        checker.check_observation(0, self._env, self._env.reset(seed=seed)[0])
        for step, (observation, _, terminated, truncated, _) in replay_steps(self._env, episode):
            checker.check_observation(step, self._env, observation)
            if terminated or truncated:
                break

    def _moved(self, recorded: dict[str, Any]) -> dict[str, Any]:
        """Return a recorded state of the backend as one of the sibling."""
        own = self._theirs[0]
        # The sibling's own: the kitchen's finished goals, and the suite's choice of code and state vector.
        state = recorded | {key: own[key] for key in ("done", "kernels", "observation") if key in own}
        state["model"] = self._moved_model(recorded["model"])
        if "task" in own:
            state["task"] = {key: self._moved_setting(key, recorded["task"].get(key)) for key in own["task"]}
            backend = _backend(self._env)
            backend.load_state_dict(copy.deepcopy(state))
            state["observation"] = backend._observe()
        return state

    def _moved_setting(self, key: str, recorded: Any) -> Any:
        """Return an attribute of the sibling's task. A constant is its own, even if the user edited ours."""
        ours, theirs = ([each["task"].get(key) for each in states] for states in (self._ours, self._theirs))
        is_constant = all(_same(each, theirs[0]) for each in theirs)
        return theirs[0] if is_constant else _merged(key.strip("_"), recorded, ours, theirs)

    def _moved_model(self, recorded: dict[str, Any]) -> dict[str, Any]:
        """Return the changes to the sibling's model, given those to the recorded task's."""
        changed = {key for each in (*self._ours, *self._theirs) for key in each["model"]} | set(recorded)
        (our_model, their_model), merged = self._originals, {}
        for key in sorted(changed & their_model.keys(), key=lambda key: (key not in self._randomized, key)):
            ours = [each["model"].get(key, our_model.get(key)) for each in self._ours]
            theirs = [each["model"].get(key, their_model[key]) for each in self._theirs]
            if key in self._randomized and not all(map(_same, ours, theirs)):
                raise ValueError(f"it has other values of {key}, which the episodes have randomized")
            merged[key] = _merged(key, recorded.get(key, our_model.get(key)), ours, theirs)
        return merged

    def positions(self, env: Env) -> Any:
        """Return the joint positions of either task's env, or None if `prepare` has made the comparison."""
        return _backend(env).mj_data.qpos.copy() if self._moves_start else None

    def check_positions(self, step: int, env: Env, recorded: Any) -> None:
        """Raise `NotRelabelled` unless the sibling's env is where the recorded task's was after this step."""
        if recorded is not None and not np.allclose(self.positions(env), recorded, 1e-5, 1e-5):
            raise NotRelabelled(f"{self._names[1]} has other physics, and moves otherwise at step {step}")


def _backend(env: Env) -> Any:
    return env.unwrapped


def _has_movable_start(env: Env) -> bool:
    """Return whether an env is of the suite or the kitchen. Composer compiles a model at each reset."""
    from envwrap.backends.dmc.suite_env import SuiteEnv  # only now, since they import MuJoCo
    from envwrap.backends.kitchen.env import Kitchen

    return isinstance(env.unwrapped, SuiteEnv | Kitchen)


def _first_states(env: Env) -> list[dict[str, Any]]:
    """Return the backend's state after a reset with each of the seeds."""
    states = []
    for seed in _SEEDS:
        env.reset(seed=seed)
        states.append(copy.deepcopy(_backend(env).state_dict()))
    return states
