"""The scenes of the pyramid, the towers of Hanoi and the pallet."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from envwrap.backends.ravens.goals import PlaceGoal, Zone
from envwrap.backends.ravens.layout import Layout
from envwrap.backends.ravens.objects import props
from envwrap.backends.ravens.objects.colors import BROWN, COLORS, WOOD, brown
from envwrap.backends.ravens.objects.models import box, solid
from envwrap.backends.ravens.workspace import GROUND
from envwrap.core.poses import Pose, pose_at

_PYRAMID = ((-0.05, 0.03), (0, 0.03), (0.05, 0.03), (-0.025, 0.08), (0.025, 0.08), (0, 0.13))  # y and z
_RING_RADII = (0.03, 0.035, 0.04)
_ROD_NAMES = ("light end", "middle", "dark end")


def _blocks_and_stand(layout: Layout, colors: Sequence[str]) -> tuple[list[int], list[Pose]]:
    """Add the pyramid's stand and six blocks. Return the blocks' indices and their targets."""
    stand = layout.add_fixture(props.PYRAMID_STAND, BROWN)
    blocks = [layout.scatter(props.BLOCK, COLORS[color]) for color in colors]
    return blocks, [stand.compose(pose_at(0, y, z)) for y, z in _PYRAMID]


def _describe_blocks(colors: Sequence[str]) -> str:
    """Return words such as "red and blue blocks"."""
    return f"{', '.join(colors[:-1])} and {colors[-1]} blocks" if len(colors) > 1 else f"{colors[0]} block"


def pyramid(layout: Layout) -> None:
    """Lay out a pyramid that is built one row at a time."""
    colors = ("purple", "blue", "green", "yellow", "orange", "red")
    blocks, targets = _blocks_and_stand(layout, colors)
    for name, row in {"bottom": slice(3), "middle": slice(3, 5), "top": slice(5, 6)}.items():
        count, words = len(blocks[row]), {"row": name, "blocks": _describe_blocks(colors[row])}
        symmetries = [math.pi / 2] * count
        layout.goals.append(PlaceGoal(blocks[row], targets[row], count / 6, words, symmetries=symmetries))


def pyramid_in_sequence(layout: Layout) -> None:
    """Lay out a pyramid in random colours that is built one block at a time."""
    colors = layout.sample(layout.palette, 6)
    supports = [f"{shade} brown tile" for shade in ("lightest", "middle", "darkest")]
    supports += [_describe_blocks(colors[first : first + 2]) for first in (0, 1, 3)]
    blocks, targets = _blocks_and_stand(layout, colors)
    for block, target, color, support in zip(blocks, targets, colors, supports, strict=True):
        words = {"block": color, "support": support}
        layout.goals.append(PlaceGoal([block], [target], 1 / 6, words, symmetries=[math.pi / 2]))


def _hanoi_moves(count: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the (ring, rod) moves that take the `count` smallest rings from one rod to another."""
    if count:
        spare = 3 - start - end
        yield from _hanoi_moves(count - 1, start, spare)
        yield count - 1, end
        yield from _hanoi_moves(count - 1, spare, end)


def hanoi(layout: Layout, colors: Sequence[str] | None = None) -> None:
    """Lay out three rings on the first rod, with a goal for each of the seven moves."""
    colors = colors or layout.sample(layout.palette, 3)
    stand = layout.add_fixture(props.HANOI_STAND, BROWN, (0.12, 0.36, 0.01))
    rings = []
    for rank, radius in enumerate(_RING_RADII):
        pose = stand.compose(pose_at(0, props.ROD_YS[0], 0.03 - 0.01 * rank))
        rings.append(layout.add(props.ring(radius), COLORS[colors[rank]], pose))
    for ring, rod in _hanoi_moves(3, 0, 2):
        target = pose_at(*stand.apply((0, props.ROD_YS[rod], 0.03)))
        words = {"ring": colors[ring], "rod": _ROD_NAMES[rod]}
        layout.goals.append(PlaceGoal([rings[ring]], [target], 1 / 7, words))


def pallet(layout: Layout) -> None:
    """Lay out a pallet, and three layers of boxes that wait out of sight."""
    base, side, gap = pose_at(0.5, 0.25, 0.02), 0.19, 0.01
    layout.add(props.pallet(), WOOD, base, fixed=True)
    boxes: list[int] = []
    targets = []
    for layer in range(3):
        counts = np.array([2, 3, 3] if layer % 2 else [3, 2, 3])
        pitch = (side + gap) / counts
        model = solid(box(pitch - gap))
        for column, row in itertools.product(range(counts[0]), range(counts[1])):
            center = (np.array([column, row, layer]) + 0.5) * pitch - gap / 2 + (-side / 2, -side / 2, 0.03)
            targets.append(base.compose(pose_at(*center)))
            waiting = pose_at(0.2 * len(boxes), -10, GROUND + model.size[2] / 2, layout.random_yaw())
            boxes.append(layout.add(model, brown(layout.random.uniform(0.5, 1.5)), waiting))
        layout.arrivals += layout.sample(boxes[-6:], 6)
    points = [layout.bodies[index].model.grid_points() for index in boxes]
    own = np.eye(len(boxes), dtype=bool)
    layout.goals.append(PlaceGoal(boxes, targets, allowed=own, zone=Zone(base, (0.3, 0.25)), points=points))
