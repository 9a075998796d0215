"""PushT's bodies, in pymunk."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import pymunk

from envwrap.backends.pusht import geometry
from envwrap.backends.pusht.contacts import ContactCounter
from envwrap.backends.pusht.geometry import AGENT_RADIUS, BAR, CENTER_OF_GRAVITY, STEM, WALL_RADIUS, Points
from envwrap.core.interrupts import HeldInterrupts

TIMESTEP = 0.01  # seconds
SUBSTEPS = 10  # in a step
_STIFFNESS, _DAMPING = 100, 20  # of the PD controller that pulls the agent to its target
_MASS = 1

_Points = TypeVar("_Points", complex, Points)


def next_velocity(position: _Points, velocity: _Points, target: _Points) -> _Points:
    """Return the agent's velocity for the next substep. Nothing but its controller ever acts on it."""
    return velocity + (_STIFFNESS * (target - position) - _DAMPING * velocity) * TIMESTEP


def _vertices(box: tuple[float, ...]) -> list[tuple[float, float]]:
    x0, y0, x1, y1 = box
    return [(x0, y1), (x1, y1), (x1, y0), (x0, y0)]


class PushTPhysics:
    """The agent and the block, starting in a `state` as the env observes it.

    There is no friction, and the block stops as soon as nothing pushes it. `position` and `velocity` are the
    agent's.
    """

    def __init__(self, state: Sequence[float], walls: bool = True) -> None:
        self.space = pymunk.Space()
        self.space.damping = 0.0
        if walls:
            near, far = geometry.WALL_NEAR, geometry.WALL_FAR
            a, b, c, d = (near, far), (near, near), (far, near), (far, far)
            for start, end in [(a, b), (b, c), (c, d), (a, d)]:
                self.space.add(pymunk.Segment(self.space.static_body, start, end, WALL_RADIUS))

        # The original gives the stem the bar's moment, and the public data depends on it.
        self.block = pymunk.Body(_MASS, 2 * pymunk.moment_for_poly(_MASS, _vertices(BAR)))
        self.block.center_of_gravity = CENTER_OF_GRAVITY.real, CENTER_OF_GRAVITY.imag
        self.agent = pymunk.Body(body_type=pymunk.Body.KINEMATIC)

        # Where and in which order bodies enter decides the order in which contacts are solved, which shows
        # when the block is jammed against a wall. On pymunk 7.4, this gives the order of the original on 6.
        self.block.position, self.agent.position = (256, 300), (256, 400)
        self.space.add(self.block, *(pymunk.Poly(self.block, _vertices(box)) for box in (BAR, STEM)))
        self.space.add(self.agent, pymunk.Circle(self.agent, AGENT_RADIUS))
        self.agent.position = state[0], state[1]
        self.block.angle = state[4]  # first, since it turns the body about its centre of gravity
        self.block.position = state[2], state[3]

        self._contacts = ContactCounter(self.block)  # nothing else collides
        self.space.step(TIMESTEP)  # moves nothing, but finds any overlap to undo in the first step
        self.position, self.velocity = complex(state[0], state[1]), 0j

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # pymunk frees a space by callbacks, and Ctrl-C in one of those would leave pointers to freed memory.
        if not is_exiting():  # or this module's names may be gone
            with HeldInterrupts():
                vars(self).pop("space", None)

    def step(self, target: complex) -> int:
        """Pull the agent towards `target`, and return the mean contact points in a substep, rounded up."""
        position, velocity, agent, advance = self.position, self.velocity, self.agent, self.space.step
        for _ in range(SUBSTEPS):
            velocity = next_velocity(position, velocity, target)
            agent.velocity = velocity.real, velocity.imag
            advance(TIMESTEP)
            self._contacts.add()
            position += velocity * TIMESTEP
        self.position, self.velocity = position, velocity
        return math.ceil(self._contacts.take() / SUBSTEPS)

    def block_pose(self) -> tuple[float, float, float]:
        return *self.block.position, self.block.angle
