"""Scenes in which flat shapes go into the holes of a kit."""

import math
from collections.abc import Sequence

import numpy as np

from envwrap.backends.ravens.goals import PlaceGoal
from envwrap.backends.ravens.layout import Layout
from envwrap.backends.ravens.objects import flat_shapes, props
from envwrap.backends.ravens.objects.colors import BROWN, COLORS, DARK
from envwrap.core.poses import Pose, axis_rotation

_SLOTS = ((-0.09, 0.045), (0, 0.045), (0.09, 0.045), (-0.045, -0.045), (0.045, -0.045))
_COLORS = ("purple", "blue", "green", "yellow", "red")
_SQUARE_AND_CIRCLE = (3, 11)


def shape_split(mode: str) -> range:
    """Return the indices of the shapes that a mode uses."""
    return range(14) if mode == "train" else range(14, 20)


def scatter_piece(layout: Layout, shape: int, color: str) -> int:
    return layout.scatter(flat_shapes.piece(shape), COLORS[color], (0.08, 0.08, flat_shapes.THICKNESS))


def _add_kit(layout: Layout, shapes: Sequence[int], colors: Sequence[str]) -> tuple[list[int], list[Pose]]:
    """Add a kit with five holes and their pieces. Return the pieces' indices and their targets."""
    board = layout.add_fixture(props.KIT, BROWN)
    holes = [Pose(board.apply((x, y, 0.0024)), axis_rotation(layout.random_yaw())) for x, y in _SLOTS]
    for shape, pose in zip(shapes, holes, strict=True):
        layout.add(flat_shapes.hole(shape), DARK, pose, fixed=True)
    pieces = [scatter_piece(layout, shape, color) for shape, color in zip(shapes, colors, strict=True)]
    return pieces, [pose.shifted_along_z(flat_shapes.THICKNESS / 2) for pose in holes]


def kit(layout: Layout, easy: bool = False) -> None:
    """Lay out a kit whose pieces may be placed in any order."""
    if not easy:
        shapes = layout.sample(shape_split(layout.mode), 5, repeats=True)
    elif layout.mode == "train":
        shapes = layout.sample([k for k in range(20) if k not in _SQUARE_AND_CIRCLE], 5, repeats=True)
    else:
        shapes = [layout.choice(_SQUARE_AND_CIRCLE)] * 5
    pieces, targets = _add_kit(layout, shapes, _COLORS)
    symmetries = [flat_shapes.shapes()[shape].symmetry for shape in shapes]
    alike, angle = np.equal.outer(shapes, shapes), math.radians(30 if easy else 15)
    layout.goals.append(PlaceGoal(pieces, targets, allowed=alike, symmetries=symmetries, angle=angle))


def kit_in_sequence(layout: Layout, all_shapes: bool = False) -> None:
    """Lay out a kit whose pieces are asked for one at a time."""
    shapes = layout.sample(range(20) if all_shapes else shape_split(layout.mode), 5, repeats=True)
    colors = layout.sample(layout.palette, 5)
    pieces, targets = _add_kit(layout, shapes, colors)
    for k in layout.sample(range(5), 5):
        shape = flat_shapes.shapes()[shapes[k]]
        twins = [targets[other] for other in range(5) if other != k and shapes[other] == shapes[k]]
        hole = f"{_side_name(targets[k], twins)} {shape.name}" if twins else shape.name
        words = {"color": colors[k], "shape": shape.name, "hole": hole}
        layout.goals.append(PlaceGoal([pieces[k]], [targets[k]], 1 / 5, words, symmetries=[shape.symmetry]))


def _side_name(hole: Pose, twins: Sequence[Pose]) -> str:
    """Return a word that tells a hole from its twins of the same shape, as the front camera sees them.

    In that camera's image x runs down, and y to the right.
    """
    down, right, _ = np.array([hole.position - twin.position for twin in twins]).T
    sides = {"top": -down > abs(right), "bottom": down > abs(right), "left": right < 0, "right": right > 0}
    return next((name for name, holds in sides.items() if holds.all()), "middle")
