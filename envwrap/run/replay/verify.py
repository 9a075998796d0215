"""Stepping a recorded episode again, and finding the first step that differs from the recording."""

import re
import sys
from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import envwrap
from envwrap import api, registry
from envwrap.backends.gymnasium.ids import module_of
from envwrap.core.batch import Step, discount_of, success_in
from envwrap.core.errors import TaskNotRegistered
from envwrap.core.simulator import Env
from envwrap.core.spaces import is_embedding
from envwrap.core.tree import get_in, leaves, map_leaves
from envwrap.data.episode import Episode
from envwrap.wrappers.video_embedding import find_embedding

_IMAGE_TOLERANCE = 0.1  # the mean difference, of 255
_REDRAWN_TOLERANCE = 0.3  # of `_picture_error`, beyond twice that of an episode's first pictures
_GEOMETRY = re.compile("depth|mask|segmentation|point_cloud|heightmap")


class ReplayMismatch(ValueError):
    """A replay differs from its recording."""

    def __init__(self, step: int, what: str) -> None:
        super().__init__(f"its replay differs from the recording at step {step}: {what}")


def is_from_first_release(episode: Episode) -> bool:
    return str(episode.meta.get("versions", {}).get("envwrap")).startswith("0.1.")


def recipe_for_replay(episode: Episode, imported: Container[str] = sys.modules) -> dict[str, Any]:
    """Return the recipe of the env that recorded an episode, or raise ValueError if its task is unknown.

    A file must not choose what code runs, so a module in the task's name must be one of those `imported`.
    For a user's task, version 0.1 wrote "fast" even where the env went on with a renderer of its own.
    """
    recipe: dict[str, Any] = episode.meta["recipe"]
    if (module := module_of(str(recipe["name"]))) and module not in imported:
        raise TaskNotRegistered(
            f"The task {recipe['name']!r} needs the module {module!r}, and envwrap imports nothing that a "
            "file names. If you trust it, import it first.",
            module,
        )
    try:
        is_users = registry.find_task(recipe["name"]).is_users
    except ValueError as error:
        hint = "A task of your own must be registered first, by an entry point or by importing its module"
        raise TaskNotRegistered(f"{error} {hint}: see docs/guides/extending.md.") from None
    if is_users and is_from_first_release(episode) and recipe.get("renderer") == "fast":
        return recipe | {"renderer": None}
    return recipe


def make_for_replay(recipe: dict[str, Any], device: object = None) -> Env:
    """Make the env of a recipe, without the cost of its embeddings.

    Starting states need the embedding wrapper, but a replay never needs its vectors.
    """
    options: dict[str, Any] = {**recipe, "embed_deferred": True, "embed_device": device}
    env: Env = api.make(**options)
    if embedding := find_embedding(env):
        embedding._reports_at_end = False
    return env


def replay_steps(env: Env, episode: Episode) -> Iterator[tuple[int, Step]]:
    """Take the episode's actions in `env`, and yield each result with its step's number, from 1."""

    def with_int_keys(value: Any) -> Any:
        """Add the keys 0, 1, ... beside "0", "1", ..., which is how a file names a tuple's parts."""
        if not isinstance(value, Mapping):
            return value
        parts = {key: with_int_keys(part) for key, part in value.items()}
        return parts | {int(key): part for key, part in parts.items() if key.isdecimal()}

    columns = with_int_keys(episode.actions)
    for index in range(len(episode)):
        action = map_leaves(lambda _, column, index=index: column[index], env.action_space, columns)
        yield index + 1, env.step(action)


def _picture_error(name: str, replayed: NDArray[Any], recorded: NDArray[Any]) -> float | None:
    """Return how far two pictures differ, or None if they are no pictures.

    For colours that is the mean difference, of 255. For depths and ids, it is the percentage that differ.
    """
    if recorded.dtype == np.uint8 and recorded.ndim >= 3:
        return float(np.abs(replayed.astype(float) - recorded).mean())
    if recorded.ndim >= 2 and _GEOMETRY.search(name):
        return 100 * float(np.mean(~np.isclose(replayed, recorded, 1e-4, 1e-4, equal_nan=True)))
    return None


class StepChecker:
    """Compares a replay with its recording, and raises `ReplayMismatch` if they differ.

    Step n is the state after n actions. Unless `exact`, another processor's rounding counts as no difference.

    Another version of envwrap may draw a state otherwise. The first state is restored exactly, so its
    pictures show by how much. Later ones that differ far more show another state, which is a mismatch.

    Attributes:
        redrawn: A sentence that says so, once a picture of another version has been found to differ.
    """

    def __init__(self, episode: Episode, exact: bool) -> None:
        self._episode, self._exact = episode, exact
        self._version = episode.meta.get("versions", {}).get("envwrap", envwrap.__version__)
        is_ours = (episode.meta.get("recipe") or {}).get("renderer") == "fast"
        self._drawn_otherwise = is_ours and self._version != envwrap.__version__
        self._first_errors: dict[str, float] = {}
        self.redrawn: str | None = None

    def _is_redrawn(self, step: int, name: str, replayed: NDArray[Any], recorded: NDArray[Any]) -> bool:
        """Return whether two values are pictures of one state by two versions of the renderer."""
        if not self._drawn_otherwise or (error := _picture_error(name, replayed, recorded)) is None:
            return False
        if step == 0:
            self._first_errors[name] = error
        if error > _REDRAWN_TOLERANCE + 2 * self._first_errors.get(name, 0.0):
            return False
        self.redrawn = (
            f"envwrap {self._version} drew the recorded ones, and {envwrap.__version__} draws them otherwise"
        )
        return True

    def _compare(self, step: int, name: str, replayed: Any, recorded: Any) -> None:
        """Raise `ReplayMismatch` if one value differs. `name` says in the message what it is."""
        replayed, recorded = np.asarray(replayed), np.asarray(recorded)
        if np.array_equal(replayed, recorded, equal_nan=recorded.dtype.kind == "f"):
            return
        if replayed.shape != recorded.shape:
            raise ReplayMismatch(step, f"{name} has shape {replayed.shape}, not {recorded.shape}")
        if self._is_redrawn(step, name, replayed, recorded):
            return
        gap = np.abs(replayed.astype(float) - recorded) if recorded.dtype.kind in "biuf" else np.ones(())
        if recorded.dtype == np.uint8 and recorded.ndim >= 3:
            near = bool(gap.mean() < _IMAGE_TOLERANCE)
        else:
            near = recorded.dtype.kind == "f" and np.allclose(replayed, recorded, 1e-5, 1e-5, equal_nan=True)
        if self._exact or not near:
            how = f"off by up to {gap.max():.3g}" if recorded.ndim else f"{replayed}, not {recorded}"
            raise ReplayMismatch(step, f"{name} is {how}")

    def check_observation(self, step: int, env: Env, observation: Any) -> None:
        """Check each entry of an observation, except a video embedding."""
        recorded: Any = self._episode.observations
        for path, _ in leaves(env.observation_space):
            key = tuple(map(str, path)) or ("pixels" if "pixels" in recorded else "state",)
            if not is_embedding(key):
                self._compare(step, "/".join(key), get_in(observation, path), get_in(recorded, key)[step])

    def check_result(self, step: int, result: Step) -> None:
        """Check a step's reward, end flags, discount and success.

        An episode that was cut short is recorded as truncated, although its env would go on.
        """
        episode, (_, reward, terminated, truncated, info) = self._episode, result
        last = step == len(episode)
        if episode.rewards is not None:
            self._compare(step, "the reward", reward, episode.rewards[step - 1])
        self._compare(step, "terminated", terminated, last and bool(episode.terminated))
        if truncated:
            self._compare(step, "truncated", True, last and bool(episode.truncated))
        if episode.discounts is not None:
            self._compare(step, "the discount", discount_of(terminated, info), episode.discounts[step - 1])
        if "success" in episode.infos and success_in(info) is not None:
            self._compare(step, "success", success_in(info), bool(episode.infos["success"][step - 1]))


def verify_episode(env: Env, episode: Episode, exact: bool) -> Iterator[StepChecker]:
    """Replay an episode, and yield its checker at each state. Raise `ReplayMismatch` if one differs."""
    checker = StepChecker(episode, exact)
    if episode.start is None:
        observation, _ = env.reset(seed=episode.meta["seed"])
    else:
        observation = api.restore(env, episode.start)
    checker.check_observation(0, env, observation)
    yield checker
    for step, result in replay_steps(env, episode):
        checker.check_observation(step, env, result[0])
        checker.check_result(step, result)
        yield checker
