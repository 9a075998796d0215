"""Lists every built-in task, without importing a simulator."""

import functools

from envwrap.backends.dmc import catalog as dmc
from envwrap.backends.dmc.tdmpc2.names import hint
from envwrap.backends.kitchen import catalog as kitchen
from envwrap.backends.pusht import catalog as pusht
from envwrap.backends.ravens import catalog as ravens
from envwrap.backends.rlbench import catalog as rlbench
from envwrap.backends.tabletop import catalog as tabletop
from envwrap.core.task import TaskSpec

__all__ = ["aliases", "built_in_tasks", "hint"]


@functools.cache
def built_in_tasks() -> dict[str, TaskSpec]:
    """Return the built-in tasks by name."""
    families = (dmc, kitchen, pusht, ravens, rlbench, tabletop)
    return {task.name: task for family in families for task in family.tasks()}


@functools.cache
def aliases() -> dict[str, str]:
    """Return the task's name for each alias."""
    return dmc.aliases() | ravens.aliases()
