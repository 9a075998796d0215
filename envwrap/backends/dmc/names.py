"""Lists dm_control's own tasks, and those that have kernels, without importing a simulator."""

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
_WITH_FEATURES_AND_VISION = (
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
        *(f"{task}_{kind}" for task in _WITH_FEATURES_AND_VISION for kind in ("features", "vision")),
        "stack_3_bricks_random_order_features",
    ),
    "rodent": ("escape_bowl", "maze_forage", "run_gaps", "two_touch"),
}

_NOT_COMPILED_IN_0_1 = ("dog", "fish", "humanoid_CMU", "lqr", "manipulator", "stacker", "swimmer")


def is_compiled(domain: str, task: str) -> bool:
    """Return whether a task's reward and observation have kernels. Each of the suite's has, in `tasks/`."""
    return domain not in COMPOSER


def was_compiled_in_0_1(domain: str, task: str) -> bool:
    """Return whether version 0.1 had kernels for a task that has them now. Its stored states depend on it."""
    return domain not in _NOT_COMPILED_IN_0_1 and not (domain == "quadruped" and task in ("escape", "fetch"))
