"""Scenes in which blocks go into bowls, among distractors."""

import contextlib

from envwrap.backends.ravens.goals import PlaceGoal
from envwrap.backends.ravens.layout import Layout, NoRoomError
from envwrap.backends.ravens.objects import props
from envwrap.backends.ravens.objects.colors import COLORS
from envwrap.core.poses import pose_at

_BOWL_FOOTPRINT = (0.12, 0.12, 0)
_DISTRACTORS = 6


def red_in_green(layout: Layout) -> None:
    """Lay out red blocks for green bowls."""
    _blocks_and_bowls(layout, "red", "green")
    _add_distractors(layout, no_blocks=["red"], no_bowls=["green"])


def block_in_bowl(layout: Layout) -> None:
    """Lay out blocks and bowls in two random colours."""
    named = layout.sample(layout.palette, 2)
    _blocks_and_bowls(layout, *named)
    _add_distractors(layout, no_blocks=named, no_bowls=named)
    layout.max_steps = len(layout.goals[0].objects) + 1


def _blocks_and_bowls(layout: Layout, block_color: str, bowl_color: str) -> None:
    """Add one to three bowls, at most as many blocks, and the goal."""
    bowl_count = layout.random.integers(1, 4)
    bowls = [layout.add_fixture(props.bowl(), COLORS[bowl_color], _BOWL_FOOTPRINT) for _ in range(bowl_count)]
    count = layout.random.integers(1, len(bowls) + 1)
    blocks = [layout.scatter(props.BLOCK, COLORS[block_color]) for _ in range(count)]
    targets = [bowl.compose(pose_at(z=0.023)) for bowl in bowls]
    words = {"block": block_color, "bowl": bowl_color}
    layout.goals.append(PlaceGoal(blocks, targets, words=words, distance=0.05))


def _add_distractors(layout: Layout, no_blocks: list[str], no_bowls: list[str]) -> None:
    """Add movable blocks and bowls, without the colours in `no_blocks` and `no_bowls`."""
    block_colors = [color for name, color in COLORS.items() if name not in no_blocks]
    bowl_colors = [color for name, color in COLORS.items() if name not in no_bowls]
    for index in range(_DISTRACTORS):
        if layout.random.random() < 0.5:
            with contextlib.suppress(NoRoomError):  # a block is smaller, and may still fit
                layout.scatter(props.bowl(), bowl_colors[index], _BOWL_FOOTPRINT)
                continue
        layout.scatter(props.BLOCK, block_colors[index])
