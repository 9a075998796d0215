"""A planar arm and some boxes: get one box to a target, which may be high up, and let go of it."""

import math

from envwrap.backends.dm_control_internals import task_setting
from envwrap.backends.dmc.tasks.common import Lookup, Parameters, distance, put
from envwrap.backends.dmc.tasks.planar_arm import CLOSE, arm_parameters, dofs, put_arm, put_pose, put_position
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance
from envwrap.jit.kernels import Ptr

_BOXES = ("box0", "box1", "box2", "box3")
_HAND_AWAY = 0.1  # metres


def parameters(find: Lookup) -> Parameters:
    """Look up the arm, the target and the boxes. The lists always hold four, so one kernel serves all."""
    model, count = find.model, int(task_setting(find.task, "n_boxes"))
    boxes = [_BOXES[index % count] for index in range(len(_BOXES))]
    return arm_parameters(find) | {
        "target": model.body("target").id,
        "target_site": model.site("target").id,
        "target_geom": model.geom("target").id,
        "count": count,
        "boxes": [model.body(box).id for box in boxes],
        "box_sites": [model.site(box).id for box in boxes],
        "box_dofs": dofs(find, *(f"{box}_{axis}" for box in boxes for axis in "xyz")),
    }


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the arm, and if fully observable the hand, the boxes, their velocities, and the target."""
    out = put_arm(out, d, task)
    if task.fully_observable:
        out = put_pose(out, d, task.hand)
        for box in range(task.count):
            out = put_pose(out, d, task.boxes[box])
        for joint in range(3 * task.count):
            out = put(out, d.qvel[task.box_dofs[joint]])
        put_position(out, d, task.target)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward having a box at the target, and the hand away from it."""
    nearest = math.inf
    for box in range(task.count):
        nearest = min(nearest, distance(d.site_xpos, task.box_sites[box], d.site_xpos, task.target_site, 3))
    hand = distance(d.site_xpos, task.grasp, d.site_xpos, task.target_site, 3)
    placed = gaussian_tolerance(nearest, 2 * m.geom_size[3 * task.target_geom])
    return placed * gaussian_tolerance(_HAND_AWAY - hand, CLOSE)
