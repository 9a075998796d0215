"""Getting the agent around the block, and the targets that make it follow a path."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.pusht.geometry import AGENT_RADIUS, SIDE, distance_to_block
from envwrap.backends.pusht.physics import TIMESTEP, steered

_CLEARANCE = AGENT_RADIUS + 5.0
_WIDE = AGENT_RADIUS + 9.0
_LANDMARKS = np.array([-60, 60, 60 + 30j, 15 + 120j, -15 + 120j, -60 + 30j]) + _WIDE * np.array(
    [-1 - 1j, 1 - 1j, 1 + 1j, 1 + 1j, -1 + 1j, -1 + 1j]
)
_AROUND = np.exp(1j * np.linspace(0, math.tau, 32, endpoint=False))
_SMOOTHING = 0.05
_FINAL_WEIGHT = 30.0


def backed_off(point: complex) -> complex:
    """The nearest point that is clear of the block, in whose frame both are."""
    for distance in np.arange(0.0, 60.0, 2.0):
        ring = point + distance * _AROUND
        gaps = distance_to_block(ring)
        if gaps.max() > _CLEARANCE + 1:
            break
    return complex(ring[gaps.argmax()])


def route(start: complex, end: complex, reachable: Any) -> list[complex] | None:
    """The shortest way between two clear points, by the block's corners that `reachable` allows."""
    points = np.array([start, end, *_LANDMARKS[reachable(_LANDMARKS)]])
    along = np.linspace(0, 1, 100)
    segments = points[:, None, None] * (1 - along) + points[None, :, None] * along
    lengths = np.where(
        distance_to_block(segments).min(-1) >= _CLEARANCE, abs(points[:, None] - points), np.inf
    )
    to_end, after = lengths[:, 1].copy(), np.ones(len(points), int)
    for _ in points:
        through = lengths + to_end
        better = through.min(1) < to_end - 1e-9
        to_end, after = np.where(better, through.min(1), to_end), np.where(better, through.argmin(1), after)
    if np.isinf(to_end[0]):
        return None
    way = [0]
    while way[-1] != 1:
        way.append(after[way[-1]])
    return [complex(points[index]) for index in way]


def _glide(position: Any, velocity: Any, targets: Any, hold: int) -> NDArray[Any]:
    """The agent's position after each substep."""
    positions = []
    for target in np.repeat(targets, hold, axis=0):
        velocity = steered(position, velocity, target)
        position = position + velocity * TIMESTEP
        positions.append(position)
    return np.array(positions)


def follow(
    position: complex, velocity: complex, legs: Sequence[tuple[complex, float]], hold: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Targets that take the agent through (point, seconds) legs to a rest, and where each leaves it.

    Each target is held for `hold` substeps. The agent is linear in them, so this is least squares.
    """
    times = np.array([0.0, *itertools.accumulate(seconds for _, seconds in legs)])
    steps = max(math.ceil(times[-1] / TIMESTEP / hold) + 1, 2)
    wanted = np.interp(
        np.linspace(0, times[-1] * steps / (steps - 0.7), steps * hold + 1)[1:],
        times,
        [position, *(point for point, _ in legs)],
    )
    coasting = _glide(position, velocity, np.zeros(steps), hold)
    effects = _glide(np.zeros(steps), np.zeros(steps), np.eye(steps), hold)
    weights = np.ones(steps * hold)
    weights[-hold // 3 :] = _FINAL_WEIGHT
    changes = _SMOOTHING * np.diff(np.eye(steps), axis=0)
    normal = (effects.T * weights) @ effects + changes.T @ changes
    solution = np.linalg.solve(normal, (effects.T * weights) @ (wanted - coasting))
    targets = solution.real.clip(0, SIDE) + 1j * solution.imag.clip(0, SIDE)
    return targets, (coasting + effects @ targets)[hold - 1 :: hold]
