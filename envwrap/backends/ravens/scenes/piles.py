"""A pile of crumbs, to sweep into a square."""

import math

from envwrap.backends.ravens.goals import Goal, Zone
from envwrap.backends.ravens.layout import Layout, NoRoom
from envwrap.backends.ravens.objects import props
from envwrap.backends.ravens.objects.colors import COLORS, MARKER
from envwrap.backends.ravens.poses import at

CRUMBS = 50
_SQUARE = props.square(0.12, 0.006)


def _pile(layout: Layout, color: str, zone: Zone, words: dict[str, str]) -> None:
    places = layout.random.uniform((0.4, -0.1), (0.6, 0.1), (CRUMBS, 2))
    crumbs = [layout.add(props.CRUMB, COLORS[color], at(x, y, 0.01, layout.any_yaw())) for x, y in places]
    points = [props.CRUMB.grid_points()] * CRUMBS
    layout.goals.append(Goal(crumbs, [zone.pose], words=words, zone=zone, points=points))


def sweeping(layout: Layout) -> None:
    square = layout.scatter(_SQUARE, MARKER, (0.12, 0.12, 0), fixed=True)
    _pile(layout, "red", Zone(layout.pose_of(square), (0.12, 0.12)), {})


def separating(layout: Layout) -> None:
    *square_colors, pile_color = layout.draw(layout.palette, 3)
    poses = [layout.free_pose((0.15, 0.15, 0)) for _ in square_colors]
    if math.dist(poses[0].position, poses[1].position) < 0.2:
        raise NoRoom
    for color, pose in zip(square_colors, poses, strict=True):
        layout.add(_SQUARE, COLORS[color], pose, fixed=True)
    chosen = layout.random.integers(2)
    words = {"pile": pile_color, "square": square_colors[chosen]}
    _pile(layout, pile_color, Zone(poses[chosen], (0.15, 0.15)), words)
