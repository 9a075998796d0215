"""A recorded episode's physics under other observations."""

from collections.abc import Callable
from typing import Any

from envwrap import registry, stack
from envwrap.core.batch import Info
from envwrap.core.simulator import Env, Simulator
from envwrap.data.episode import Episode
from envwrap.embed.settings import EMBED_OPTIONS
from envwrap.options import Options, resolve
from envwrap.run.replay.verify import Comparer, recorded_actions
from envwrap.wrappers import snapshots
from envwrap.wrappers.base import Wrapper

_OBSERVING = ("obs_type", "img_size", "cameras", "channels_last", "renderer", "render_size", *EMBED_OPTIONS)


class _StartAsRecorded(Wrapper):
    """Beneath all that observes, so that those layers take a restore for a reset."""

    source: Episode

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        if self.source.start is None:
            return self.env.reset(seed=seed)
        observation = snapshots.restore(self, snapshots.inner_part(self, self.source.start))
        backend, info = self.unwrapped, dict(self.source.meta["reset_info"])
        return observation, backend.replace_sensor_info(info) if isinstance(backend, Simulator) else info

    def replay(self, episode: Episode) -> None:
        self.source = episode


def changed_options(recipe: dict[str, Any], changes: dict[str, Any]) -> Options:
    """Refuses a change that could alter what happens."""
    task = registry.find_task(recipe["name"])
    if others := [name for name in changes if name not in (*_OBSERVING, *task.observation_options)]:
        raise ValueError(f"A replay may change only what is observed, and so not {', '.join(others)}.")
    given = {name: value for name, value in recipe.items() if name != "name"}
    is_default = tuple(recipe["img_size"]) in (task.img_size, task.dict_img_size)
    if is_default and changes.get("obs_type", recipe["obs_type"]) != recipe["obs_type"]:
        del given["img_size"]  # each obs_type may have its own
    return resolve(task, given | changes)


def build(options: Options) -> Env:
    return stack.build(options.task.load(options.task_options), options, _StartAsRecorded)


def reobserve(env: Env, episode: Episode, shoot: Callable[[], None]) -> None:
    """`env` is from `build`. If it records, the episode is saved by the time this returns."""
    env.get_wrapper_attr("replay")(episode)
    comparer, ended = Comparer(episode, exact=False), False
    env.reset(seed=episode.meta["seed"])
    shoot()
    for step, action in enumerate(recorded_actions(env, episode), 1):
        result = env.step(action)
        comparer.result(step, result)
        ended = result[2] or result[3]
        shoot()
    if not ended:
        env.reset(seed=episode.meta["seed"])  # cuts it short, as the original was
