"""A planning policy: choose a push, go round to its start, make it, and look again."""

import cmath
import collections
from typing import Protocol

import numpy as np

from envwrap.backends.pusht.geometry import SIDE
from envwrap.backends.pusht.paths import _simulate_agent, nearest_clear_point, route, targets_for_path
from envwrap.backends.pusht.physics import SUBSTEPS, PushTPhysics
from envwrap.backends.pusht.pushes import Push, in_arena, ranked_pushes
from envwrap.core.arrays import Floats

_TRAVEL_SPEED, _CAREFUL_SPEED, _PUSH_SPEED = 280.0, 90.0, 150.0  # pixels a second
_SHORTEST_PUSH = 0.15  # seconds
# Pixels from where the plan expects the agent: from which it steers back, and from which it plans again.
_NUDGED, _OFF_COURSE = 0.5, 20.0


class _TrueState(Protocol):
    """What the expert reads of the env."""

    physics: PushTPhysics
    goal: tuple[float, ...]


class PushTExpert:
    """Returns the next action when called. It reads the true state, so it works with any observation.

    `repeat` is the number of steps for which each action is held. `speed` multiplies that of all its moves.
    After a nudge it steers back to its path. A reset or a larger push makes it plan again.
    """

    def __init__(self, env: _TrueState, repeat: int, speed: float = 1.0) -> None:
        self._env, self._hold, self._speed = env, repeat * SUBSTEPS, speed
        # For each step: the target, and where it leaves the agent.
        self._plan: collections.deque[tuple[complex, complex]] = collections.deque()
        self._physics = env.physics  # a reset replaces it
        self._expected = 0j

    def __call__(self) -> Floats:
        physics = self._env.physics
        error = abs(physics.position - self._expected)
        if physics is not self._physics or error > _OFF_COURSE or not self._plan:
            self._physics, error = physics, 0.0
            legs = [(point, seconds / self._speed) for point, seconds in self._plan_legs()]
            path = targets_for_path(physics.position, physics.velocity, legs, self._hold)
            self._plan = collections.deque(zip(*path, strict=True))
        target, self._expected = self._plan.popleft()
        if error > _NUDGED:  # a new plan would back away from the block first, and so never push under noise
            target = self._target_to_reach(self._expected)
        return np.array([target.real, target.imag]).clip(0, SIDE)

    def _target_to_reach(self, end: complex) -> complex:
        """Return the target that leaves the agent at `end` after one step. Its motion is linear in that."""
        position, velocity = self._physics.position, self._physics.velocity
        at_zero, at_one = _simulate_agent(position, velocity, np.array([[0.0, 1.0]]), self._hold)[-1]
        return complex((end - at_zero) / (at_one - at_zero))

    def _plan_legs(self) -> list[tuple[complex, float]]:
        """Return the (point, seconds) legs of the best push that the agent can reach.

        If it can reach none, the one leg backs away from the block.
        """
        agent, block = self._physics.position, self._physics.block_pose()
        origin, turn = complex(*block[:2]), cmath.rect(1, block[2])
        local = (agent - origin) / turn
        clear = nearest_clear_point(local)
        for push in ranked_pushes(agent, block, self._env.goal):
            start = nearest_clear_point(push.start)
            if way := route(clear, start, lambda points: in_arena(origin + points * turn, 2)):
                return [(origin + point * turn, time) for point, time in _timed_legs(local, way, push)]
        return [(origin + clear * turn, _SHORTEST_PUSH)]


def _timed_legs(agent: complex, way: list[complex], push: Push) -> list[tuple[complex, float]]:
    """Return (point, seconds) legs from the agent, along `way`, to the end of a push."""
    speeds = [_CAREFUL_SPEED, *[_TRAVEL_SPEED] * (len(way) - 1), _CAREFUL_SPEED]
    stretches = zip([agent, *way], [*way, push.start], speeds, strict=True)
    legs = [(end, abs(end - start) / speed + 0.01) for start, end, speed in stretches]
    return [*legs, (push.start + push.direction * push.length, push.length / _PUSH_SPEED + _SHORTEST_PUSH)]
