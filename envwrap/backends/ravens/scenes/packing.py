"""Scenes in which boxes, shapes or household objects go into a container."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from envwrap.backends.ravens.goals import PlaceGoal, Zone
from envwrap.backends.ravens.layout import Layout, NoRoomError
from envwrap.backends.ravens.objects import flat_shapes, props
from envwrap.backends.ravens.objects.colors import BROWN, COLORS
from envwrap.backends.ravens.objects.models import box, solid
from envwrap.backends.ravens.scenes.kits import scatter_piece, shape_split
from envwrap.backends.ravens.workspace import CEILING
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose, X, axis_rotation, pose_at

_HEIGHT = 0.05  # of the container
_GAP = 0.01  # between packed objects, and to the walls
_TILT = axis_rotation(math.radians(-20), X)

Cell = tuple[Floats, Floats]  # a centre in the container's frame, and a size


def _add_container(layout: Layout, least: float, most: float, cap: float = CEILING) -> Zone:
    """Add a container whose sides are between `least` and `most`, and return its zone."""
    length, width = layout.random.uniform(least, most, 2)
    size = (length, width, _HEIGHT)
    return Zone(layout.add_fixture(props.container(size), BROWN, size), (length, width), cap)


def _cells(layout: Layout, zone: Zone, least: float) -> list[Cell]:
    """Cut a container's floor at random, until no cell has a side of more than twice `least`."""

    def cut(low: Floats, high: Floats) -> Iterator[Cell]:
        """Yield the cells of the box between two corners."""
        long = np.flatnonzero(high - low > 2 * least).tolist()
        if not long:
            yield (low + high) / 2, high - low
            return
        axis = layout.choice(long)
        place, along = layout.random.uniform(low[axis] + least, high[axis] - least), np.arange(3) == axis
        yield from cut(low, np.where(along, place - _GAP / 2, high))
        yield from cut(np.where(along, place + _GAP / 2, low), high)

    half = np.array([zone.size[0] / 2 - _GAP, zone.size[1] / 2 - _GAP, _HEIGHT / 2])
    return list(cut(-half, half))


def _add_goal(layout: Layout, zone: Zone, spots: dict[int, Floats], weight: float, **words: str) -> None:
    """Add the goal of packing some objects. `spots` maps each one's index to its place in the container."""
    targets = [zone.pose.compose(pose_at(*spot)) for spot in spots.values()]
    points = [layout.bodies[index].model.grid_points() for index in spots]
    own = np.eye(len(spots), dtype=bool)
    layout.goals.append(PlaceGoal(list(spots), targets, weight, words, own, zone=zone, points=points))


def _scatter_box(layout: Layout, size: Floats, colors: Sequence[str]) -> int:
    return layout.scatter(solid(box(size)), COLORS[layout.choice(colors)])


def boxes(layout: Layout) -> None:
    """Lay out boxes that together fill the container."""
    zone = _add_container(layout, 0.05, 0.3, cap=0.08)
    colors = [name for name in COLORS if name != "brown"]
    spots = {_scatter_box(layout, size, colors): spot for spot, size in _cells(layout, zone, 0.05)}
    _add_goal(layout, zone, spots, 1.0)


def box_pairs(layout: Layout) -> None:
    """Lay out boxes of up to two colours that fill the container, and distractors in other colours."""
    zone = _add_container(layout, 0.05, 0.3, cap=0.0525)
    cells = _cells(layout, zone, 0.05)
    colors = layout.sample(layout.palette, min(2, len(cells)))
    spots = {_scatter_box(layout, size, colors): spot for spot, size in cells}
    _add_goal(layout, zone, spots, 1.0, colors=" and ".join(colors))
    for _, size in layout.sample(cells, 4, repeats=True):
        with contextlib.suppress(NoRoomError):
            _scatter_box(layout, size, [name for name in layout.palette if name not in colors])


def shapes(layout: Layout) -> None:
    """Lay out five flat shapes, of which one is to be packed."""
    zone = _add_container(layout, 0.1, 0.15)
    chosen = layout.sample(shape_split(layout.mode), 5)
    colors = layout.sample(layout.palette, 5)
    pieces = [scatter_piece(layout, shape, color) for shape, color in zip(chosen, colors, strict=True)]
    words = {"shape": flat_shapes.shapes()[chosen[0]].name}
    layout.goals.append(PlaceGoal(pieces[:1], [zone.pose], words=words, zone=zone, points=[np.zeros((1, 3))]))


def _asset_names(layout: Layout, unseen: bool) -> list[str]:
    """Return the objects that a scene may use. With `unseen`, training and testing use different ones."""
    assets, testing = layout.assets, layout.mode != "train"
    return [name for name in assets.names if not unseen or (name in assets.held_out) == testing]


def _drop(layout: Layout, zone: Zone, cells: list[Cell], names: list[str]) -> list[tuple[str, int, Floats]]:
    """Drop an object onto the table for each cell, as far as there is room.

    Return each one's name, index and place in the container.
    """
    dropped = []
    for (spot, size), name in zip(cells, names, strict=False):
        model, color = layout.assets.make(name, size.max())
        with contextlib.suppress(NoRoomError):
            pose = layout.free_pose(np.maximum(size, model.size))
            # It lands askew, so that it may come to rest on any side.
            askew = Pose(pose.shifted_along_z(0.05).position, pose.rotation @ _TILT)
            room = np.maximum(np.array([*zone.size, 0]) / 2 - np.linalg.norm(model.size) / 2 - _GAP, 0)
            dropped.append((name, layout.add(model, color, askew), spot.clip(-room, room)))
    if len(dropped) < 2:
        raise NoRoomError
    return dropped


def objects_in_sequence(layout: Layout, unseen: bool = False) -> None:
    """Lay out different objects, of which some are asked for one at a time."""
    zone = _add_container(layout, 0.2, 0.35)
    cells, names = _cells(layout, zone, 0.08), _asset_names(layout, unseen)
    dropped = _drop(layout, zone, cells, layout.sample(names, min(len(cells), len(names))))
    count = int(layout.random.integers(1, len(dropped)))
    for name, index, spot in dropped[:count]:
        _add_goal(layout, zone, {index: spot}, 1 / count, object=name)
    layout.max_steps = count + 1


def objects_in_a_group(layout: Layout, unseen: bool = False) -> None:
    """Lay out objects of which all with one name are asked for."""
    zone = _add_container(layout, 0.2, 0.35)
    cells = _cells(layout, zone, 0.08)
    names = layout.sample(_asset_names(layout, unseen), len(cells), repeats=True)
    wanted, decoy = layout.sample(names, 2)
    dropped = _drop(layout, zone, cells, [wanted, wanted, decoy, decoy, *names[4:]])
    spots = {index: spot for name, index, spot in dropped if name == wanted}
    if len(spots) < 2:
        raise NoRoomError
    _add_goal(layout, zone, spots, 1.0, object=wanted)
    layout.max_steps = len(spots) + 1
