"""Generated stand-ins for the scanned objects: 20 forms in 56 named colourings, 19 of them held out."""

import functools
import math

import numpy as np

from envwrap.backends.ravens.objects.colors import COLORS
from envwrap.backends.ravens.objects.models import Color, Geom, ObjectModel, box, cylinder, solid, sphere
from envwrap.core.poses import X, Y

_SHARE_OF_CELL = 0.7  # an object's longest side, as a share of its cell's


def _hoop(radius: float, height: float, wall: float, z: float = 0.0) -> list[Geom]:
    """Return ten boxes that form a round wall."""
    side = (2 * radius + wall) * math.tan(math.pi / 10)
    angles = np.arange(10) * math.tau / 10
    return [box((wall, side, height), (radius * math.cos(a), radius * math.sin(a), z), yaw=a) for a in angles]


def _axles(*places: float) -> list[Geom]:
    """Return a toy's wheels, as one cylinder at each x."""
    return [cylinder(1, 4.6, (x, 0, -1.1), Y) for x in places]


@functools.cache
def _forms() -> dict[str, tuple[str, str, list[Geom]]]:
    """Return each form's seen colours, its held-out colours, and its geoms at an arbitrary scale."""
    mug = [cylinder(3, 0.8, (0, 0, -2.1)), *_hoop(3, 5, 0.7), box((0.7, 1, 3.4), (5, 0, 0))]
    mug += [box((2, 1, 0.7), (4.2, 0, z)) for z in (-1.35, 1.35)]
    teapot = [sphere(3), cylinder(2.4, 1, (0, 0, -2.5)), cylinder(1.3, 1, (0, 0, 2.8))]
    teapot += [cylinder(0.6, 3, (3.7, 0, 1), X), box((2.4, 0.7, 2.6), (-3.4, 0, 0.4))]
    train = [box((9, 3.6, 1), (0, 0, -0.6)), cylinder(1.5, 5.5, (1.5, 0, 1), X)]
    train += [box((3, 3.6, 3.6), (-3, 0, 1.6)), cylinder(0.6, 2, (3, 0, 3)), *_axles(-3, 0, 3)]
    car = [box((9, 4, 2)), box((4.4, 3.6, 1.8), (-0.6, 0, 1.8)), *_axles(-3, 3)]
    clock = [cylinder(3.5, 2.4), sphere(1.2, (3.3, 2.2, 0)), sphere(1.2, (3.3, -2.2, 0))]
    shoe = [box((8, 3.6, 1.8)), cylinder(1.8, 1.8, (4, 0, 0)), box((3.6, 3.4, 2.6), (-2.2, 0, 2))]
    key = [cylinder(2, 1, (-3.5, 0, 0)), box((7, 1.3, 1), (1.5, 0, 0))]
    key += [box((0.9, 1.6, 1), (x, -1.2, 0)) for x in (2.8, 4.5)]
    dumbbell = [cylinder(0.8, 6, axis=X), *(box((2.2, 3.6, 3.6), (x, 0, 0)) for x in (-3.8, 3.8))]
    pan = [cylinder(3, 0.6), *_hoop(3, 1.4, 0.5, z=0.4), box((4.5, 1.2, 0.6), (5.3, 0, 0.8))]
    return {
        "book": ("blue red yellow", "green", [box((10, 7, 1.8)), cylinder(0.9, 10, (0, 3.5, 0), X)]),
        "bottle": ("green cyan gray", "pink", [box((7, 3.4, 3.4)), cylinder(0.9, 3, (5, 0, 0), X)]),
        "clock": ("red yellow", "", clock),
        "dumbbell": ("blue gray purple", "", dumbbell),
        "flashlight": ("red orange", "", [box((7, 2, 2)), cylinder(1.8, 2.6, (4.5, 0, 0), X)]),
        "frying pan": ("gray blue", "", pan),
        "hat": ("purple green white", "brown", [cylinder(5, 0.7), cylinder(2.9, 3.4, (0, 0, 1.7))]),
        "key": ("yellow gray", "", key),
        "mug": ("white blue pink", "red", mug),
        "shoe": ("orange gray red", "blue", shoe),
        "spatula": ("purple cyan", "", [box((4, 3.6, 0.8), (3, 0, 0)), box((6.5, 1.3, 0.8), (-2, 0, 0))]),
        "tape roll": ("purple gray green", "", _hoop(4, 2.6, 1.8)),
        "tin": ("orange cyan white", "", [cylinder(4.7, 3.6), cylinder(5, 0.8, (0, 0, 1.8))]),
        "toy car": ("yellow red blue", "", car),
        "hammer": ("", "gray red", [box((8.5, 1.4, 1.2)), box((2, 5, 1.8), (4.2, 0, 0))]),
        "plate": ("", "white green", [cylinder(4.6, 0.7), *_hoop(4.5, 0.6, 1, z=0.5)]),
        "screwdriver": ("", "yellow blue", [box((4.5, 2, 2)), cylinder(0.45, 5.5, (5, 0, 0), X)]),
        "spoon": ("", "white orange", [cylinder(1.9, 0.8, (3.4, 0, 0)), box((7, 1.2, 0.8), (-1.5, 0, 0))]),
        "teapot": ("", "cyan pink purple", teapot),
        "toy train": ("", "green red orange", train),
    }


class HouseholdObjects:
    """The generated objects, with names such as "red mug". `held_out` lists the unseen ones."""

    kind = "generated"

    def __init__(self) -> None:
        forms = _forms().items()
        self.held_out = [f"{color} {form}" for form, (_, unseen, _) in forms for color in unseen.split()]
        self.names = [f"{color} {form}" for form, (seen, _, _) in forms for color in seen.split()]
        self.names += self.held_out

    def make(self, name: str, cell: float) -> tuple[ObjectModel, Color]:
        """Return an object's model and colour, scaled for a cell whose longest side is `cell`."""
        color, form = name.split(" ", 1)
        unscaled = solid(*_forms()[form][2])
        scale, middle = _SHARE_OF_CELL * cell / unscaled.size.max(), unscaled.bounds.mean(axis=0)
        geoms = []
        for geom in unscaled.visuals:
            pose = geom.pose.with_position((geom.pose.position - middle) * scale)
            geoms.append(geom._replace(half=geom.half * scale, pose=pose))
        return solid(*geoms, rolls=True), COLORS[color]
