"""Tasks that end with something held in the air."""

import math
from collections.abc import Iterator

from envwrap.backends.tabletop.arena import TABLE_Z
from envwrap.backends.tabletop.bodies import HIDDEN_GROUP, NO_CONTACT, BodyBuilder
from envwrap.backends.tabletop.tasks.base import Random, TabletopTaskDef
from envwrap.backends.tabletop.tasks.colors import COLOR_NAMES, COLORS, assign_colors
from envwrap.backends.tabletop.tasks.randomization import BLOCK, random_position, random_yaw, scatter_on_table
from envwrap.backends.tabletop.waypoints import CLOSED, Waypoint, carried_to, pick, rise_to
from envwrap.backends.tabletop.world import TabletopWorld


class PickAndLift(TabletopTaskDef):
    """Carry the block of the named colour to a ball in the air."""

    _BLOCKS = ("block", "distractor0", "distractor1")
    variation_names = COLOR_NAMES
    instructions = (
        "carry the {} block up to the floating ball",
        "take the {} cube and hold it at the marker in the air",
        "raise the {} block until it meets the ball",
    )

    def build(self, arena: BodyBuilder) -> None:
        for name in self._BLOCKS:
            arena.free_body(name).box([BLOCK] * 3)
        arena.marker("target", COLORS["red"]).ball(0.02)

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        scatter_on_table(world, random, self._BLOCKS, 0.055, BLOCK)
        world.place("target", (*random_position(random), TABLE_Z + random.uniform(0.18, 0.3)))
        assign_colors(world, random, world.variation, *([name] for name in self._BLOCKS))

    def succeeded(self, world: TabletopWorld) -> bool:
        return math.dist(world.position("block"), world.position("target")) < 0.04 and world.holds("block")

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        yield from pick(world, "block", symmetry=4)
        yield rise_to(world, TABLE_Z + 0.12, CLOSED)
        yield Waypoint(carried_to(world, "block", world.position("target")), CLOSED)


class PickUpCup(TabletopTaskDef):
    """Lift the cup of the named colour."""

    _CUPS, _RADIUS, _HEIGHT = ("cup", "distractor"), 0.03, 0.08
    variation_names = COLOR_NAMES
    instructions = (
        "take the {} cup off the table",
        "hold the {} cup up in the air",
        "get hold of the cup that is {} and raise it",
    )

    def build(self, arena: BodyBuilder) -> None:
        for name in self._CUPS:
            cup = arena.free_body(name).cylinder(self._RADIUS - 0.001, 0.003, (0, 0, 0.003))
            cup.ring(self._RADIUS, self._HEIGHT / 2 - 0.001, 0.002, self._HEIGHT / 2 + 0.001)

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        scatter_on_table(world, random, self._CUPS, 0.07)
        assign_colors(world, random, world.variation, *([name] for name in self._CUPS))

    def succeeded(self, world: TabletopWorld) -> bool:
        middle = world.pose("cup").apply((0, 0, self._HEIGHT / 2))
        return bool(middle[2] > TABLE_Z + 1.5 * self._HEIGHT) and world.holds("cup")

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        yield from pick(world, "cup", symmetry=12, z=self._HEIGHT - 0.018)
        yield Waypoint(world.tip().shifted_along_z(-0.12), CLOSED)


class TakeLidOffSaucepan(TabletopTaskDef):
    """Lift a saucepan's lid by its knob."""

    _RADIUS, _RIM = 0.08, 0.07
    instructions = (
        "lift the lid clear of the saucepan",
        "take the lid by its knob and raise it above the pan",
        "open the pan and keep hold of its lid",
    )

    def build(self, arena: BodyBuilder) -> None:
        """Add a fixed saucepan and a loose lid."""
        pan = arena.fixture("saucepan", (0.55, 0.57, 0.6))
        pan.cylinder(self._RADIUS - 0.002, 0.003, (0, 0, 0.003))
        pan.ring(self._RADIUS, self._RIM / 2, 0.003, self._RIM / 2)
        pan.box((0.06, 0.01, 0.005), (self._RADIUS + 0.06, 0, self._RIM - 0.015), color=(0.1, 0.1, 0.1))
        lid = arena.free_body("lid", (0.75, 0.77, 0.8))
        # It rests on two crossed plates: a disc on a ring makes many contacts, and slow ones.
        lid.cylinder(self._RADIUS + 0.004, 0.003, (0, 0, 0.003), **NO_CONTACT)
        for size in ((0.077, 0.033, 0.003), (0.033, 0.077, 0.003)):
            lid.box(size, (0, 0, 0.003), group=HIDDEN_GROUP, mass=0)
        lid.box((0.022, 0.009, 0.016), (0, 0, 0.022), color=(0.1, 0.1, 0.1))

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        place, yaw = random_position(random), random_yaw(random)
        world.place("saucepan", (*place, TABLE_Z), yaw)
        world.place("lid", (*place, TABLE_Z + self._RIM), yaw)

    def succeeded(self, world: TabletopWorld) -> bool:
        return bool(world.position("lid")[2] > TABLE_Z + self._RIM + 0.1) and world.holds("lid")

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        yield from pick(world, "lid", symmetry=2, z=0.025)
        yield rise_to(world, TABLE_Z + self._RIM + 0.16, CLOSED)
