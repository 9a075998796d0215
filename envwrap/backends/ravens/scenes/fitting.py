"""One object to one place: the L into its fixture, and a box into a corner."""

import math

import numpy as np

from envwrap.backends.ravens.goals import Goal
from envwrap.backends.ravens.kinematics import Approach
from envwrap.backends.ravens.layout import Layout, NoRoom
from envwrap.backends.ravens.objects import props
from envwrap.backends.ravens.objects.colors import COLORS, MARKER, brown
from envwrap.backends.ravens.objects.models import box, solid
from envwrap.backends.ravens.poses import Pose, X, Y, at, turn

_FOOTPRINT = (0.1, 0.1, 0.04)
_SIDEWAYS = turn(math.pi / 2)


def insertion(layout: Layout, variant: str = "") -> None:
    def spot() -> Pose:
        pose = layout.free_pose(_FOOTPRINT)
        return pose._replace(rotation=_SIDEWAYS) if variant in ("translation", "easy") else pose

    start = at(0.5, 0, 0.02, math.pi / 2) if variant == "easy" else spot()
    block = layout.add(props.ELL, COLORS["red"], start)
    target = _tilted(layout, spot()) if variant == "sixdof" else spot()
    if variant != "nofixture":
        layout.add(props.fixture(), COLORS["gray"], target, fixed=True)
    distance = 0.02 if variant == "sixdof" else 0.01
    layout.goals.append(Goal([block], [target], symmetries=[math.tau], distance=distance))


def _tilted(layout: Layout, pose: Pose) -> Pose:
    roll, pitch = layout.random.uniform(-math.pi / 4, math.pi / 4, 2)
    position = pose.position + np.array([0, 0, layout.random.uniform(0.03, 0.13)])
    tilted = Pose(position, turn(pitch, Y) @ turn(roll, X) @ pose.rotation)
    # The arm must be able to slide the block in, by whichever end it holds it.
    approaches = [Approach(tilted.then(at(x, y, 0.02))) for x, y in ((0, 0), (0.06, 0), (0, 0.06))]
    if not all(approach.reaches(height) for approach in approaches for height in (0, 0.04, 0.08)):
        raise NoRoom
    return tilted


def box_and_corner(layout: Layout) -> None:
    size = layout.random.uniform((0.05, 0.05, 0.01), (0.15, 0.15, 0.06))
    corner = layout.pose_of(layout.scatter(props.corner(size), MARKER, (size[0], size[1], 0), fixed=True))
    carton = layout.scatter(solid(box(size)), brown(layout.random.uniform(0.5, 1.5)))
    # A quarter turn swaps the sides, which moves the centre.
    shift = (size[0] - size[1]) / 2
    targets = [corner.then(at(k % 2 * shift, k % 2 * -shift, size[2] / 2, k * math.pi / 2)) for k in range(4)]
    layout.goals.append(Goal([carton], targets, symmetries=[math.tau]))
