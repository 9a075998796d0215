"""What a straight push does to the block, and which push to make next.

The block stops with the agent, so a push's effect in the block's own frame is the same wherever it lies.
Poses here are of the centre of gravity, about which it mostly turns.
"""

import cmath
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.pusht.geometry import (
    AGENT_RADIUS,
    CENTER_OF_GRAVITY,
    OUTLINE,
    SIDE,
    WALL_FAR,
    WALL_NEAR,
    distance_to_block,
)
from envwrap.backends.pusht.physics import TIMESTEP, Table

STANDOFF = AGENT_RADIUS + 2.0  # of a push's start from the block
_SPACING = 7.5
_SLANTS = (0.0, -0.6, 0.6)  # radians from the normal
_LENGTHS = np.cumsum(np.geomspace(0.3, 9.0, 44)) + STANDOFF - AGENT_RADIUS - 0.3
_LONGEST_SUBSTEP = 1.0
_RADIUS = 55.0  # turns an angle into a distance
_CLOSE_ENOUGH = 0.9
_BEAM, _DEPTH = 16, 3


class Pushes(NamedTuple):
    """By way of pushing, and by length."""

    starts: NDArray[Any]
    directions: NDArray[Any]
    shifts: NDArray[Any]
    turns: NDArray[Any]


class Push(NamedTuple):
    """In the block's frame."""

    start: complex
    direction: complex
    length: float


def _ways() -> list[tuple[complex, complex]]:
    ways = []
    for a, b in zip(OUTLINE, np.roll(OUTLINE, -1), strict=True):
        inward, count = 1j * (b - a) / abs(b - a), round(abs(b - a) / _SPACING)
        for along in np.linspace(0.02, 0.98, count + 1):
            ways += [
                (a + (b - a) * along - inward * STANDOFF, inward * cmath.rect(1, slant)) for slant in _SLANTS
            ]
    return [way for way in ways if distance_to_block(np.array(way[0])) > STANDOFF - 0.01]


def _effects(start: complex, direction: complex) -> list[tuple[complex, float]]:
    table, effects = Table([start.real, start.imag, 0, 0, 0], walls=False), []
    for stretch in np.diff(_LENGTHS, prepend=0):
        substeps = math.ceil(stretch / _LONGEST_SUBSTEP)
        velocity = direction * stretch / substeps / TIMESTEP
        table.agent.velocity = velocity.real, velocity.imag
        for _ in range(substeps):
            table.space.step(TIMESTEP)
        center, angle = center_of(table.block_pose())
        effects.append((center - CENTER_OF_GRAVITY, angle))
    return effects


@functools.cache
def _all_pushes() -> Pushes:
    ways = _ways()
    effects = np.array([_effects(*way) for way in ways])
    return Pushes(*np.array(ways).T, effects[..., 0].copy(), effects[..., 1].real.copy())  # type: ignore[call-arg]


def center_of(pose: Any) -> tuple[complex, float]:
    return complex(pose[0], pose[1]) + CENTER_OF_GRAVITY * cmath.rect(1, pose[2]), pose[2]


def in_arena(points: Any, margin: float) -> Any:
    return np.maximum(abs(points.real - SIDE / 2), abs(points.imag - SIDE / 2)) <= SIDE / 2 - margin


def _steps_left(centers: Any, angles: Any) -> Any:
    """A guess from the goal's offsets: long pushes cover the distance, and each push halves the rest."""
    error = np.hypot(abs(centers), _RADIUS * (angles - math.tau * np.round(angles / math.tau)))
    return error / 6 + 14 * np.log(np.maximum(error / _CLOSE_ENOUGH, 1))


def _overhang(centers: Any, angles: Any) -> Any:
    """How far the block would stick into a wall."""
    corners = centers[..., None] + (OUTLINE - CENTER_OF_GRAVITY) * np.exp(1j * angles)[..., None]
    reach = np.maximum(
        abs(corners.real - (WALL_NEAR + WALL_FAR) / 2), abs(corners.imag - (WALL_NEAR + WALL_FAR) / 2)
    )
    return np.maximum(reach.max(-1) - (WALL_FAR - WALL_NEAR) / 2, 0)


def ranked_pushes(agent: complex, block: Any, goal: Any) -> list[Push]:
    """The first pushes of the quickest sequences that a beam search finds, best first."""
    pushes, (goal_center, goal_angle) = _all_pushes(), center_of(goal)
    centers, angles = (np.array([part]) for part in center_of(block))
    agents, spent = np.array([agent]), np.zeros(1)
    firsts: Any = None
    found: dict[tuple[int, int], float] = {}
    for _ in range(_DEPTH):
        turned = np.exp(1j * angles)[:, None]
        starts = centers[:, None] + (pushes.starts - CENTER_OF_GRAVITY) * turned
        ends = starts[..., None] + (pushes.directions * turned)[..., None] * _LENGTHS
        new_centers = centers[:, None, None] + pushes.shifts * turned[..., None]
        new_angles = angles[:, None, None] + pushes.turns
        costs = (spent[:, None] + 4 + abs(starts - agents[:, None]) / 20)[..., None] + _LENGTHS / 14
        totals = costs + _steps_left(new_centers - goal_center, new_angles - goal_angle)
        totals[~(in_arena(starts, 8)[..., None] & in_arena(ends, 8))] = np.inf

        # The best length of each way of pushing, and then the best of those.
        nodes, ways = np.indices(starts.shape)
        best = nodes, ways, totals.argmin(-1)
        scores = totals[best] + _overhang(new_centers[best], new_angles[best])
        kept = np.unravel_index(np.argsort(scores, axis=None, kind="stable")[:_BEAM], scores.shape)
        chosen = tuple(index[kept] for index in best)
        centers, angles, agents, spent = new_centers[chosen], new_angles[chosen], ends[chosen], costs[chosen]
        firsts = np.stack(chosen[1:], axis=1) if firsts is None else firsts[chosen[0]]
        for first, score in zip(map(tuple, firsts.tolist()), scores[kept].tolist(), strict=True):
            found[first] = min(found.get(first, math.inf), score)
    order = sorted(found, key=found.__getitem__)
    return [Push(pushes.starts[way], pushes.directions[way], _LENGTHS[length]) for way, length in order]
