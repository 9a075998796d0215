"""What a vector env knows of each of its envs, and of all of them together."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from envwrap.core.simulator import Env
from envwrap.core.spaces import Space
from envwrap.vector.padding import joint_space
from envwrap.vector.shared_stats import running_stats
from envwrap.wrappers.goals import goal_warning
from envwrap.wrappers.running_stats import RunningStats


class EnvDescription(NamedTuple):
    """One env's spaces and settings. `text` is how it prints, and `warning` is for the user who makes it."""

    observation_space: Space
    action_space: Space
    metadata: dict[str, Any]
    render_mode: str | None
    stats: list[tuple[str, RunningStats]]
    text: str
    task: str
    warning: str | None

    @property
    def stats_key(self) -> Hashable:
        """Equal for the envs that share their running statistics: those of one task and one size."""
        return self.task, *((name, stats.mean.shape) for name, stats in self.stats)


def describe(env: Env, task: str) -> EnvDescription:
    """Return the description of an env of the task with this name."""
    settings = env.observation_space, env.action_space, env.metadata, env.render_mode
    return EnvDescription(*settings, running_stats(env), str(env), task, goal_warning(env))


def joint_description(by_env: Mapping[int, EnvDescription]) -> EnvDescription:
    """Return the description of a batch of envs: padded spaces, and the settings that all have in common.

    Raises:
        ValueError: Padding cannot join their spaces.
    """
    distinct: dict[int, tuple[str, EnvDescription]] = {}  # envs that were built alike share a description
    for env_id, each in sorted(by_env.items()):
        distinct.setdefault(id(each), (f"env {env_id} ({each.task})", each))
    named = dict(distinct.values())
    first, *others = named.values()
    tasks = list(dict.fromkeys(each.task for each in named.values()))
    return EnvDescription(
        joint_space("observations", {name: each.observation_space for name, each in named.items()}),
        joint_space("actions", {name: each.action_space for name, each in named.items()}),
        {k: v for k, v in first.metadata.items() if all(repr(o.metadata.get(k)) == repr(v) for o in others)},
        first.render_mode if all(other.render_mode == first.render_mode for other in others) else None,
        first.stats if all(other.stats_key == first.stats_key for other in others) else [],
        first.text if len(tasks) == 1 else f"envs of {len(tasks)} tasks",
        ", ".join(tasks),
        next((each.warning for each in named.values() if each.warning), None),
    )
