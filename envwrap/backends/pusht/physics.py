"""PushT's bodies, in pymunk."""

from collections.abc import Sequence
from typing import Any

import pymunk

from envwrap.backends.pusht.geometry import (
    AGENT_RADIUS,
    BAR,
    CENTER_OF_GRAVITY,
    STEM,
    WALL_FAR,
    WALL_NEAR,
    WALL_RADIUS,
)

TIMESTEP = 0.01
SUBSTEPS = 10
_STIFFNESS, _DAMPING = 100, 20
_MASS = 1


def steered(position: Any, velocity: Any, target: Any) -> Any:
    """The agent's velocity for the next substep. Nothing else ever acts on it."""
    return velocity + (_STIFFNESS * (target - position) - _DAMPING * velocity) * TIMESTEP


def _vertices(box: tuple[float, ...]) -> list[tuple[float, float]]:
    x0, y0, x1, y1 = box
    return [(x0, y1), (x1, y1), (x1, y0), (x0, y0)]


class Table:
    """There is no friction, and a body stops as soon as nothing pushes it."""

    def __init__(self, state: Sequence[float], walls: bool = True) -> None:
        self.space = pymunk.Space()
        self.space.damping = 0.0
        near, far = WALL_NEAR, WALL_FAR
        ends = [
            ((near, far), (near, near)),
            ((near, near), (far, near)),
            ((far, near), (far, far)),
            ((near, far), (far, far)),
        ]
        self.space.add(*(pymunk.Segment(self.space.static_body, a, b, WALL_RADIUS) for a, b in ends if walls))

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

        self._points = 0
        if walls:
            self.space.on_collision(post_solve=self._count_points)
        self.space.step(TIMESTEP)  # moves nothing, but finds any overlap to undo in the first step
        self.position, self.velocity = complex(state[0], state[1]), 0j

    def _count_points(self, arbiter: pymunk.Arbiter, *_: Any) -> None:
        self._points += len(arbiter.contact_point_set.points)

    def step(self, target: complex) -> int:
        """One control step. Returns the mean number of contact points in a substep, rounded up."""
        self._points = 0
        position, velocity, agent, advance = self.position, self.velocity, self.agent, self.space.step
        for _ in range(SUBSTEPS):
            velocity = steered(position, velocity, target)
            agent.velocity = velocity.real, velocity.imag
            advance(TIMESTEP)
            position += velocity * TIMESTEP
        self.position, self.velocity = position, velocity
        return -(-self._points // SUBSTEPS)

    def block_pose(self) -> tuple[float, float, float]:
        return *self.block.position, self.block.angle
