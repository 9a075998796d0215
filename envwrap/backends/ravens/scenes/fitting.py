"""Scenes with one object for one place: the L-shaped block and its fixture, or a box and a corner."""

import math

import numpy as np

from envwrap.backends.ravens.goals import PlaceGoal
from envwrap.backends.ravens.kinematics import ApproachIK
from envwrap.backends.ravens.layout import Layout, NoRoomError
from envwrap.backends.ravens.objects import props
from envwrap.backends.ravens.objects.colors import COLORS, MARKER, brown
from envwrap.backends.ravens.objects.models import box, solid
from envwrap.core.poses import Pose, X, Y, axis_rotation, pose_at

_FOOTPRINT = (0.1, 0.1, 0.04)
_SIDEWAYS = axis_rotation(math.pi / 2)


def insertion(layout: Layout, variant: str = "") -> None:
    """Lay out the L-shaped block and its fixture. `variant` is the end of the task's name."""

    def free_pose() -> Pose:
        pose = layout.free_pose(_FOOTPRINT)
        return Pose(pose.position, _SIDEWAYS) if variant in ("translation", "easy") else pose

    start = pose_at(0.5, 0, 0.02, math.pi / 2) if variant == "easy" else free_pose()
    block = layout.add(props.L_BLOCK, COLORS["red"], start)
    target = _tilted(layout, free_pose()) if variant == "sixdof" else free_pose()
    if variant != "nofixture":
        layout.add(props.fixture(), COLORS["gray"], target, fixed=True)
    distance = 0.02 if variant == "sixdof" else 0.01
    layout.goals.append(PlaceGoal([block], [target], symmetries=[math.tau], distance=distance))


def _tilted(layout: Layout, pose: Pose) -> Pose:
    """Return a pose that is raised and tilted at random, or raise NoRoomError if it is out of reach."""
    roll, pitch = layout.random.uniform(-math.pi / 4, math.pi / 4, 2)
    position = pose.position + np.array([0, 0, layout.random.uniform(0.03, 0.13)])
    tilted = Pose(position, axis_rotation(pitch, Y) @ axis_rotation(roll, X) @ pose.rotation)
    # The arm must be able to slide the block in, by whichever end it holds it.
    approaches = [ApproachIK(tilted.compose(pose_at(x, y, 0.02))) for x, y in ((0, 0), (0.06, 0), (0, 0.06))]
    if not all(approach.reaches(height) for approach in approaches for height in (0, 0.04, 0.08)):
        raise NoRoomError
    return tilted


def box_and_corner(layout: Layout) -> None:
    """Lay out a box of random size, and a marking that any of its corners may fit."""
    size = layout.random.uniform((0.05, 0.05, 0.01), (0.15, 0.15, 0.06))
    corner = layout.add_fixture(props.corner(size), MARKER, (size[0], size[1], 0))
    carton = layout.scatter(solid(box(size)), brown(layout.random.uniform(0.5, 1.5)))
    # A quarter turn swaps the sides, which moves the centre.
    shift = (size[0] - size[1]) / 2
    turns = [pose_at(k % 2 * shift, k % 2 * -shift, size[2] / 2, k * math.pi / 2) for k in range(4)]
    targets = [corner.compose(turn) for turn in turns]
    layout.goals.append(PlaceGoal([carton], targets, symmetries=[math.tau]))
