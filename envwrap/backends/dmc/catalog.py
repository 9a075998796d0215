"""The tasks that run on dm_control. Reading this imports no simulator."""

import importlib
from collections.abc import Callable
from typing import Any

from envwrap.backends.dmc.extras.formulas import BRICK_PLACES, REWARDS
from envwrap.core.task import TaskSpec

SUITE = {
    "acrobot": ("swingup", "swingup_sparse"),
    "ball_in_cup": ("catch",),
    "cartpole": ("balance", "balance_sparse", "swingup", "swingup_sparse", "two_poles", "three_poles"),
    "cheetah": ("run",),
    "dog": ("stand", "walk", "trot", "run", "fetch"),
    "finger": ("spin", "turn_easy", "turn_hard"),
    "fish": ("upright", "swim"),
    "hopper": ("stand", "hop"),
    "humanoid": ("stand", "walk", "run", "run_pure_state"),
    "humanoid_CMU": ("stand", "walk", "run"),
    "lqr": ("lqr_2_1", "lqr_6_2"),
    "manipulator": ("bring_ball", "bring_peg", "insert_ball", "insert_peg"),
    "pendulum": ("swingup",),
    "point_mass": ("easy", "hard"),
    "quadruped": ("walk", "run", "escape", "fetch"),
    "reacher": ("easy", "hard"),
    "stacker": ("stack_2", "stack_4"),
    "swimmer": ("swimmer6", "swimmer15"),
    "walker": ("stand", "walk", "run"),
}
_SEEN_OR_SENSED = (
    "lift_brick",
    "lift_large_box",
    "place_brick",
    "place_cradle",
    "reach_duplo",
    "reach_site",
    "reassemble_3_bricks_fixed_order",
    "reassemble_5_bricks_random_order",
    "stack_2_bricks",
    "stack_2_bricks_moveable_base",
    "stack_2_of_3_bricks_random_order",
    "stack_3_bricks",
)
COMPOSER = {
    "manipulation": (
        *(f"{task}_{kind}" for task in _SEEN_OR_SENSED for kind in ("features", "vision")),
        "stack_3_bricks_random_order_features",
    ),
    "rodent": ("escape_bowl", "maze_forage", "run_gaps", "two_touch"),
}
SHORT_NAMES = {"ball_in_cup": "cup", "point_mass": "point"}
_TIME_LIMITS = {"lqr": None, "jaco": 250, "manipulation": 250, "rodent": 1500}


def default_camera(domain: str, task: str) -> int:
    if (domain, task) == ("dog", "fetch"):
        return 2  # the other dog tasks' camera 0. Its own watches the ball, and may never show the dog
    return {"quadruped": 2, "rodent": 1}.get(domain, 0)


class DmcTask(TaskSpec):
    obs_type = "states"
    normalize_actions = True
    endless = True

    def __init__(self, domain: str, task: str) -> None:
        self.name = f"dmc_{domain}_{task}"
        self.time_limit = 1000 if task == "escape_bowl" else _TIME_LIMITS.get(domain, 1000)
        self._which = domain, task

    def option_names(self) -> list[str]:
        return _loading().option_names(*self._which)  # type: ignore[no-any-return]

    def load(self, options: dict[str, Any]) -> Any:
        return _loading().load(*self._which, options)

    def batch_loader(self, options: dict[str, Any]) -> Callable[..., Any] | None:
        if not _loading().can_batch(*self._which, options):
            return None
        return lambda batch, threads: _loading().load_batch(*self._which, options, batch, threads)


def tasks() -> list[TaskSpec]:
    listed = [*SUITE.items(), *REWARDS.items(), ("jaco", BRICK_PLACES), *COMPOSER.items()]
    return [DmcTask(domain, task) for domain, names in listed for task in names]


def aliases() -> dict[str, str]:
    return {
        f"dmc_{short}_{task}": f"dmc_{domain}_{task}"
        for domain, short in SHORT_NAMES.items()
        for task in SUITE[domain]
    }


def _loading() -> Any:
    try:
        return importlib.import_module("envwrap.backends.dmc.loading")
    except ModuleNotFoundError as error:
        raise ImportError(f"DMC tasks need {error.name}. Run: pip install dm_control mujoco numba") from error
