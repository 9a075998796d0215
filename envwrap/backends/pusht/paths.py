"""Routes for the agent around the block, and the targets that make it follow one."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.pusht.geometry import AGENT_RADIUS, OUTLINE, SIDE, Points, distance_to_block
from envwrap.backends.pusht.physics import TIMESTEP, next_velocity

_CLEARANCE = AGENT_RADIUS + 5.0  # of the agent's centre from the block, while it travels
# Points just outside the block's outer corners, in its frame.
_OUTWARDS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, 1 + 1j, -1 + 1j, -1 + 1j])
_WAYPOINTS = OUTLINE[[0, 1, 2, 4, 5, 7]] + (AGENT_RADIUS + 9.0) * _OUTWARDS
_DIRECTIONS = np.exp(1j * np.linspace(0, math.tau, 32, endpoint=False))
_SMOOTHING = 0.05  # the cost of a change of target
_FINAL_WEIGHT = 30.0  # of the last substeps, so that the agent ends on the spot


def nearest_clear_point(point: complex) -> complex:
    """Return the nearest point that is clear of the block. Both are in the block's frame."""
    for distance in np.arange(0.0, 60.0, 2.0):
        ring = point + distance * _DIRECTIONS
        gaps = distance_to_block(ring)
        if gaps.max() > _CLEARANCE + 1:
            break
    return complex(ring[gaps.argmax()])


def route(
    start: complex, end: complex, reachable: Callable[[Points], NDArray[np.bool_]]
) -> list[complex] | None:
    """Return the shortest way between two clear points in the block's frame, or None if there is none.

    It may pass those of the block's corners for which `reachable` is true.
    """
    points = np.array([start, end, *_WAYPOINTS[reachable(_WAYPOINTS)]])
    along = np.linspace(0, 1, 100)
    segments = points[:, None, None] * (1 - along) + points[None, :, None] * along
    is_clear = distance_to_block(segments).min(-1) >= _CLEARANCE
    lengths = np.where(is_clear, abs(points[:, None] - points), np.inf)
    # Bellman-Ford: each point's distance to the end, and the point that comes after it.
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


def _simulate_agent(position: Any, velocity: Any, targets: NDArray[Any], hold: int) -> NDArray[Any]:
    """Return the agent's position after each substep, with each target held for `hold` substeps.

    It takes one agent, or arrays of several.
    """
    positions = []
    for target in np.repeat(targets, hold, axis=0):
        velocity = next_velocity(position, velocity, target)
        position = position + velocity * TIMESTEP
        positions.append(position)
    return np.array(positions)


def targets_for_path(
    position: complex, velocity: complex, legs: Sequence[tuple[complex, float]], hold: int
) -> tuple[Points, Points]:
    """Return targets that take the agent through (point, seconds) legs to a rest, and where each leaves it.

    Each target is held for `hold` substeps. The agent's motion is linear in them, so this is least squares.
    """
    times = np.array([0.0, *itertools.accumulate(seconds for _, seconds in legs)])
    steps = max(math.ceil(times[-1] / TIMESTEP / hold) + 1, 2)
    substep_times = np.linspace(0, times[-1] * steps / (steps - 0.7), steps * hold + 1)[1:]
    wanted = np.interp(substep_times, times, [position, *(point for point, _ in legs)])
    coasting = _simulate_agent(position, velocity, np.zeros(steps), hold)
    effects = _simulate_agent(np.zeros(steps), np.zeros(steps), np.eye(steps), hold)
    weights = np.ones(steps * hold)
    weights[-hold // 3 :] = _FINAL_WEIGHT
    changes = _SMOOTHING * np.diff(np.eye(steps), axis=0)
    normal = (effects.T * weights) @ effects + changes.T @ changes
    solution = np.linalg.solve(normal, (effects.T * weights) @ (wanted - coasting))
    targets = solution.real.clip(0, SIDE) + 1j * solution.imag.clip(0, SIDE)
    return targets, (coasting + effects @ targets)[hold - 1 :: hold]
