"""A planning policy: choose a push, go round to its start, make it, and look again."""

import cmath
import collections
from typing import Any

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.pusht.paths import backed_off, follow, route
from envwrap.backends.pusht.physics import SUBSTEPS
from envwrap.backends.pusht.pushes import Push, in_arena, ranked_pushes

_TRAVEL_SPEED, _CAREFUL_SPEED, _PUSH_SPEED = 280.0, 90.0, 150.0  # pixels a second
_SHORTEST_PUSH = 0.15  # seconds
_OFF_COURSE = 0.5


class Expert:
    """It reads the true state, so it works with any observation. A reset or a nudge makes it plan again."""

    def __init__(self, env: Any, repeat: int) -> None:
        self._env, self._hold = env, repeat * SUBSTEPS
        self._plan: collections.deque[tuple[complex, complex]] = collections.deque()
        self._table: Any = None
        self._expected = 0j

    def __call__(self) -> Floats:
        table = self._env.table
        if not self._plan or table is not self._table or abs(table.position - self._expected) > _OFF_COURSE:
            self._table = table
            self._plan = collections.deque(
                zip(*follow(table.position, table.velocity, self._legs(), self._hold), strict=True)
            )
        target, self._expected = self._plan.popleft()
        return np.array([target.real, target.imag])

    def _legs(self) -> list[tuple[complex, float]]:
        agent, (x, y, angle) = self._table.position, self._env.block_pose
        origin, turn = complex(x, y), cmath.rect(1, angle)
        local = (agent - origin) / turn
        clear = backed_off(local)
        for push in ranked_pushes(agent, self._env.block_pose, self._env.goal):
            way = route(clear, backed_off(push.start), lambda points: in_arena(origin + points * turn, 2))
            if way:
                return [(origin + point * turn, seconds) for point, seconds in _timed(local, way, push)]
        return [(origin + clear * turn, _SHORTEST_PUSH)]


def _timed(agent: complex, way: list[complex], push: Push) -> list[tuple[complex, float]]:
    speeds = [_CAREFUL_SPEED, *[_TRAVEL_SPEED] * (len(way) - 1), _CAREFUL_SPEED]
    stretches = zip([agent, *way], [*way, push.start], speeds, strict=True)
    legs = [(end, abs(end - start) / speed + 0.01) for start, end, speed in stretches]
    return [*legs, (push.start + push.direction * push.length, push.length / _PUSH_SPEED + _SHORTEST_PUSH)]
