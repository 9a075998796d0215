"""The pyramid, the towers of Hanoi and the pallet."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from envwrap.backends.ravens.goals import Goal, Zone
from envwrap.backends.ravens.layout import Layout
from envwrap.backends.ravens.objects import props
from envwrap.backends.ravens.objects.colors import BROWN, COLORS, WOOD, brown
from envwrap.backends.ravens.objects.models import box, solid
from envwrap.backends.ravens.poses import GROUND, Pose, at

_PYRAMID = ((-0.05, 0.03), (0, 0.03), (0.05, 0.03), (-0.025, 0.08), (0.025, 0.08), (0, 0.13))  # y and z
_RING_RADII = (0.03, 0.035, 0.04)
_ROD_NAMES = ("light end", "middle", "dark end")


def _blocks_and_stand(layout: Layout, colors: Sequence[str]) -> tuple[list[int], list[Pose]]:
    stand = layout.pose_of(layout.scatter(props.stand(), BROWN, fixed=True))
    blocks = [layout.scatter(props.BLOCK, COLORS[color]) for color in colors]
    return blocks, [stand.then(at(0, y, z)) for y, z in _PYRAMID]


def _listed(colors: Sequence[str]) -> str:
    return f"{', '.join(colors[:-1])} and {colors[-1]} blocks" if len(colors) > 1 else f"{colors[0]} block"


def pyramid(layout: Layout) -> None:
    colors = ("purple", "blue", "green", "yellow", "orange", "red")
    blocks, targets = _blocks_and_stand(layout, colors)
    for name, row in {"bottom": slice(3), "middle": slice(3, 5), "top": slice(5, 6)}.items():
        count, words = len(blocks[row]), {"row": name, "blocks": _listed(colors[row])}
        layout.goals.append(
            Goal(blocks[row], targets[row], count / 6, words, symmetries=[math.pi / 2] * count)
        )


def pyramid_in_sequence(layout: Layout) -> None:
    colors = layout.draw(layout.palette, 6)
    supports = [f"{shade} brown tile" for shade in ("lightest", "middle", "darkest")]
    supports += [_listed(colors[first : first + 2]) for first in (0, 1, 3)]
    for block, target, color, support in zip(
        *_blocks_and_stand(layout, colors), colors, supports, strict=True
    ):
        words = {"block": color, "support": support}
        layout.goals.append(Goal([block], [target], 1 / 6, words, symmetries=[math.pi / 2]))


def _moves(count: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Which ring goes to which rod, to move the `count` smallest."""
    if count:
        spare = 3 - start - end
        yield from _moves(count - 1, start, spare)
        yield count - 1, end
        yield from _moves(count - 1, spare, end)


def hanoi(layout: Layout, colors: Sequence[str] | None = None) -> None:
    colors = colors or layout.draw(layout.palette, 3)
    stand = layout.pose_of(layout.scatter(props.hanoi_stand(), BROWN, (0.12, 0.36, 0.01), fixed=True))
    rings = [
        layout.add(props.ring(radius), COLORS[color], stand.then(at(0, props.RODS[0], 0.03 - 0.01 * rank)))
        for rank, (radius, color) in enumerate(zip(_RING_RADII, colors, strict=True))
    ]
    for ring, rod in _moves(3, 0, 2):
        target = at(*stand.apply((0, props.RODS[rod], 0.03)))
        layout.goals.append(
            Goal([rings[ring]], [target], 1 / 7, {"ring": colors[ring], "rod": _ROD_NAMES[rod]})
        )


def pallet(layout: Layout) -> None:
    base, side, gap = at(0.5, 0.25, 0.02), 0.19, 0.01
    layout.add(props.pallet(), WOOD, base, fixed=True)
    boxes: list[int] = []
    targets = []
    for layer in range(3):
        counts = np.array([2, 3, 3] if layer % 2 else [3, 2, 3])
        pitch = (side + gap) / counts
        model = solid(box(pitch - gap))
        for column, row in itertools.product(range(counts[0]), range(counts[1])):
            center = (np.array([column, row, layer]) + 0.5) * pitch - gap / 2 + (-side / 2, -side / 2, 0.03)
            targets.append(base.then(at(*center)))
            waiting = at(0.2 * len(boxes), -10, GROUND + model.size[2] / 2, layout.any_yaw())
            boxes.append(layout.add(model, brown(layout.random.uniform(0.5, 1.5)), waiting))
        layout.arrivals += layout.draw(boxes[-6:], 6)
    points = [layout.bodies[index].model.grid_points() for index in boxes]
    own = np.eye(len(boxes), dtype=bool)
    layout.goals.append(Goal(boxes, targets, allowed=own, zone=Zone(base, (0.3, 0.25)), points=points))
