"""Tasks that move things from one place to another."""

import itertools
from collections.abc import Iterator

from envwrap.backends.tabletop.arena import TABLE
from envwrap.backends.tabletop.moves import OPEN, SHUT, Move, at_height, carried_to, easiest_yaw, pick
from envwrap.backends.tabletop.parts import GHOST, Part
from envwrap.backends.tabletop.poses import UP, pointing, turned
from envwrap.backends.tabletop.tasks.script import (
    BLOCK,
    COLOR_NAMES,
    Random,
    Script,
    any_yaw,
    paint_apart,
    scatter,
)
from envwrap.backends.tabletop.world import World


class StackBlocks(Script):
    _BLOCKS = tuple(f"block{index}" for index in range(4))
    _DISTRACTORS = tuple(f"distractor{index}" for index in range(4))
    _PLATE, _STILL = 0.04, 0.02

    def build(self, room: Part) -> None:
        for name in self._BLOCKS + self._DISTRACTORS:
            room.loose(name).box([BLOCK] * 3)
        room.marker("plate", (0.25, 0.2, 0.15)).box((self._PLATE, self._PLATE, 0.0005))

    def arrange(self, world: World, random: Random) -> None:
        plate, *places = scatter(random, [0.11, *[0.055] * 8], (0.08, -0.35), (0.38, 0.35))
        world.place("plate", (*plate, TABLE + 0.0005), any_yaw(random))
        for name, place in zip(self._BLOCKS + self._DISTRACTORS, places, strict=True):
            world.place(name, (*place, TABLE + BLOCK), any_yaw(random))
        paint_apart(world, random, world.variation // 3, self._BLOCKS, self._DISTRACTORS)

    def _wanted(self, variation: int) -> int:
        return 2 + variation % 3

    def descriptions(self, variation: int) -> list[str]:
        count, color = self._wanted(variation), COLOR_NAMES[variation // 3]
        return [
            f"pile {count} {color} blocks on the dark square",
            f"make a column of {count} {color} cubes on the plate",
            f"use the {color} blocks for a tower on the plate, {count} high",
        ]

    def _tower(self, world: World) -> list[str]:
        """The blocks of the right colour that stand over the plate, from the bottom up to the first gap."""
        plate, levels = world.pose("plate"), {}
        for name in self._BLOCKS:
            x, y, z = plate.local(world.position(name))
            level = round((z - BLOCK) / (2 * BLOCK))
            if max(abs(x), abs(y)) < self._PLATE and abs(z - BLOCK * (2 * level + 1)) < 0.005:
                levels[level] = name
        return [levels[level] for level in itertools.takewhile(levels.__contains__, itertools.count())]

    def succeeded(self, world: World) -> bool:
        tower = self._tower(world)
        return len(tower) >= self._wanted(world.variation) and not any(
            world.touches(name) or world.speed(name) > self._STILL for name in tower
        )

    def waypoints(self, world: World) -> Iterator[Move]:
        tower = [name for name in self._tower(world) if not world.holds(name)]
        spare = [name for name in self._BLOCKS if name not in tower]
        if len(tower) >= self._wanted(world.variation):
            yield Move(at_height(world.tip(), TABLE + 0.3), OPEN)
            return
        name = next(filter(world.holds, spare), spare[0])
        top = TABLE + 2 * BLOCK * len(tower)
        clear = max(top + 0.06, TABLE + 0.11)  # of the tower, with a block in hand
        yield from pick(world, name, symmetry=4, hover=clear - TABLE - BLOCK)
        yield Move(at_height(world.tip(), clear), SHUT)
        if world.holds(name):
            plate = world.pose("plate")
            spot = (world.position(tower[-1]) if tower else plate.position) * (1, 1, 0)
            yield Move(pointing(spot + clear * UP, easiest_yaw(spot, plate.yaw(), 4)), SHUT)
            yield Move(carried_to(world, name, spot + (top + BLOCK + 0.002) * UP), OPEN)


class PutRubbishInBin(Script):
    _THINGS, _SIZE = ("rubbish", "tomato0", "tomato1"), 0.02
    _BIN = (0.065, 0.065, 0.06)

    def build(self, room: Part) -> None:
        paper = room.loose("rubbish", (0.92, 0.92, 0.88)).box([self._SIZE] * 3, mass=0.02)
        for angles in ((0.7, 0.6, 0.2), (-0.5, 0.4, 0.9), (0.2, -0.8, -0.6)):  # its crumples
            paper.box([0.015] * 3, quat=turned(*angles), mass=0, **GHOST)
        for name in self._THINGS[1:]:
            tomato = room.loose(name, (0.85, 0.12, 0.08))
            tomato.ball(self._SIZE, condim=6, friction=(0.6, 0.005, 0.002))
            tomato.cylinder(0.005, 0.002, (0, 0, self._SIZE), color=(0.1, 0.5, 0.1), **GHOST)
        room.fixture("bin", (0.25, 0.35, 0.45)).tray(self._BIN, (0, 0, self._BIN[2]))

    def arrange(self, world: World, random: Random) -> None:
        side = random.choice([-1, 1])
        x, y = scatter(random, [0], (0.15, 0.14), (0.35, 0.26))[0]
        world.place("bin", (x, side * y, TABLE), any_yaw(random))
        x, y = scatter(random, [0], (0.22, 0.1), (0.28, 0.22))[0]
        yaw = any_yaw(random, 0.5)
        row = world.place("rubbish", (x, -side * y, TABLE + self._SIZE), yaw)
        for name, spot in zip(self._THINGS, random.permutation(3), strict=True):
            world.place(name, row.point((0.1 * (spot - 1), 0, 0)), any_yaw(random))

    def descriptions(self, variation: int) -> list[str]:
        return [
            "drop the crumpled paper into the bin",
            "bin the scrap of paper and leave the tomatoes",
            "clear the litter off the table and into the bin",
        ]

    def succeeded(self, world: World) -> bool:
        x, y, z = world.pose("bin").local(world.position("rubbish"))
        return bool(max(abs(x), abs(y)) < self._BIN[0] and 0 < z < 2 * self._BIN[2] - self._SIZE)

    def waypoints(self, world: World) -> Iterator[Move]:
        yield from pick(world, "rubbish", symmetry=4)
        above = world.position("bin") + (2 * self._BIN[2] + 0.05) * UP
        yield Move(at_height(world.tip(), above[2]), SHUT)
        yield Move(carried_to(world, "rubbish", above), OPEN)
