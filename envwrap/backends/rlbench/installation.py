"""Finding RLBench, CoppeliaSim and a task's class."""

import importlib.util
import os
import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias, cast

from envwrap.backends.display import require_display
from envwrap.backends.rlbench.names import PERACT_ONLY

# RLBench and PyRep have no type information.
RLBenchScene: TypeAlias = Any
RLBenchObservation: TypeAlias = Any

_STEPS = """
  1. Unpack CoppeliaSim 4.1.0, from coppeliarobotics.com.
  2. export COPPELIASIM_ROOT=/where/it/is
     export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$COPPELIASIM_ROOT
     export QT_QPA_PLATFORM_PLUGIN_PATH=$COPPELIASIM_ROOT
  3. pip install git+https://github.com/stepjam/RLBench.git  (this builds PyRep; PyPI's pyrep is unrelated)
The tabletop_* tasks are of the same kind, and need none of this."""


def require_rlbench() -> None:
    """Import RLBench, or raise an ImportError that says what is missing and how to install it."""
    if importlib.util.find_spec("rlbench") is None:
        raise ImportError(f"RLBench is not installed. To install it:{_STEPS}")
    root = os.environ.get("COPPELIASIM_ROOT")
    if not root or not any(Path(root).glob("libcoppeliaSim.*")):
        cause = f"COPPELIASIM_ROOT={root} holds no libcoppeliaSim" if root else "COPPELIASIM_ROOT is not set"
        raise ImportError(f"RLBench needs CoppeliaSim, and {cause}. The steps are:{_STEPS}")
    try:
        import_module("rlbench")
    except ImportError as error:
        raise ImportError(f"RLBench cannot be imported ({error}). The steps are:{_STEPS}") from error


def require_cameras() -> None:
    """Raise RuntimeError if there is no display, which CoppeliaSim needs to render."""
    require_display("RLBench's cameras need", 'obs_type="states"')


def require_native(renderer: str) -> None:
    """Raise ValueError unless the renderer is CoppeliaSim's own."""
    if renderer != "native":
        raise ValueError(
            'renderer="fast" needs the scene\'s shapes and lights, which CoppeliaSim renders by itself. '
            'Use renderer="native", the default of rlbench_*, or a tabletop_* task.'
        )


def task_class(task: str) -> type:
    """Return the installed RLBench's class for a task, or raise a ValueError that says who has it."""
    require_rlbench()
    utils = import_module("rlbench.utils")
    try:
        return cast(type, utils.name_to_task_class(task))
    except utils.InvalidTaskName as error:
        fork = "PerAct's fork (MohitShridhar/RLBench, branch peract)"
        home = fork if task in PERACT_ONLY else "RLBench 1.2"
        raise ValueError(f"The installed RLBench has no task {task}. It is in {home}.") from error


def custom_task_class(given: object) -> type:
    """Return the class that the option `task_class` gives, as itself or as "module:Class"."""
    require_rlbench()
    try:
        found = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot load task_class={given!r}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, import_module("rlbench.backend.task").Task)):
        raise ValueError(
            f'task_class must be a subclass of rlbench.backend.task.Task, or "module:Class"; got {given!r}.'
        )
    return found
