"""Tasks that move objects from one place to another."""

import itertools
from collections.abc import Iterator

from envwrap.backends.tabletop.arena import TABLE_Z
from envwrap.backends.tabletop.bodies import NO_CONTACT, BodyBuilder
from envwrap.backends.tabletop.poses import UP, euler_to_wxyz, gripper_pose
from envwrap.backends.tabletop.tasks.base import Random, TabletopTaskDef
from envwrap.backends.tabletop.tasks.colors import COLOR_NAMES, assign_colors
from envwrap.backends.tabletop.tasks.randomization import BLOCK, random_position, random_yaw, scatter
from envwrap.backends.tabletop.waypoints import CLOSED, OPEN, Waypoint, carried_to, easiest_yaw, pick, rise_to
from envwrap.backends.tabletop.world import TabletopWorld


class StackBlocks(TabletopTaskDef):
    """Build a tower of two to four blocks of the named colour on a plate."""

    _BLOCKS = tuple(f"block{index}" for index in range(4))
    _DISTRACTORS = tuple(f"distractor{index}" for index in range(4))
    _PLATE, _STILL = 0.04, 0.02  # half the plate's side; the greatest speed of a block at rest

    def build(self, arena: BodyBuilder) -> None:
        for name in self._BLOCKS + self._DISTRACTORS:
            arena.free_body(name).box([BLOCK] * 3)
        arena.marker("plate", (0.25, 0.2, 0.15)).box((self._PLATE, self._PLATE, 0.0005))

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        """Scatter the plate and the blocks, and colour the blocks for the variation."""
        plate, *places = scatter(random, [0.11, *[0.055] * 8], (0.08, -0.35), (0.38, 0.35))
        world.place("plate", (*plate, TABLE_Z + 0.0005), random_yaw(random))
        for name, place in zip(self._BLOCKS + self._DISTRACTORS, places, strict=True):
            world.place(name, (*place, TABLE_Z + BLOCK), random_yaw(random))
        assign_colors(world, random, world.variation // 3, self._BLOCKS, self._DISTRACTORS)

    def _height(self, variation: int) -> int:
        """Return how many blocks the tower needs."""
        return 2 + variation % 3

    def descriptions(self, variation: int) -> list[str]:
        count, color = self._height(variation), COLOR_NAMES[variation // 3]
        return [
            f"pile {count} {color} blocks on the dark square",
            f"make a column of {count} {color} cubes on the plate",
            f"use the {color} blocks for a tower on the plate, {count} high",
        ]

    def _tower(self, world: TabletopWorld) -> list[str]:
        """Return the blocks of the right colour that stand on the plate, from the bottom to the first gap."""
        plate, levels = world.pose("plate"), {}
        for name in self._BLOCKS:
            x, y, z = plate.apply_inverse(world.position(name))
            level = round((z - BLOCK) / (2 * BLOCK))
            if max(abs(x), abs(y)) < self._PLATE and abs(z - BLOCK * (2 * level + 1)) < 0.005:
                levels[level] = name
        return [levels[level] for level in itertools.takewhile(lambda k: k in levels, itertools.count())]

    def succeeded(self, world: TabletopWorld) -> bool:
        tower = self._tower(world)
        unsettled = (world.touches(name) or world.speed(name) > self._STILL for name in tower)
        return len(tower) >= self._height(world.variation) and not any(unsettled)

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        """Add one block to the tower, or move away if it is complete."""
        tower = [name for name in self._tower(world) if not world.holds(name)]
        spare = [name for name in self._BLOCKS if name not in tower]
        if len(tower) >= self._height(world.variation):
            yield rise_to(world, TABLE_Z + 0.3, OPEN)
            return
        name = next(filter(world.holds, spare), spare[0])
        top = TABLE_Z + 2 * BLOCK * len(tower)
        clear = max(top + 0.06, TABLE_Z + 0.11)  # a height at which a held block clears the tower
        yield from pick(world, name, symmetry=4, hover=clear - TABLE_Z - BLOCK)
        yield rise_to(world, clear, CLOSED)
        if world.holds(name):
            plate = world.pose("plate")
            spot = (world.position(tower[-1]) if tower else plate.position) * (1, 1, 0)
            yield Waypoint(gripper_pose(spot + clear * UP, easiest_yaw(spot, plate.heading, 4)), CLOSED)
            yield Waypoint(carried_to(world, name, spot + (top + BLOCK + 0.002) * UP), OPEN)


class PutRubbishInBin(TabletopTaskDef):
    """Drop a ball of paper into a bin, with two tomatoes as distractors."""

    _THINGS, _SIZE = ("rubbish", "tomato0", "tomato1"), 0.02
    _BIN = (0.065, 0.065, 0.06)  # half-extents
    instructions = (
        "drop the crumpled paper into the bin",
        "bin the scrap of paper and leave the tomatoes",
        "clear the litter off the table and into the bin",
    )

    def build(self, arena: BodyBuilder) -> None:
        """Add a ball of paper, two tomatoes and a bin."""
        paper = arena.free_body("rubbish", (0.92, 0.92, 0.88)).box([self._SIZE] * 3, mass=0.02)
        for angles in ((0.7, 0.6, 0.2), (-0.5, 0.4, 0.9), (0.2, -0.8, -0.6)):  # its crumples
            paper.box([0.015] * 3, quat=euler_to_wxyz(*angles), mass=0, **NO_CONTACT)
        for name in self._THINGS[1:]:
            tomato = arena.free_body(name, (0.85, 0.12, 0.08))
            tomato.ball(self._SIZE, condim=6, friction=(0.6, 0.005, 0.002))
            tomato.cylinder(0.005, 0.002, (0, 0, self._SIZE), color=(0.1, 0.5, 0.1), **NO_CONTACT)
        arena.fixture("bin", (0.25, 0.35, 0.45)).tray(self._BIN, (0, 0, self._BIN[2]))

    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        """Put the bin on one side of the table, and the three things in a row on the other."""
        side = random.choice([-1, 1])
        x, y = random_position(random, (0.15, 0.14), (0.35, 0.26))
        world.place("bin", (x, side * y, TABLE_Z), random_yaw(random))
        x, y = random_position(random, (0.22, 0.1), (0.28, 0.22))
        yaw = random_yaw(random, 0.5)
        row = world.place("rubbish", (x, -side * y, TABLE_Z + self._SIZE), yaw)
        for name, spot in zip(self._THINGS, random.permutation(3), strict=True):
            world.place(name, row.apply((0.1 * (spot - 1), 0, 0)), random_yaw(random))

    def succeeded(self, world: TabletopWorld) -> bool:
        x, y, z = world.pose("bin").apply_inverse(world.position("rubbish"))
        return bool(max(abs(x), abs(y)) < self._BIN[0] and 0 < z < 2 * self._BIN[2] - self._SIZE)

    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        """Pick the rubbish up, and drop it from above the bin."""
        yield from pick(world, "rubbish", symmetry=4)
        above = world.position("bin") + (2 * self._BIN[2] + 0.05) * UP
        yield rise_to(world, above[2], CLOSED)
        yield Waypoint(carried_to(world, "rubbish", above), OPEN)
