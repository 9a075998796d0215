"""The table, the arm's links and its two tools."""

from typing import NamedTuple

from envwrap.backends.ravens.objects.colors import COLORS, DARK, LIGHT
from envwrap.backends.ravens.objects.models import Color, Model, Part, box, cylinder, marking, solid
from envwrap.backends.ravens.poses import GROUND, Pose, Y, at

FLOOR, FLOOR_POSE, FLOOR_COLOR = solid(box((40, 40, 2))), at(z=GROUND - 1), COLORS["white"]
MAT, MAT_POSE = marking(box((0.5, 1, 0.001))), at(0.5, 0, -0.0005)


class Link(NamedTuple):
    model: Model
    color: Color
    center: float = 0.0  # of mass, along z
    inertia: tuple[float, float, float] = (0.11, 0.11, 0.22)


def _shell(mass: float, *parts: Part) -> Model:
    return Model(parts, (), mass)


def arm(pushes: bool) -> list[Link]:
    """From the base outwards. Only the last link collides, and it carries the tool's mount."""
    hand = cylinder(0.038, 0.035, (0, 0.0645, 0), Y)
    mount = [cylinder(0.038, 0.015, (0, 0.09, 0), Y)]
    if not pushes:
        mount += [cylinder(0.02, 0.05, (0, 0.122, 0), Y), cylinder(0.01, 0.02, (0, 0.157, 0), Y)]
    upper = [cylinder(0.058, 0.13, (0, 0, z), Y) for z in (0, 0.425)] + [
        cylinder(0.043, 0.425, (0, 0, 0.2125))
    ]
    fore = [cylinder(0.056, 0.1, (0, 0.005, 0), Y), cylinder(0.037, 0.39, (0, 0, 0.195))]
    fore.append(cylinder(0.039, 0.1, (0, 0, 0.39225), Y))
    wrist_1 = cylinder(0.039, 0.1, (0, 0.093, -0.004)), cylinder(0.037, 0.05, (0, 0.07, 0), Y)
    wrist_2 = cylinder(0.039, 0.1, (0, -0.003, 0.09465), Y), cylinder(0.037, 0.05, (0, 0, 0.07))
    shoulder = cylinder(0.06, 0.135), cylinder(0.057, 0.075, (0, 0.0375, 0), Y)
    return [
        Link(_shell(0, cylinder(0.074, 0.022, (0, 0, 0.011))), LIGHT),
        Link(_shell(3.7, *shoulder), DARK, inertia=(0.01, 0.01, 0.007)),
        Link(_shell(8.393, *upper), LIGHT, 0.28, (0.227, 0.227, 0.015)),
        Link(_shell(2.275, *fore), DARK, 0.25, (0.049, 0.049, 0.004)),
        Link(_shell(1.219, *wrist_1), LIGHT),
        Link(_shell(1.219, *wrist_2), DARK),
        Link(Model([hand, *mount], [hand], 0.1879), DARK, inertia=(0.017, 0.017, 0.034)),
    ]


class Tool(NamedTuple):
    """A body of its own, welded to the flange so that it gives way to more than `strength` newtons."""

    model: Model
    color: Color
    pose: Pose  # from the flange
    strength: float
    sensor: Link | None = None


SUCTION = Tool(
    solid(cylinder(0.005, 0.03, (0, 0, 0.015))),
    DARK,
    at(z=0.08),
    50,
    # The cup is only drawn. A pin feels contact: upstream's, with the 1 mm margin that it has there.
    Link(
        Model([cylinder(0.01, 0.014, (0, 0, 0.036))], [cylinder(0.002, 0.03, (0, 0, 0.029))]),
        (0.18, 0.5, 0.77),
    ),
)
SPATULA = Tool(solid(box((0.05, 0.005, 0.115)), mass=0.2), LIGHT, at(z=0.0675), 500)
