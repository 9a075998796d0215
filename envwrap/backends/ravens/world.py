"""One episode's physics: the arm, its tool and the objects."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from envwrap.backends.ravens.building import BulletBuilder
from envwrap.backends.ravens.client import BulletClient, pybullet
from envwrap.backends.ravens.kinematics import HOME
from envwrap.backends.ravens.layout import Layout
from envwrap.backends.ravens.objects import robot
from envwrap.core.arrays import Floats
from envwrap.core.errors import PhysicsError
from envwrap.core.poses import Pose, Z, pose_from_vector

FRAME_RATE = 30  # of videos
SPEED = 0.01  # radians a physics step, as a norm over the joints

_JOINTS = range(6)
_SERVO, _GAINS = pybullet.POSITION_CONTROL, [1.0] * 6
_ARRIVED = 0.01  # radians from the target, for each joint
_SPARE_STEPS = 100  # a move may take twice the steps that it needs, and these
_AT_REST = 0.005  # metres a second
_SETTLING_TIME = 4  # seconds, at most
_PIN = 0  # the suction tool's link that senses contact
_SLEEP = pybullet.ACTIVATION_STATE_ENABLE_SLEEPING | pybullet.ACTIVATION_STATE_SLEEP
_WAKE = pybullet.ACTIVATION_STATE_DISABLE_SLEEPING | pybullet.ACTIVATION_STATE_WAKE_UP


class MotionError(Exception):
    """The arm cannot carry out a motion, which ends the episode."""


class RavensWorld:
    """A layout's bodies in PyBullet, with the arm and its tool. Making one clears the client's world.

    `index` is an object's index in the layout, and `body_id` is PyBullet's id. The tool is the spatula if
    `pushes`, and otherwise the suction cup.
    """

    def __init__(
        self, client: BulletClient, layout: Layout, pushes: bool, hz: int, with_visuals: bool
    ) -> None:
        self.client, self.bodies, self.hz = client, layout.bodies, hz
        self.links, self.tool_def = robot.arm(pushes), robot.SPATULA if pushes else robot.SUCTION
        self.frame_callback: Callable[[], None] | None = None
        self.ticks = 0  # physics steps so far
        client.resetSimulation(pybullet.RESET_USE_DEFORMABLE_WORLD)
        client.setGravity(0, 0, -9.8)
        client.setTimeStep(1 / hz)
        client.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, 0)
        self._builder = builder = BulletBuilder(client, with_visuals or client.has_viewer)
        self.floor, self.mat = builder.add_body(robot.FLOOR), builder.add_body(robot.MAT)
        self.arm = builder.add_arm(self.links)
        self.tool = builder.add_tool(self.tool_def, self.arm)
        self.body_ids = [builder.add_body(body) for body in layout.bodies]
        for first, second in itertools.pairwise(layout.chain):
            length = layout.pose_of(second).position[Z] - layout.pose_of(first).position[Z]
            builder.add_ball_joint(self.body_ids[first], self.body_ids[second], length)
        client.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, 1)

        waiting = [self.body_ids[index] for index in layout.arrivals]
        movable = [self.body_ids[index] for index, body in enumerate(layout.bodies) if not body.fixed]
        self._movable = [body_id for body_id in movable if body_id not in waiting]
        self._set_activation(waiting, _SLEEP)
        self._asleep = False
        self._grip: tuple[int, int] | None = None  # the held body, and its weld
        self.angles: Sequence[float] = HOME  # of the joints
        self._drive_to(HOME)

    def pose_vectors(self) -> Floats:
        """Return each object's position and xyzw quaternion, as (n, 7)."""
        vectors = np.array([self._pose_vector(body_id) for body_id in self.body_ids])
        if not np.isfinite(vectors).all():
            raise PhysicsError("The simulation blew up: an object's pose is not finite.")
        return vectors

    def pose(self, body_id: int) -> Pose:
        return pose_from_vector(self._pose_vector(body_id))

    def _pose_vector(self, body_id: int) -> tuple[float, ...]:
        position, rotation = self.client.getBasePositionAndOrientation(body_id)
        return (*position, *rotation)

    def move_object(self, index: int, pose: Pose) -> None:
        """Put a movable object at a pose, at rest."""
        body_id = self.body_ids[index]
        self.client.resetBasePositionAndOrientation(body_id, pose.position.tolist(), pose.xyzw.tolist())
        if body_id not in self._movable:
            self._movable.append(body_id)
        self.wake()

    def _set_activation(self, body_ids: Sequence[int], state: int) -> None:
        for body_id in body_ids:
            self.client.changeDynamics(body_id, -1, activationState=state)

    def wake(self) -> None:
        """Simulate every movable object again, after `settle` has put them to sleep."""
        self._set_activation(self._movable, _WAKE)
        self._asleep = False

    def _touches_movable(self, body_id: int) -> bool:
        return any(contact[2] in self._movable for contact in self.client.getContactPoints(body_id))

    def _physics_step(self) -> None:
        """Step the physics once, and emit a video frame if one is due."""
        self.client.stepSimulation()
        self.ticks += 1
        self.angles = [state[0] for state in self.client.getJointStates(self.arm, _JOINTS)]
        # Wake everything: Bullet would wake only what is touched, and freeze it again in mid-fall.
        if self._asleep and (self._touches_movable(self.tool) or self._touches_movable(self.arm)):
            self.wake()
        if self.frame_callback and self.ticks * FRAME_RATE % self.hz < FRAME_RATE:
            self.frame_callback()

    def _drive_to(self, angles: Sequence[float]) -> None:
        self.client.setJointMotorControlArray(self.arm, _JOINTS, _SERVO, angles, positionGains=_GAINS)

    def move(self, target: Sequence[float], speed: float = SPEED) -> None:
        """Move the arm in a straight line through joint space, or raise MotionError if it is blocked."""
        for _ in range(int(2 * math.dist(target, self.angles) / speed) + _SPARE_STEPS):
            errors = [wanted - angle for wanted, angle in zip(target, self.angles, strict=True)]
            if max(errors) < _ARRIVED and min(errors) > -_ARRIVED:
                return
            share = speed / math.hypot(*errors)
            self._drive_to([angle + share * error for angle, error in zip(self.angles, errors, strict=True)])
            self._physics_step()
        raise MotionError("a motion timed out")

    def _at_rest(self) -> bool:
        velocity = self.client.getBaseVelocity
        return all(math.hypot(*velocity(body_id)[0]) < _AT_REST for body_id in self._movable)

    def settle(self) -> None:
        """Step until the objects are at rest, and put them to sleep until the robot touches one.

        They must be at rest in two checks in a row, since a bouncing object is still for a moment.
        """
        if self._asleep:
            return
        still, interval = 0, self.hz // 120
        for _ in range(_SETTLING_TIME * self.hz // interval):
            for _ in range(interval):
                self._physics_step()
            still = still + 1 if self._at_rest() else 0
            if still == 2:
                self._set_activation(self._movable, _SLEEP)
                self._asleep = True
                return

    def _touching_pin(self) -> list[int]:
        """Return the id of the other body in each of the pin's contacts."""
        return [contact[2] for contact in self.client.getContactPoints(self.tool, linkIndexA=_PIN)]

    def has_contact(self) -> bool:
        """Return whether the cup touches anything, or the held object touches anything but the tool."""
        if self._grip:
            return any(contact[2] != self.tool for contact in self.client.getContactPoints(self._grip[0]))
        return bool(self._touching_pin())

    def grip(self) -> bool:
        """Weld the movable object that the cup touches to it, and return whether it holds one."""
        touching = self._touching_pin()
        if touching and (held := touching[-1]) in self._movable:
            offset = self.pose(self.tool).inverse().compose(self.pose(held))
            self._grip = held, self._builder.weld(self.tool, _PIN, held, offset)
        return self._grip is not None

    def release(self) -> None:
        if self._grip:
            self.client.removeConstraint(self._grip[1])
            self._grip = None
