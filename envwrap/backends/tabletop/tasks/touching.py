"""Tasks that need no grasp."""

import math
from collections.abc import Iterator

import numpy as np

from envwrap.backends.tabletop.arena import TABLE_Z
from envwrap.backends.tabletop.bodies import BodyBuilder
from envwrap.backends.tabletop.poses import gripper_pose
from envwrap.backends.tabletop.tasks.base import Random, TabletopTaskDef
from envwrap.backends.tabletop.tasks.colors import COLOR_NAMES, COLORS, assign_colors
from envwrap.backends.tabletop.tasks.randomization import random_position, random_yaw, scatter
from envwrap.backends.tabletop.waypoints import CLOSED, OPEN, SLOW, Waypoint, approach, easiest_yaw
from envwrap.backends.tabletop.world import TabletopWorld


class ReachTarget(TabletopTaskDef):
    """Move the tip into the ball of the named colour."""

    _BALLS, _RADIUS = ("target", "distractor0", "distractor1"), 0.025
    variation_names = COLOR_NAMES
    instructions = (
        "move the gripper to the {} ball",
        "put your fingertips on the {} sphere",
        "go to the ball that is {}",
    )

    def build(self, arena: BodyBuilder) -> None:
        for name in self._BALLS:
            arena.marker(name).ball(self._RADIUS)

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        """Scatter three balls above the table, and colour them for the variation."""
        places = scatter(random, [0.1] * 3, (0.08, -0.3, TABLE_Z + 0.05), (0.4, 0.3, TABLE_Z + 0.35))
        for name, place in zip(self._BALLS, places, strict=True):
            world.place(name, place)
        assign_colors(world, random, world.variation, *([name] for name in self._BALLS))

    def succeeded(self, world: TabletopWorld) -> bool:
        return math.dist(world.tip().position, world.position("target")) < self._RADIUS

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        yield Waypoint(gripper_pose(world.position("target")), OPEN)


class _ButtonTask(TabletopTaskDef):
    """A task that succeeds when a button is pressed."""

    _TRAVEL, _CAP = 0.003, 0.006  # how far it must be pressed; half its height

    def add_button(self, base: BodyBuilder, pos: tuple[float, float, float]) -> None:
        """Add the button, on a spring, to a body."""
        button = base.attached("button", pos, COLORS["red"]).cylinder(0.018, self._CAP, mass=0.02)
        button.sliding((0, 0, -1), range=(0, 0.006), stiffness=400, damping=6, armature=0.1)
        button.body.gravcomp = 1

    def succeeded(self, world: TabletopWorld) -> bool:
        return world.joint("button") > self._TRAVEL

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        """Press the button from above, with the gripper closed."""
        button = world.pose("button")
        position = button.apply((0, 0, self._CAP + 0.003))  # the fingers reach 9 mm past the tip
        pressed = gripper_pose(position, easiest_yaw(button.position, button.heading))
        yield from approach(world, pressed, CLOSED, 0.06)
        yield Waypoint(pressed, CLOSED, SLOW)


class PushButton(_ButtonTask):
    """Press a button whose base has the named colour."""

    variation_names = tuple(name for name in COLORS if name not in ("red", "lime"))  # the cap has those two
    instructions = (
        "press down the button on the {} block",
        "click the button whose mount is {}",
        "find the {} mount and push its button",
    )

    def build(self, arena: BodyBuilder) -> None:
        self.add_button(arena.fixture("base").box((0.04, 0.04, 0.01), (0, 0, 0.01)), (0, 0, 0.026))

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        world.place("base", (*random_position(random), TABLE_Z), random_yaw(random))
        world.set_color("base", COLORS[self.variation_names[world.variation]])

    def show_outcome(self, world: TabletopWorld, success: bool) -> None:
        world.set_color("button", COLORS["lime" if success else "red"])


class LampOn(_ButtonTask):
    """Press the button of a lamp."""

    instructions = ("switch the lamp on", "light the lamp with its button", "make the bulb shine")

    def build(self, arena: BodyBuilder) -> None:
        """Add a lamp with a bulb and a button."""
        lamp = arena.fixture("lamp", (0.15, 0.3, 0.35)).box((0.115, 0.045, 0.008), (0.075, 0, 0.008))
        lamp.cylinder(0.007, 0.05, (0.155, 0, 0.066)).cylinder(0.018, 0.012, (0.155, 0, 0.125))
        lamp.attached("bulb", (0.155, 0, 0.16)).ball(0.03)
        self.add_button(lamp, (0, 0, 0.022))

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        place = random_position(random, (0.18, -0.2), (0.3, 0.2))
        middle = world.place("lamp", (*place, TABLE_Z), random_yaw(random))
        world.place("lamp", middle.apply((-0.075, 0, 0)), middle.heading)

    def show_outcome(self, world: TabletopWorld, success: bool) -> None:
        # More than white, so that its shaded side is bright too.
        world.set_color("bulb", (3, 3, 3) if success else (0.35, 0.33, 0.25))


class SlideBlockToTarget(TabletopTaskDef):
    """Push a block that is too wide to grasp onto a square."""

    _SIDE, _HEIGHT = 0.043, 0.02  # half-extents; the block is wider than the gripper opens
    _TOLERANCE = 0.03
    instructions = (
        "push the red block onto the green square",
        "shove the block along the table until it covers the green patch",
        "get the block onto the green mark without lifting it",
    )

    def build(self, arena: BodyBuilder) -> None:
        arena.free_body("block", COLORS["red"]).box((self._SIDE, self._SIDE, self._HEIGHT))
        arena.marker("target", (0.1, 0.7, 0.2)).box((0.06, 0.06, 0.0005))

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        """Put the block and the target a short way apart, in a random direction."""
        middle = random_position(random, (0.2, -0.2), (0.27, 0.2))
        yaw, half = random_yaw(random), random.uniform(0.075, 0.1)
        way = half * np.array([math.cos(yaw), math.sin(yaw)])
        world.place("block", (*middle - way, TABLE_Z + self._HEIGHT), yaw)
        world.place("target", (*middle + way, TABLE_Z + 0.0005), yaw)

    def succeeded(self, world: TabletopWorld) -> bool:
        x, y, z = world.pose("target").apply_inverse(world.position("block"))
        return bool(max(abs(x), abs(y)) < self._TOLERANCE and z < self._SIDE + 0.005)

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        """Push along whichever of the block's axes has farther to go."""
        block = world.pose("block")
        offset = block.apply_inverse(world.position("target"))
        axis = int(abs(offset[1]) > abs(offset[0]))
        way = block.rotation[:, axis] * np.sign(offset[axis])
        yaw = easiest_yaw(block.position, math.atan2(way[1], way[0]))
        behind = gripper_pose(block.position - way * (self._SIDE + 0.03), yaw)
        yield from approach(world, behind, CLOSED, 0.07)
        yield Waypoint(behind, CLOSED)
        yield Waypoint(gripper_pose(behind.position + way * (abs(offset[axis]) + 0.021), yaw), CLOSED, SLOW)
