"""Boxes, shapes and household objects into a container."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.ravens.goals import Goal, Zone
from envwrap.backends.ravens.layout import Layout, NoRoom
from envwrap.backends.ravens.objects import flat_shapes, props
from envwrap.backends.ravens.objects.colors import BROWN, COLORS
from envwrap.backends.ravens.objects.models import box, solid
from envwrap.backends.ravens.poses import CEILING, Pose, X, at, turn
from envwrap.backends.ravens.scenes.kits import scatter_piece, shape_split

_HEIGHT = 0.05
_GAP = 0.01

Cell = tuple[Floats, Floats]  # a centre in the container's frame, and a size


def _container(layout: Layout, least: float, most: float, cap: float = CEILING) -> Zone:
    length, width = layout.random.uniform(least, most, 2)
    size = (length, width, _HEIGHT)
    index = layout.scatter(props.container(size), BROWN, size, fixed=True)
    return Zone(layout.pose_of(index), (length, width), cap)


def _cells(layout: Layout, zone: Zone, least: float) -> list[Cell]:
    """The floor, cut at random until no side is more than twice `least`."""

    def cut(low: Floats, high: Floats) -> Iterator[Cell]:
        long = np.flatnonzero(high - low > 2 * least).tolist()
        if not long:
            yield (low + high) / 2, high - low
            return
        axis = layout.one_of(long)
        place, along = layout.random.uniform(low[axis] + least, high[axis] - least), np.arange(3) == axis
        yield from cut(low, np.where(along, place - _GAP / 2, high))
        yield from cut(np.where(along, place + _GAP / 2, low), high)

    half = np.array([zone.size[0] / 2 - _GAP, zone.size[1] / 2 - _GAP, _HEIGHT / 2])
    return list(cut(-half, half))


def _pack(
    layout: Layout,
    zone: Zone,
    spots: dict[int, Floats],
    weight: float = 1.0,
    words: dict[str, str] | None = None,
) -> None:
    """`spots` has each object's place in the container."""
    targets = [zone.pose.then(at(*spot)) for spot in spots.values()]
    points = [layout.bodies[index].model.grid_points() for index in spots]
    own = np.eye(len(spots), dtype=bool)
    layout.goals.append(Goal(list(spots), targets, weight, words or {}, own, zone=zone, points=points))


def _scatter_box(layout: Layout, size: Floats, colors: Sequence[str]) -> int:
    return layout.scatter(solid(box(size)), COLORS[layout.one_of(colors)])


def boxes(layout: Layout) -> None:
    zone = _container(layout, 0.05, 0.3, cap=0.08)
    colors = [name for name in COLORS if name != "brown"]
    _pack(
        layout, zone, {_scatter_box(layout, size, colors): spot for spot, size in _cells(layout, zone, 0.05)}
    )


def box_pairs(layout: Layout) -> None:
    zone = _container(layout, 0.05, 0.3, cap=0.0525)
    cells = _cells(layout, zone, 0.05)
    colors = layout.draw(layout.palette, min(2, len(cells)))
    spots = {_scatter_box(layout, size, colors): spot for spot, size in cells}
    _pack(layout, zone, spots, words={"colors": " and ".join(colors)})
    for _, size in layout.draw(cells, 4, repeats=True):
        with contextlib.suppress(NoRoom):
            _scatter_box(layout, size, [name for name in layout.palette if name not in colors])


def shapes(layout: Layout) -> None:
    zone = _container(layout, 0.1, 0.15)
    chosen = layout.draw(shape_split(layout.mode), 5)
    pieces = [
        scatter_piece(layout, *pair) for pair in zip(chosen, layout.draw(layout.palette, 5), strict=True)
    ]
    words = {"shape": flat_shapes.shapes()[chosen[0]].name}
    layout.goals.append(Goal(pieces[:1], [zone.pose], words=words, zone=zone, points=[np.zeros((1, 3))]))


def _names(layout: Layout, unseen: bool) -> list[str]:
    things, testing = layout.things, layout.mode != "train"
    return [name for name in things.names if not unseen or (name in things.held_out) == testing]


def _drop(layout: Layout, zone: Zone, cells: list[Cell], names: list[str]) -> list[tuple[str, int, Floats]]:
    """The name, index and place in the container of each thing that there is room for."""
    dropped = []
    for (spot, size), name in zip(cells, names, strict=False):
        model, color = layout.things.make(name, size.max())
        with contextlib.suppress(NoRoom):
            pose = layout.free_pose(np.maximum(size, model.size))
            # It lands askew, so that it may come to rest on any side.
            askew = Pose(pose.raised(0.05).position, pose.rotation @ turn(math.radians(-20), X))
            room = np.maximum(np.array([*zone.size, 0]) / 2 - np.linalg.norm(model.size) / 2 - _GAP, 0)
            dropped.append((name, layout.add(model, color, askew), spot.clip(-room, room)))
    if len(dropped) < 2:
        raise NoRoom
    return dropped


def things_in_sequence(layout: Layout, unseen: bool) -> None:
    zone = _container(layout, 0.2, 0.35)
    cells, names = _cells(layout, zone, 0.08), _names(layout, unseen)
    dropped = _drop(layout, zone, cells, layout.draw(names, min(len(cells), len(names))))
    count = int(layout.random.integers(1, len(dropped)))
    for name, index, spot in dropped[:count]:
        _pack(layout, zone, {index: spot}, 1 / count, {"object": name})
    layout.max_steps = count + 1


def things_in_a_group(layout: Layout, unseen: bool) -> None:
    zone = _container(layout, 0.2, 0.35)
    cells = _cells(layout, zone, 0.08)
    names = layout.draw(_names(layout, unseen), len(cells), repeats=True)
    wanted, decoy = layout.draw(names, 2)
    dropped = _drop(layout, zone, cells, [wanted, wanted, decoy, decoy, *names[4:]])
    spots = {index: spot for name, index, spot in dropped if name == wanted}
    if len(spots) < 2:
        raise NoRoom
    _pack(layout, zone, spots, words={"object": wanted})
    layout.max_steps = len(spots) + 1
