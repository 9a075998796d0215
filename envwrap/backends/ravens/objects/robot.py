"""The models of the floor, the mat, the arm's links and its two tools."""

from typing import NamedTuple

from envwrap.backends.ravens.objects.colors import COLORS, DARK, LIGHT
from envwrap.backends.ravens.objects.models import Body, Color, ObjectModel, box, cylinder, marking, solid
from envwrap.backends.ravens.workspace import GROUND
from envwrap.core.poses import Pose, Y, pose_at

FLOOR = Body(solid(box((40, 40, 2))), COLORS["white"], pose_at(z=GROUND - 1), fixed=True)
MAT = Body(marking(box((0.5, 1, 0.001))), DARK, pose_at(0.5, 0, -0.0005), fixed=True)


class Link(NamedTuple):
    """One link of a PyBullet body."""

    model: ObjectModel
    color: Color
    center: float = 0.0  # of mass, along z
    inertia: tuple[float, float, float] = (0.11, 0.11, 0.22)


def arm(pushes: bool) -> list[Link]:
    """Return the UR5's links, from the base outwards. Only the last collides, and it has the tool's mount."""
    hand = cylinder(0.038, 0.035, (0, 0.0645, 0), Y)
    mount = [cylinder(0.038, 0.015, (0, 0.09, 0), Y)]
    if not pushes:
        mount += [cylinder(0.02, 0.05, (0, 0.122, 0), Y), cylinder(0.01, 0.02, (0, 0.157, 0), Y)]
    upper = [cylinder(0.058, 0.13, (0, 0, z), Y) for z in (0, 0.425)]
    upper.append(cylinder(0.043, 0.425, (0, 0, 0.2125)))
    fore = [cylinder(0.056, 0.1, (0, 0.005, 0), Y), cylinder(0.037, 0.39, (0, 0, 0.195))]
    fore.append(cylinder(0.039, 0.1, (0, 0, 0.39225), Y))
    wrist_1 = cylinder(0.039, 0.1, (0, 0.093, -0.004)), cylinder(0.037, 0.05, (0, 0.07, 0), Y)
    wrist_2 = cylinder(0.039, 0.1, (0, -0.003, 0.09465), Y), cylinder(0.037, 0.05, (0, 0, 0.07))
    shoulder = cylinder(0.06, 0.135), cylinder(0.057, 0.075, (0, 0.0375, 0), Y)
    return [
        Link(ObjectModel([cylinder(0.074, 0.022, (0, 0, 0.011))], (), mass=0), LIGHT),
        Link(ObjectModel(shoulder, (), mass=3.7), DARK, inertia=(0.01, 0.01, 0.007)),
        Link(ObjectModel(upper, (), mass=8.393), LIGHT, 0.28, (0.227, 0.227, 0.015)),
        Link(ObjectModel(fore, (), mass=2.275), DARK, 0.25, (0.049, 0.049, 0.004)),
        Link(ObjectModel(wrist_1, (), mass=1.219), LIGHT),
        Link(ObjectModel(wrist_2, (), mass=1.219), DARK),
        Link(ObjectModel([hand, *mount], [hand], mass=0.1879), DARK, inertia=(0.017, 0.017, 0.034)),
    ]


class Tool(NamedTuple):
    """A tool. It is a body of its own, whose weld to the flange gives way above `strength` newtons."""

    model: ObjectModel
    color: Color
    pose: Pose  # from the flange
    strength: float
    sensor: Link | None = None


# The cup is only rendered. What senses contact is a thin pin: upstream's, with its margin of 1 mm.
_CUP = ObjectModel([cylinder(0.01, 0.014, (0, 0, 0.036))], [cylinder(0.002, 0.03, (0, 0, 0.029))])
_STEM = solid(cylinder(0.005, 0.03, (0, 0, 0.015)))
SUCTION = Tool(_STEM, DARK, pose_at(z=0.08), strength=50, sensor=Link(_CUP, (0.18, 0.5, 0.77)))
SPATULA = Tool(solid(box((0.05, 0.005, 0.115)), mass=0.2), LIGHT, pose_at(z=0.0675), strength=500)
