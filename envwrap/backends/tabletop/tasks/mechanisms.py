"""Tasks that work a joint."""

import math
from collections.abc import Iterator

import numpy as np

from envwrap.backends.tabletop.arena import TABLE
from envwrap.backends.tabletop.moves import OPEN, SHUT, SLOW, Move, approach, backed_off, easiest_yaw
from envwrap.backends.tabletop.parts import Part
from envwrap.backends.tabletop.poses import Pose, pointing, turned
from envwrap.backends.tabletop.tasks.script import Random, Script, any_yaw, scatter
from envwrap.backends.tabletop.world import World

_STEEL = (0.72, 0.74, 0.78)


def _facing_the_middle(world: World, random: Random, name: str, y: tuple[float, float]) -> None:
    """On the robot's left, with its x axis pointing away across the table, so that every camera sees it."""
    place = scatter(random, [0], (0.17, y[0]), (0.3, y[1]))[0]
    world.place(name, (*place, TABLE), math.pi / 2 + any_yaw(random, math.pi / 8))


class OpenDrawer(Script):
    _LEVELS, _TRAVEL = ("bottom", "middle", "top"), 0.15
    _HANDLE, _TILT = -0.05, math.radians(55)

    def build(self, room: Part) -> None:
        cabinet = room.fixture("cabinet", (0.45, 0.3, 0.2)).box((0.005, 0.12, 0.17), (0.235, 0, 0.17))
        cabinet.box((0.115, 0.12, 0.015), (0.115, 0, 0.015)).box((0.115, 0.12, 0.005), (0.115, 0, 0.335))
        for side in (-1, 1):
            cabinet.box((0.115, 0.005, 0.15), (0.115, side * 0.115, 0.18))
        for index, level in enumerate(self._LEVELS):
            drawer = cabinet.attached(f"drawer_{level}", (0, 0, 0.08 + 0.1 * index), (0.75, 0.58, 0.4))
            drawer.sliding((-1, 0, 0), range=(0, 0.2), damping=8, frictionloss=1)
            drawer.tray((0.112, 0.106, 0.046), (0.11, 0, 0))
            drawer.box((0.02, 0.004, 0.004), (-0.022, 0, 0), color=_STEEL)
            drawer.box((0.01, 0.01, 0.016), (self._HANDLE, 0, 0), color=_STEEL)

    def arrange(self, world: World, random: Random) -> None:
        _facing_the_middle(world, random, "cabinet", (0.2, 0.3))

    def descriptions(self, variation: int) -> list[str]:
        level = self._LEVELS[variation]
        return [
            f"pull out the {level} drawer",
            f"take the handle of the {level} drawer and draw it out",
            f"get the cabinet's {level} drawer open",
        ]

    def succeeded(self, world: World) -> bool:
        return world.joint(f"drawer_{self._LEVELS[world.variation]}") > self._TRAVEL

    def waypoints(self, world: World) -> Iterator[Move]:
        name = f"drawer_{self._LEVELS[world.variation]}"

        def handle(pulled: float) -> Pose:
            drawer = world.pose(name)
            return pointing(drawer.point((self._HANDLE - pulled, 0, 0)), drawer.yaw(), self._TILT)

        if not world.holds(name):
            yield Move(backed_off(handle(0)), OPEN)
            yield Move(handle(0), SHUT)
        yield Move(handle(self._TRAVEL + 0.025 - world.joint(name)), SHUT, SLOW)


class CloseBox(Script):
    _OPEN, _TRAVEL = 2.7, 2.6
    _LID, _TILT = 0.14, math.radians(50)
    pause = 1.0

    def build(self, room: Part) -> None:
        half = self._LID / 2
        box = room.fixture("box", (0.65, 0.45, 0.25)).tray((half, 0.1, 0.04), (half, 0, 0.04))
        lid = box.attached("lid", (0, 0, 0.08), (0.75, 0.3, 0.2)).box((half, 0.1, 0.004), (half, 0, 0.004))
        lid.hinged((0, -1, 0), range=(0, self._OPEN), damping=0.012, armature=0.001)

    def arrange(self, world: World, random: Random) -> None:
        _facing_the_middle(world, random, "box", (0.1, 0.2))
        world.set_joint("lid", self._OPEN)

    def descriptions(self, variation: int) -> list[str]:
        return [
            "swing the lid of the box shut",
            "flip the lid over so that it covers the box",
            "shut the open box",
        ]

    def succeeded(self, world: World) -> bool:
        return self._OPEN - world.joint("lid") > self._TRAVEL

    def waypoints(self, world: World) -> Iterator[Move]:
        """From under the lid's edge, round the hinge until the lid falls by itself."""
        box = world.pose("box")

        def on_arc(angle: float, radius: float) -> Pose:
            point = box.point((radius * math.cos(angle), 0, 0.08 + radius * math.sin(angle)))
            return pointing(point, box.yaw(), self._TILT)

        yield Move(on_arc(2.3, 0.3), SHUT)
        yield Move(on_arc(3.0, 0.19), SHUT)
        for angle in np.linspace(3.1, 1.2, 6):
            yield Move(on_arc(angle, 0.115), SHUT)


class TurnTap(Script):
    _SIDES, _TRAVEL = ("left", "right"), 1.57

    def build(self, room: Part) -> None:
        tap = room.fixture("tap", _STEEL).box((0.035, 0.14, 0.012), (0, 0, 0.012))
        tap.cylinder(0.014, 0.035, (0, 0, 0.059)).cylinder(0.009, 0.012, (-0.095, 0, 0.07))
        tap.cylinder(0.01, 0.052, (-0.052, 0, 0.082), quat=turned(pitch=math.pi / 2))
        for side, y, color in zip(self._SIDES, (0.1, -0.1), ((0.8, 0.2, 0.2), (0.2, 0.3, 0.8)), strict=True):
            tap.cylinder(0.012, 0.026, (0, y, 0.05))
            handle = tap.attached(f"handle_{side}", (0, y, 0.09), color).box((0.032, 0.009, 0.013))
            handle.hinged((0, 0, 1), damping=0.02, frictionloss=0.02, armature=0.001)

    def arrange(self, world: World, random: Random) -> None:
        place = scatter(random, [0], (0.18, -0.2), (0.33, 0.2))[0]
        world.place("tap", (*place, TABLE), any_yaw(random, math.pi / 4))

    def descriptions(self, variation: int) -> list[str]:
        side = self._SIDES[variation]
        return [
            f"give the tap's {side} handle a quarter turn",
            f"twist the handle on your {side}",
            f"run the water with the {side} handle",
        ]

    def succeeded(self, world: World) -> bool:
        return abs(world.joint(f"handle_{self._SIDES[world.variation]}")) > self._TRAVEL

    def waypoints(self, world: World) -> Iterator[Move]:
        name = f"handle_{self._SIDES[world.variation]}"
        handle, turn = world.pose(name), self._TRAVEL + 0.2 - world.joint(name)
        start = easiest_yaw(handle.position, handle.yaw() + turn / 2) - turn / 2
        if not world.holds(name):
            yield from approach(world, pointing(handle.position, start), OPEN)
        for share in (0, 0.5, 1):
            yield Move(pointing(handle.position, start + share * turn), SHUT)
