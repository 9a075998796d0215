"""Noticing the stacks under which a goal env's `compute_reward` no longer gives the rewards of its steps."""

from gymnasium import spaces

from envwrap.core.simulator import Env
from envwrap.wrappers.action_chunk import ActionChunk
from envwrap.wrappers.base import layers
from envwrap.wrappers.frame_stack import FrameStack
from envwrap.wrappers.normalize import NormalizeObservation, NormalizeReward

_CHANGES = {
    NormalizeObservation: "normalize_obs changes the goals",
    FrameStack: "frame_stack changes the goals",
    ActionChunk: "action_chunk changes the goals",
    NormalizeReward: "normalize_reward changes the rewards",
}


def goal_warning(env: Env) -> str | None:
    """Return a warning if hindsight relabelling would get wrong rewards from this stack, and else None."""
    space = env.observation_space
    if not isinstance(space, spaces.Dict) or not {"achieved_goal", "desired_goal"} <= set(space.keys()):
        return None
    changes: list[str] = []
    for layer in layers(env):
        if hasattr(layer, "compute_reward"):
            break
        changes += [change for kind, change in _CHANGES.items() if isinstance(layer, kind)]
    else:
        return None
    return (
        f"{' and '.join(changes)} of this env, but its compute_reward knows only the original ones. "
        "Hindsight relabelling, as in HER, would get wrong rewards. Do it in the learner, after relabelling."
        if changes
        else None
    )
