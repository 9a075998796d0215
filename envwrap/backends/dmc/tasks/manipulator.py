"""A planar arm: bring a ball or a peg to a target, which may lie in a cup or a slot."""

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, distance, put
from envwrap.backends.dmc.tasks.planar_arm import CLOSE, arm_parameters, dofs, put_arm, put_pose
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr

_PEG_SITES = ("peg_grasp", "peg_pinch", "peg_tip", "target_peg_tip")


def parameters(find: Lookup) -> Parameters:
    """Look up the arm, and the ball or the peg as `prop`."""
    model, found = find.model, arm_parameters(find) | find.sites("pinch") | find.settings("use_peg")
    prop = "peg" if found["use_peg"] else "ball"
    found |= find.sites(*_PEG_SITES) if found["use_peg"] else dict.fromkeys(_PEG_SITES, 0)
    for key, name in (("prop", prop), ("target", f"target_{prop}")):
        found |= {key: model.body(name).id, f"{key}_site": model.site(name).id}
    return found | {"prop_dofs": dofs(find, *(f"{prop}_{axis}" for axis in "xzy"))}


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the arm, and if fully observable the hand, the prop with its velocities, and the target."""
    out = put_arm(out, d, task)
    if task.fully_observable:
        out = put_pose(put_pose(out, d, task.hand), d, task.prop)
        for joint in range(3):
            out = put(out, d.qvel[task.prop_dofs[joint]])
        put_pose(out, d, task.target)


@inline
def _closeness(d: Ptr, site: int, other: int) -> float:
    return gaussian_tolerance(distance(d.site_xpos, site, d.site_xpos, other, 3) - CLOSE, 2 * CLOSE)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward having the prop at the target. Only holding the peg earns up to a third."""
    brought = _closeness(d, task.prop_site, task.target_site)
    if not task.use_peg:
        return brought
    held = _closeness(d, task.peg_grasp, task.grasp) + _closeness(d, task.peg_pinch, task.pinch)
    return max((brought + _closeness(d, task.peg_tip, task.target_peg_tip)) / 2, held / 6)
