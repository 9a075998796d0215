"""The kitchen's goals."""

from typing import NamedTuple

from envwrap.backends.checks import split_at_commas
from envwrap.core.checks import check_choice


class Goal(NamedTuple):
    """A goal is done once its entries of qpos are nearer to `target` than `threshold`."""

    first: int  # the index of its first entry in qpos
    target: tuple[float, ...]
    threshold: float


GOALS = {
    "microwave": Goal(22, (-0.75,), 0.25),
    "kettle": Goal(23, (-0.23, 0.75, 1.62, 0.99, 0.0, 0.0, -0.06), 0.3),
    "burner": Goal(11, (-0.88, -0.01), 0.5),
    "top_burner": Goal(15, (-0.92, -0.01), 0.5),
    "light": Goal(17, (-0.69, -0.05), 0.5),
    "slide": Goal(19, (0.37,), 0.2),
    "hinge": Goal(20, (0.0, 1.45), 0.3),
}
_ALIASES = {  # as D4RL and gymnasium-robotics name them
    "bottom burner": "burner",
    "top burner": "top_burner",
    "light switch": "light",
    "slide cabinet": "slide",
    "hinge cabinet": "hinge",
}


def goal_names(goals: object) -> tuple[str, ...]:
    """Return the goals' own names from a list or from text with commas, or raise ValueError."""
    listed = split_at_commas(goals)
    if not isinstance(listed, list | tuple) or not listed:
        raise ValueError(f"goals must list some of {', '.join(GOALS)}; got {goals!r}.")
    names = tuple(_ALIASES.get(str(name), str(name)) for name in listed)
    for name in names:
        check_choice("goal", name, GOALS)
        if names.count(name) > 1:
            raise ValueError(f"goals names {name!r} twice.")
    return names
