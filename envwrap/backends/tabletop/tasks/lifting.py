"""Tasks that end with something held in the air."""

import math
from collections.abc import Iterator

from envwrap.backends.tabletop.arena import TABLE
from envwrap.backends.tabletop.moves import SHUT, Move, at_height, backed_off, carried_to, pick
from envwrap.backends.tabletop.parts import GHOST, HIDDEN, Part
from envwrap.backends.tabletop.tasks.script import (
    BLOCK,
    COLOR_NAMES,
    COLORS,
    Random,
    Script,
    any_yaw,
    paint_apart,
    scatter,
)
from envwrap.backends.tabletop.world import World


class PickAndLift(Script):
    _BLOCKS = ("block", "distractor0", "distractor1")

    def build(self, room: Part) -> None:
        for name in self._BLOCKS:
            room.loose(name).box([BLOCK] * 3)
        room.marker("target", COLORS["red"]).ball(0.02)

    def arrange(self, world: World, random: Random) -> None:
        for name, place in zip(self._BLOCKS, scatter(random, [0.055] * 3), strict=True):
            world.place(name, (*place, TABLE + BLOCK), any_yaw(random))
        world.place("target", (*scatter(random, [0])[0], TABLE + random.uniform(0.18, 0.3)))
        paint_apart(world, random, world.variation, *([name] for name in self._BLOCKS))

    def descriptions(self, variation: int) -> list[str]:
        color = COLOR_NAMES[variation]
        return [
            f"carry the {color} block up to the floating ball",
            f"take the {color} cube and hold it at the marker in the air",
            f"raise the {color} block until it meets the ball",
        ]

    def succeeded(self, world: World) -> bool:
        return math.dist(world.position("block"), world.position("target")) < 0.04 and world.holds("block")

    def waypoints(self, world: World) -> Iterator[Move]:
        yield from pick(world, "block", symmetry=4)
        yield Move(at_height(world.tip(), TABLE + 0.12), SHUT)
        yield Move(carried_to(world, "block", world.position("target")), SHUT)


class PickUpCup(Script):
    _CUPS, _RADIUS, _HEIGHT = ("cup", "distractor"), 0.03, 0.08

    def build(self, room: Part) -> None:
        for name in self._CUPS:
            cup = room.loose(name).cylinder(self._RADIUS - 0.001, 0.003, (0, 0, 0.003))
            cup.ring(self._RADIUS, self._HEIGHT / 2 - 0.001, 0.002, self._HEIGHT / 2 + 0.001)

    def arrange(self, world: World, random: Random) -> None:
        for name, place in zip(self._CUPS, scatter(random, [0.07] * 2), strict=True):
            world.place(name, (*place, TABLE), any_yaw(random))
        paint_apart(world, random, world.variation, *([name] for name in self._CUPS))

    def descriptions(self, variation: int) -> list[str]:
        color = COLOR_NAMES[variation]
        return [
            f"take the {color} cup off the table",
            f"hold the {color} cup up in the air",
            f"get hold of the cup that is {color} and raise it",
        ]

    def succeeded(self, world: World) -> bool:
        middle = world.pose("cup").point((0, 0, self._HEIGHT / 2))
        return bool(middle[2] > TABLE + 1.5 * self._HEIGHT) and world.holds("cup")

    def waypoints(self, world: World) -> Iterator[Move]:
        yield from pick(world, "cup", symmetry=12, height=self._HEIGHT - 0.018)
        yield Move(backed_off(world.tip(), 0.12), SHUT)


class TakeLidOffSaucepan(Script):
    _RADIUS, _RIM = 0.08, 0.07

    def build(self, room: Part) -> None:
        pan = room.fixture("saucepan", (0.55, 0.57, 0.6)).cylinder(self._RADIUS - 0.002, 0.003, (0, 0, 0.003))
        pan.ring(self._RADIUS, self._RIM / 2, 0.003, self._RIM / 2)
        pan.box((0.06, 0.01, 0.005), (self._RADIUS + 0.06, 0, self._RIM - 0.015), color=(0.1, 0.1, 0.1))
        lid = room.loose("lid", (0.75, 0.77, 0.8))
        # It rests on two crossed plates: a disc on a ring makes many contacts, and slow ones.
        lid.cylinder(self._RADIUS + 0.004, 0.003, (0, 0, 0.003), **GHOST)
        for size in ((0.077, 0.033, 0.003), (0.033, 0.077, 0.003)):
            lid.box(size, (0, 0, 0.003), group=HIDDEN, mass=0)
        lid.box((0.022, 0.009, 0.016), (0, 0, 0.022), color=(0.1, 0.1, 0.1))

    def arrange(self, world: World, random: Random) -> None:
        place, yaw = scatter(random, [0])[0], any_yaw(random)
        world.place("saucepan", (*place, TABLE), yaw)
        world.place("lid", (*place, TABLE + self._RIM), yaw)

    def descriptions(self, variation: int) -> list[str]:
        return [
            "lift the lid clear of the saucepan",
            "take the lid by its knob and raise it above the pan",
            "open the pan and keep hold of its lid",
        ]

    def succeeded(self, world: World) -> bool:
        return bool(world.position("lid")[2] > TABLE + self._RIM + 0.1) and world.holds("lid")

    def waypoints(self, world: World) -> Iterator[Move]:
        yield from pick(world, "lid", symmetry=2, height=0.025)
        yield Move(at_height(world.tip(), TABLE + self._RIM + 0.16), SHUT)
