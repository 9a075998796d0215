"""Tasks that need no grasp."""

import abc
import math
from collections.abc import Iterator

import numpy as np

from envwrap.backends.tabletop.arena import TABLE
from envwrap.backends.tabletop.moves import OPEN, SHUT, SLOW, Move, approach, easiest_yaw
from envwrap.backends.tabletop.parts import Part
from envwrap.backends.tabletop.poses import pointing
from envwrap.backends.tabletop.tasks.script import (
    COLOR_NAMES,
    COLORS,
    Random,
    Script,
    any_yaw,
    paint_apart,
    scatter,
)
from envwrap.backends.tabletop.world import World


class ReachTarget(Script):
    _BALLS, _RADIUS = ("target", "distractor0", "distractor1"), 0.025

    def build(self, room: Part) -> None:
        for name in self._BALLS:
            room.marker(name).ball(self._RADIUS)

    def arrange(self, world: World, random: Random) -> None:
        places = scatter(random, [0.1] * 3, (0.08, -0.3, TABLE + 0.05), (0.4, 0.3, TABLE + 0.35))
        for name, place in zip(self._BALLS, places, strict=True):
            world.place(name, place)
        paint_apart(world, random, world.variation, *([name] for name in self._BALLS))

    def descriptions(self, variation: int) -> list[str]:
        color = COLOR_NAMES[variation]
        return [
            f"move the gripper to the {color} ball",
            f"put your fingertips on the {color} sphere",
            f"go to the ball that is {color}",
        ]

    def succeeded(self, world: World) -> bool:
        return math.dist(world.tip().position, world.position("target")) < self._RADIUS

    def waypoints(self, world: World) -> Iterator[Move]:
        yield Move(pointing(world.position("target")), OPEN)


class _Pressing(Script, abc.ABC):
    _TRAVEL, _CAP = 0.003, 0.006

    def add_button(self, base: Part, at: tuple[float, float, float]) -> None:
        button = base.attached("button", at, COLORS["red"]).cylinder(0.018, self._CAP, mass=0.02)
        button.sliding((0, 0, -1), range=(0, 0.006), stiffness=400, damping=6, armature=0.1)
        button.body.gravcomp = 1

    def succeeded(self, world: World) -> bool:
        return world.joint("button") > self._TRAVEL

    def waypoints(self, world: World) -> Iterator[Move]:
        button = world.pose("button")
        # The fingers reach 9 mm past the tip.
        pressed = pointing(
            button.point((0, 0, self._CAP + 0.003)), easiest_yaw(button.position, button.yaw())
        )
        yield from approach(world, pressed, SHUT, 0.06)
        yield Move(pressed, SHUT, SLOW)


class PushButton(_Pressing):
    _COLORS = tuple(name for name in COLORS if name not in ("red", "lime"))  # those two are the cap's

    def build(self, room: Part) -> None:
        self.add_button(room.fixture("base").box((0.04, 0.04, 0.01), (0, 0, 0.01)), (0, 0, 0.026))

    def arrange(self, world: World, random: Random) -> None:
        world.place("base", (*scatter(random, [0])[0], TABLE), any_yaw(random))
        world.paint("base", COLORS[self._COLORS[world.variation]])

    def descriptions(self, variation: int) -> list[str]:
        color = self._COLORS[variation]
        return [
            f"press down the button on the {color} block",
            f"click the button whose mount is {color}",
            f"find the {color} mount and push its button",
        ]

    def signal(self, world: World, success: bool) -> None:
        world.paint("button", COLORS["lime" if success else "red"])


class LampOn(_Pressing):
    def build(self, room: Part) -> None:
        lamp = room.fixture("lamp", (0.15, 0.3, 0.35)).box((0.115, 0.045, 0.008), (0.075, 0, 0.008))
        lamp.cylinder(0.007, 0.05, (0.155, 0, 0.066)).cylinder(0.018, 0.012, (0.155, 0, 0.125))
        lamp.attached("bulb", (0.155, 0, 0.16)).ball(0.03)
        self.add_button(lamp, (0, 0, 0.022))

    def arrange(self, world: World, random: Random) -> None:
        middle = world.place(
            "lamp", (*scatter(random, [0], (0.18, -0.2), (0.3, 0.2))[0], TABLE), any_yaw(random)
        )
        world.place("lamp", middle.point((-0.075, 0, 0)), middle.yaw())

    def descriptions(self, variation: int) -> list[str]:
        return ["switch the lamp on", "light the lamp with its button", "make the bulb shine"]

    def signal(self, world: World, success: bool) -> None:
        # More than white, so that its shaded side is bright too.
        world.paint("bulb", (3, 3, 3) if success else (0.35, 0.33, 0.25))


class SlideBlockToTarget(Script):
    _SIDE, _HEIGHT = 0.043, 0.02  # halves: the block is wider than the gripper opens
    _TOLERANCE = 0.03

    def build(self, room: Part) -> None:
        room.loose("block", COLORS["red"]).box((self._SIDE, self._SIDE, self._HEIGHT))
        room.marker("target", (0.1, 0.7, 0.2)).box((0.06, 0.06, 0.0005))

    def arrange(self, world: World, random: Random) -> None:
        middle = scatter(random, [0], (0.2, -0.2), (0.27, 0.2))[0]
        yaw, half = any_yaw(random), random.uniform(0.075, 0.1)
        way = half * np.array([math.cos(yaw), math.sin(yaw)])
        world.place("block", (*middle - way, TABLE + self._HEIGHT), yaw)
        world.place("target", (*middle + way, TABLE + 0.0005), yaw)

    def descriptions(self, variation: int) -> list[str]:
        return [
            "push the red block onto the green square",
            "shove the block along the table until it covers the green patch",
            "get the block onto the green mark without lifting it",
        ]

    def succeeded(self, world: World) -> bool:
        x, y, z = world.pose("target").local(world.position("block"))
        return bool(max(abs(x), abs(y)) < self._TOLERANCE and z < self._SIDE + 0.005)

    def waypoints(self, world: World) -> Iterator[Move]:
        """Along whichever of the block's axes has further to go."""
        block = world.pose("block")
        offset = block.local(world.position("target"))
        axis = int(abs(offset[1]) > abs(offset[0]))
        way = block.rotation()[:, axis] * np.sign(offset[axis])
        yaw = easiest_yaw(block.position, math.atan2(way[1], way[0]))
        behind = pointing(block.position - way * (self._SIDE + 0.03), yaw)
        yield from approach(world, behind, SHUT, 0.07)
        yield Move(behind, SHUT)
        yield Move(pointing(behind.position + way * (abs(offset[axis]) + 0.021), yaw), SHUT, SLOW)
