"""One episode's physics: the arm, its tool and the objects."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.ravens.building import Builder
from envwrap.backends.ravens.client import Client, pybullet
from envwrap.backends.ravens.kinematics import HOME
from envwrap.backends.ravens.layout import Body, Layout
from envwrap.backends.ravens.objects import robot
from envwrap.backends.ravens.objects.colors import DARK
from envwrap.backends.ravens.poses import Pose, Z, from_vector
from envwrap.core.errors import PhysicsError

FRAME_RATE = 30  # of videos
SPEED = 0.01  # radians a physics step, as a norm over the joints

_JOINTS = range(6)
_GAINS = [1.0] * 6
_ARRIVED = 0.01
_SPARE_STEPS = 100  # a move may take twice the steps that it needs, and these
_AT_REST = 0.005  # metres a second
_SETTLING_TIME = 4  # seconds, at most
_PIN = 0  # the suction head's link
_SLEEP = pybullet.ACTIVATION_STATE_ENABLE_SLEEPING | pybullet.ACTIVATION_STATE_SLEEP
_WAKE = pybullet.ACTIVATION_STATE_DISABLE_SLEEPING | pybullet.ACTIVATION_STATE_WAKE_UP


class MotionFailed(Exception):
    """The arm cannot do as it was told, which ends the episode."""


class World:
    def __init__(self, client: Client, layout: Layout, pushes: bool, hz: int, with_looks: bool) -> None:
        self.client, self.bodies, self.hz = client, layout.bodies, hz
        self.links, self.tool_kind = robot.arm(pushes), robot.SPATULA if pushes else robot.SUCTION
        self.frame_callback: Callable[[], None] | None = None
        self.ticks = 0
        client.resetSimulation(pybullet.RESET_USE_DEFORMABLE_WORLD)
        client.setGravity(0, 0, -9.8)
        client.setTimeStep(1 / hz)
        client.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, 0)
        self._builder = builder = Builder(client, with_looks or client.watched)
        self.floor = builder.body(Body(robot.FLOOR, robot.FLOOR_COLOR, robot.FLOOR_POSE, fixed=True))
        self.mat = builder.body(Body(robot.MAT, DARK, robot.MAT_POSE, fixed=True))
        self.arm = builder.arm(self.links)
        self.tool = builder.tool(self.tool_kind, self.arm)
        self.ids = [builder.body(body) for body in layout.bodies]
        for first, second in itertools.pairwise(layout.chain):
            length = layout.pose_of(second).position[Z] - layout.pose_of(first).position[Z]
            builder.ball_joint(self.ids[first], self.ids[second], length)
        client.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, 1)

        waiting = [self.ids[index] for index in layout.arrivals]
        movable = [number for number, body in zip(self.ids, layout.bodies, strict=True) if not body.fixed]
        self._loose = [number for number in movable if number not in waiting]
        self._activate(waiting, _SLEEP)
        self._asleep = False
        self._grip: tuple[int, int] | None = None  # the held body, and its weld
        self.angles: Sequence[float] = HOME
        self._aim(HOME)

    def vectors(self) -> Floats:
        """Each object's position and quaternion."""
        vectors = np.array([self._vector(number) for number in self.ids])
        if not np.isfinite(vectors).all():
            raise PhysicsError("The simulation blew up: an object's pose is not finite.")
        return vectors

    def pose(self, number: int) -> Pose:
        return from_vector(self._vector(number))

    def _vector(self, number: int) -> tuple[float, ...]:
        position, rotation = self.client.getBasePositionAndOrientation(number)
        return (*position, *rotation)

    def put(self, index: int, pose: Pose) -> None:
        """Move a movable object there, at rest."""
        number = self.ids[index]
        self.client.resetBasePositionAndOrientation(number, pose.position.tolist(), pose.quaternion.tolist())
        if number not in self._loose:
            self._loose.append(number)
        self.wake()

    def _activate(self, numbers: Sequence[int], state: int) -> None:
        for number in numbers:
            self.client.changeDynamics(number, -1, activationState=state)

    def wake(self) -> None:
        self._activate(self._loose, _WAKE)
        self._asleep = False

    def _touches_loose(self, number: int) -> bool:
        return any(contact[2] in self._loose for contact in self.client.getContactPoints(number))

    def _tick(self) -> None:
        self.client.stepSimulation()
        self.ticks += 1
        self.angles = [state[0] for state in self.client.getJointStates(self.arm, _JOINTS)]
        # Bullet would wake only what is touched, and freeze it in mid-fall once the tool had left.
        if self._asleep and (self._touches_loose(self.tool) or self._touches_loose(self.arm)):
            self.wake()
        if self.frame_callback and self.ticks * FRAME_RATE % self.hz < FRAME_RATE:
            self.frame_callback()

    def _aim(self, angles: Sequence[float]) -> None:
        self.client.setJointMotorControlArray(
            self.arm, _JOINTS, pybullet.POSITION_CONTROL, angles, positionGains=_GAINS
        )

    def move(self, target: Sequence[float], speed: float = SPEED) -> None:
        """Straight through joint space."""
        for _ in range(int(2 * math.dist(target, self.angles) / speed) + _SPARE_STEPS):
            errors = [wanted - angle for wanted, angle in zip(target, self.angles, strict=True)]
            if max(errors) < _ARRIVED and min(errors) > -_ARRIVED:
                return
            share = speed / math.hypot(*errors)
            self._aim([angle + share * error for angle, error in zip(self.angles, errors, strict=True)])
            self._tick()
        raise MotionFailed("a motion timed out")

    def _at_rest(self) -> bool:
        velocity = self.client.getBaseVelocity
        return all(math.hypot(*velocity(number)[0]) < _AT_REST for number in self._loose)

    def settle(self) -> None:
        """Until all is at rest twice running, as bounces have still moments. It then sleeps until touched."""
        still, pause = 0, self.hz // 120
        for _ in range(0 if self._asleep else _SETTLING_TIME * self.hz // pause):
            for _ in range(pause):
                self._tick()
            still = still + 1 if self._at_rest() else 0
            if still == 2:
                self._activate(self._loose, _SLEEP)
                self._asleep = True
                return

    def _pin_contacts(self) -> Any:
        return self.client.getContactPoints(self.tool, linkIndexA=_PIN)

    def feels_contact(self) -> bool:
        """At the cup, or between what it holds and anything else."""
        if self._grip:
            return any(contact[2] != self.tool for contact in self.client.getContactPoints(self._grip[0]))
        return bool(self._pin_contacts())

    def grip(self) -> bool:
        """Weld what the cup touches to it, unless that is fixed."""
        contacts = self._pin_contacts()
        if contacts and (held := contacts[-1][2]) in self._loose:
            offset = self.pose(self.tool).inverse().then(self.pose(held))
            self._grip = held, self._builder.weld(self.tool, _PIN, held, offset)
        return self._grip is not None

    def release(self) -> None:
        if self._grip:
            self.client.removeConstraint(self._grip[1])
            self._grip = None
