"""Blocks into bowls, among distractors."""

from envwrap.backends.ravens.goals import Goal
from envwrap.backends.ravens.layout import Layout, NoRoom
from envwrap.backends.ravens.objects import props
from envwrap.backends.ravens.objects.colors import COLORS
from envwrap.backends.ravens.poses import at

_BOWL_FOOTPRINT = (0.12, 0.12, 0)
_DISTRACTORS = 6


def red_in_green(layout: Layout) -> None:
    _blocks_and_bowls(layout, "red", "green")
    _distract(layout, no_blocks=["red"], no_bowls=["green"])


def block_in_bowl(layout: Layout) -> None:
    named = layout.draw(layout.palette, 2)
    _blocks_and_bowls(layout, *named)
    _distract(layout, no_blocks=named, no_bowls=named)
    layout.max_steps = len(layout.goals[0].objects) + 1


def _blocks_and_bowls(layout: Layout, block_color: str, bowl_color: str) -> None:
    bowls = [
        layout.scatter(props.bowl(), COLORS[bowl_color], _BOWL_FOOTPRINT, fixed=True)
        for _ in range(layout.random.integers(1, 4))
    ]
    count = layout.random.integers(1, len(bowls) + 1)
    blocks = [layout.scatter(props.BLOCK, COLORS[block_color]) for _ in range(count)]
    targets = [layout.pose_of(bowl).then(at(z=0.023)) for bowl in bowls]
    layout.goals.append(
        Goal(blocks, targets, words={"block": block_color, "bowl": bowl_color}, distance=0.05)
    )


def _distract(layout: Layout, no_blocks: list[str], no_bowls: list[str]) -> None:
    for count in range(_DISTRACTORS):
        block_color, bowl_color = (
            [COLORS[name] for name in COLORS if name not in barred][count] for barred in (no_blocks, no_bowls)
        )
        try:
            if layout.random.random() < 0.5:
                layout.scatter(props.bowl(), bowl_color, _BOWL_FOOTPRINT)
                continue
        except NoRoom:
            pass  # a block is smaller
        layout.scatter(props.BLOCK, block_color)
