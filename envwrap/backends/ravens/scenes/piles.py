"""Scenes in which a pile of crumbs is swept into a square."""

import math

from envwrap.backends.ravens.goals import PlaceGoal, Zone
from envwrap.backends.ravens.layout import Layout, NoRoomError
from envwrap.backends.ravens.objects import props
from envwrap.backends.ravens.objects.colors import COLORS, MARKER
from envwrap.core.poses import pose_at

CRUMBS = 50
_SQUARE = props.square(0.12, 0.006)


def _add_pile(layout: Layout, color: str, zone: Zone, words: dict[str, str]) -> None:
    """Add the crumbs in the middle of the table, and the goal of having them in the zone."""
    places = layout.random.uniform((0.4, -0.1), (0.6, 0.1), (CRUMBS, 2))
    poses = [pose_at(x, y, 0.01, layout.random_yaw()) for x, y in places]
    crumbs = [layout.add(props.CRUMB, COLORS[color], pose) for pose in poses]
    points = [props.CRUMB.grid_points()] * CRUMBS
    layout.goals.append(PlaceGoal(crumbs, [zone.pose], words=words, zone=zone, points=points))


def sweeping(layout: Layout) -> None:
    """Lay out a red pile and one square."""
    _add_pile(layout, "red", Zone(layout.add_fixture(_SQUARE, MARKER, (0.12, 0.12, 0)), (0.12, 0.12)), {})


def separating(layout: Layout) -> None:
    """Lay out a pile and two squares, of which the instruction names one."""
    *square_colors, pile_color = layout.sample(layout.palette, 3)
    poses = [layout.free_pose((0.15, 0.15, 0)) for _ in square_colors]
    if math.dist(poses[0].position, poses[1].position) < 0.2:
        raise NoRoomError
    for color, pose in zip(square_colors, poses, strict=True):
        layout.add(_SQUARE, COLORS[color], pose, fixed=True)
    chosen = layout.random.integers(2)
    words = {"pile": pile_color, "square": square_colors[chosen]}
    _add_pile(layout, pile_color, Zone(poses[chosen], (0.15, 0.15)), words)
