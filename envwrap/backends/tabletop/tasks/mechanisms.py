"""Tasks that move a hinge or a slide."""

import math
from collections.abc import Iterator

import numpy as np

from envwrap.backends.tabletop.arena import TABLE_Z
from envwrap.backends.tabletop.bodies import BodyBuilder
from envwrap.backends.tabletop.poses import euler_to_wxyz, gripper_pose
from envwrap.backends.tabletop.tasks.base import Random, TabletopTaskDef
from envwrap.backends.tabletop.tasks.randomization import random_position, random_yaw
from envwrap.backends.tabletop.waypoints import CLOSED, OPEN, SLOW, Waypoint, approach, easiest_yaw
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.poses import Pose

_STEEL = (0.72, 0.74, 0.78)


def _place_on_the_left(world: TabletopWorld, random: Random, name: str, y: tuple[float, float]) -> None:
    """Put a fixture on the robot's left, facing the table's middle, so that every camera sees it."""
    place = random_position(random, (0.17, y[0]), (0.3, y[1]))
    world.place(name, (*place, TABLE_Z), math.pi / 2 + random_yaw(random, math.pi / 8))


class OpenDrawer(TabletopTaskDef):
    """Pull out one of three drawers."""

    _TRAVEL = 0.15  # how far the drawer must be out
    _HANDLE, _TILT = -0.05, math.radians(55)  # the handle's x in the drawer; the gripper's tilt
    variation_names = ("bottom", "middle", "top")
    instructions = (
        "pull out the {} drawer",
        "take the handle of the {} drawer and draw it out",
        "get the cabinet's {} drawer open",
    )

    def build(self, arena: BodyBuilder) -> None:
        """Add a cabinet with a sliding drawer for each variation."""
        cabinet = arena.fixture("cabinet", (0.45, 0.3, 0.2)).box((0.005, 0.12, 0.17), (0.235, 0, 0.17))
        cabinet.box((0.115, 0.12, 0.015), (0.115, 0, 0.015)).box((0.115, 0.12, 0.005), (0.115, 0, 0.335))
        for side in (-1, 1):
            cabinet.box((0.115, 0.005, 0.15), (0.115, side * 0.115, 0.18))
        for index, level in enumerate(self.variation_names):
            drawer = cabinet.attached(f"drawer_{level}", (0, 0, 0.08 + 0.1 * index), (0.75, 0.58, 0.4))
            drawer.sliding((-1, 0, 0), range=(0, 0.2), damping=8, frictionloss=1)
            drawer.tray((0.112, 0.106, 0.046), (0.11, 0, 0))
            drawer.box((0.02, 0.004, 0.004), (-0.022, 0, 0), color=_STEEL)
            drawer.box((0.01, 0.01, 0.016), (self._HANDLE, 0, 0), color=_STEEL)

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        _place_on_the_left(world, random, "cabinet", (0.2, 0.3))

    def succeeded(self, world: TabletopWorld) -> bool:
        return world.joint(f"drawer_{self.variation_names[world.variation]}") > self._TRAVEL

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        """Grasp the handle, and pull it a little farther than success needs."""
        name = f"drawer_{self.variation_names[world.variation]}"

        def handle(pulled: float) -> Pose:
            drawer = world.pose(name)
            return gripper_pose(drawer.apply((self._HANDLE - pulled, 0, 0)), drawer.heading, self._TILT)

        if not world.holds(name):
            yield Waypoint(handle(0).shifted_along_z(-0.1), OPEN)
            yield Waypoint(handle(0), CLOSED)
        yield Waypoint(handle(self._TRAVEL + 0.025 - world.joint(name)), CLOSED, SLOW)


class CloseBox(TabletopTaskDef):
    """Swing a box's lid shut."""

    _OPEN, _TRAVEL = 2.7, 2.6  # the lid's angle at the start, and how far it must swing
    _LID, _TILT = 0.14, math.radians(50)  # the lid's length; the gripper's tilt
    pause = 1.0
    instructions = (
        "swing the lid of the box shut",
        "flip the lid over so that it covers the box",
        "shut the open box",
    )

    def build(self, arena: BodyBuilder) -> None:
        """Add a box with a hinged lid."""
        half = self._LID / 2
        box = arena.fixture("box", (0.65, 0.45, 0.25)).tray((half, 0.1, 0.04), (half, 0, 0.04))
        lid = box.attached("lid", (0, 0, 0.08), (0.75, 0.3, 0.2)).box((half, 0.1, 0.004), (half, 0, 0.004))
        lid.hinged((0, -1, 0), range=(0, self._OPEN), damping=0.012, armature=0.001)

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        _place_on_the_left(world, random, "box", (0.1, 0.2))
        world.set_joint("lid", self._OPEN)

    def succeeded(self, world: TabletopWorld) -> bool:
        return self._OPEN - world.joint("lid") > self._TRAVEL

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        """Push from under the lid's edge, and around the hinge until the lid falls by itself."""
        box = world.pose("box")

        def on_arc(angle: float, radius: float) -> Pose:
            point = box.apply((radius * math.cos(angle), 0, 0.08 + radius * math.sin(angle)))
            return gripper_pose(point, box.heading, self._TILT)

        yield Waypoint(on_arc(2.3, 0.3), CLOSED)
        yield Waypoint(on_arc(3.0, 0.19), CLOSED)
        for angle in np.linspace(3.1, 1.2, 6):
            yield Waypoint(on_arc(angle, 0.115), CLOSED)


class TurnTap(TabletopTaskDef):
    """Give one of a tap's two handles a quarter turn."""

    _TRAVEL = 1.57  # how far the handle must turn
    variation_names = ("left", "right")
    instructions = (
        "give the tap's {} handle a quarter turn",
        "twist the handle on your {}",
        "run the water with the {} handle",
    )

    def build(self, arena: BodyBuilder) -> None:
        """Add a tap with a left and a right handle."""
        tap = arena.fixture("tap", _STEEL).box((0.035, 0.14, 0.012), (0, 0, 0.012))
        tap.cylinder(0.014, 0.035, (0, 0, 0.059)).cylinder(0.009, 0.012, (-0.095, 0, 0.07))
        tap.cylinder(0.01, 0.052, (-0.052, 0, 0.082), quat=euler_to_wxyz(pitch=math.pi / 2))
        for side, y, color in (("left", 0.1, (0.8, 0.2, 0.2)), ("right", -0.1, (0.2, 0.3, 0.8))):
            tap.cylinder(0.012, 0.026, (0, y, 0.05))
            handle = tap.attached(f"handle_{side}", (0, y, 0.09), color).box((0.032, 0.009, 0.013))
            handle.hinged((0, 0, 1), damping=0.02, frictionloss=0.02, armature=0.001)

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        place = random_position(random, (0.18, -0.2), (0.33, 0.2))
        world.place("tap", (*place, TABLE_Z), random_yaw(random, math.pi / 4))

    def succeeded(self, world: TabletopWorld) -> bool:
        return abs(world.joint(f"handle_{self.variation_names[world.variation]}")) > self._TRAVEL

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        """Grasp the handle from above, and turn it a little farther than success needs."""
        name = f"handle_{self.variation_names[world.variation]}"
        handle, turn = world.pose(name), self._TRAVEL + 0.2 - world.joint(name)
        start = easiest_yaw(handle.position, handle.heading + turn / 2) - turn / 2
        if not world.holds(name):
            yield from approach(world, gripper_pose(handle.position, start), OPEN)
        for share in (0, 0.5, 1):
            yield Waypoint(gripper_pose(handle.position, start + share * turn), CLOSED)
