"""Lists TD-MPC2's tasks, and tells them from GenRL's of the same names. It imports no simulator."""

from envwrap.backends.dmc.extras.rewards import REWARDS
from envwrap.backends.dmc.names import SUITE
from envwrap.backends.dmc.tdmpc2.formulas import FORMULAS

PREFIX = "tdmpc2_"
"""Begins a task's full name. Inside its domain the task has it too, as in ("walker", "tdmpc2_flip")."""

TASKS = {
    **{domain: tuple(formulas) for domain, formulas in FORMULAS.items()},
    "ball_in_cup": ("spin",),
    "fish": ("obstacles",),
    "pendulum": ("spin",),
    "reacher": ("three_easy", "three_hard", "four_easy", "four_hard"),
}

CLASHES = [
    f"{domain}_{task}"
    for domain, tasks in TASKS.items()
    for task in tasks
    if task in REWARDS.get(domain, ()) and task != "headstand"  # both give it the same reward
]
"""The names that mean one reward after "dmc_", and another after "tdmpc2_"."""

_THEIR_DOMAINS = {"cup": "ball_in_cup", "pointmass": "point_mass"}


def hint(name: str) -> str:
    """Return what to tell a user who asked for an unknown name that looks like one of TD-MPC2's, or ""."""
    first, _, rest = name.replace("-", "_").removeprefix("dmc_").removeprefix(PREFIX).partition("_")
    short = f"{_THEIR_DOMAINS.get(first, first)}_{rest}"
    if short in CLASHES:
        return f"{PREFIX}{short} is TD-MPC2's task, and dmc_{short} is GenRL's, which has another reward."
    if short in _joined(TASKS):
        return f"TD-MPC2's task is {PREFIX}{short}."
    if name.startswith(PREFIX) and short in _joined(SUITE):
        return f"TD-MPC2 uses the stock task, which is dmc_{short}."
    return ""


def _joined(tasks: dict[str, tuple[str, ...]]) -> set[str]:
    return {f"{domain}_{task}" for domain, names in tasks.items() for task in names}
