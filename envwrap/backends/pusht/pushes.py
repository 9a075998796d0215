"""What a straight push does to the block, and which push to make next.

The block stops with the agent, so a push's effect in the block's own frame is the same wherever it lies.
Poses here are of the centre of gravity, about which it mostly turns.
"""

import cmath
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.pusht import geometry
from envwrap.backends.pusht.geometry import CENTER_OF_GRAVITY, OUTLINE, SIDE, WALL_FAR, WALL_NEAR, Points
from envwrap.backends.pusht.physics import TIMESTEP, PushTPhysics
from envwrap.core.arrays import Floats

_STANDOFF = geometry.AGENT_RADIUS + 2.0  # of a push's start from the block
_SPACING = 7.5  # between starts, along the block's outline
_SLANTS = (0.0, -0.6, 0.6)  # radians from the normal
# The lengths of push that are tried.
_LENGTHS = np.cumsum(np.geomspace(0.3, 9.0, 44)) + _STANDOFF - geometry.AGENT_RADIUS - 0.3
_LONGEST_SUBSTEP = 1.0  # pixels, while a push is simulated
_TURNING_RADIUS = 55.0  # turns an angle into a distance
_CLOSE_ENOUGH = 0.9  # pixels from the goal
_BEAM, _DEPTH = 16, 3  # the search keeps this many sequences, of up to this many pushes


class PushEffects(NamedTuple):
    """How each push moves the block, in its frame. An approach is a start and a direction."""

    starts: Points  # (approaches,)
    directions: Points  # (approaches,)
    shifts: Points  # of the centre of gravity: (approaches, lengths)
    turns: Floats  # (approaches, lengths)


class Push(NamedTuple):
    """A straight move of the agent, in the block's frame."""

    start: complex
    direction: complex
    length: float


def _approaches() -> list[tuple[complex, complex]]:
    """Return the start and direction of each push that is tried, all around the block."""
    approaches = []
    for a, b in zip(OUTLINE, np.roll(OUTLINE, -1), strict=True):
        inward, count = 1j * (b - a) / abs(b - a), round(abs(b - a) / _SPACING)
        for along in np.linspace(0.02, 0.98, count + 1):
            start = a + (b - a) * along - inward * _STANDOFF
            if geometry.distance_to_block(np.array(start)) > _STANDOFF - 0.01:  # not in an inner corner
                approaches += [(start, inward * cmath.rect(1, slant)) for slant in _SLANTS]
    return approaches


def _simulate_push(start: complex, direction: complex) -> list[tuple[complex, float]]:
    """Return the block's shift and turn after each of `_LENGTHS`, for one approach."""
    physics, effects = PushTPhysics([start.real, start.imag, 0, 0, 0], walls=False), []
    for stretch in np.diff(_LENGTHS, prepend=0):
        substeps = math.ceil(stretch / _LONGEST_SUBSTEP)
        velocity = direction * stretch / substeps / TIMESTEP
        physics.agent.velocity = velocity.real, velocity.imag
        for _ in range(substeps):
            physics.space.step(TIMESTEP)
        center, angle = _center_and_angle(physics.block_pose())
        effects.append((center - CENTER_OF_GRAVITY, angle))
    return effects


@functools.cache
def _push_effects() -> PushEffects:
    """Simulate every push, once in a process."""
    approaches = _approaches()
    effects = np.array([_simulate_push(*approach) for approach in approaches])
    starts, directions = np.array(approaches).T
    return PushEffects(starts, directions, effects[..., 0].copy(), effects[..., 1].real.copy())


def _center_and_angle(pose: Sequence[float]) -> tuple[complex, float]:
    """Return a pose's centre of gravity and its angle."""
    return complex(pose[0], pose[1]) + CENTER_OF_GRAVITY * cmath.rect(1, pose[2]), pose[2]


def _max_norm(points: Points, middle: float) -> Floats:
    """Return the greater of the distances in x and in y from (middle, middle)."""
    return np.asarray(np.maximum(abs(points.real - middle), abs(points.imag - middle)))


def in_arena(points: Points, margin: float) -> NDArray[np.bool_]:
    """Return which points lie at least `margin` inside the arena."""
    return _max_norm(points, SIDE / 2) <= SIDE / 2 - margin


def _steps_left(centers: Points, angles: Floats) -> Floats:
    """Guess the steps needed to undo offsets from the goal.

    Long pushes cover the distance, and then each push halves what is left.
    """
    error = np.hypot(abs(centers), _TURNING_RADIUS * (angles - math.tau * np.round(angles / math.tau)))
    return np.asarray(error / 6 + 14 * np.log(np.maximum(error / _CLOSE_ENOUGH, 1)))


def _overhang(centers: Points, angles: Floats) -> Floats:
    """Return how far the block would stick into a wall."""
    corners = centers[..., None] + (OUTLINE - CENTER_OF_GRAVITY) * np.exp(1j * angles)[..., None]
    reach: Floats = _max_norm(corners, (WALL_NEAR + WALL_FAR) / 2).max(-1)
    return np.maximum(reach - (WALL_FAR - WALL_NEAR) / 2, 0)


def ranked_pushes(agent: complex, block: Sequence[float], goal: Sequence[float]) -> list[Push]:
    """Return the first pushes of the quickest sequences that a beam search finds, best first."""
    pushes, (goal_center, goal_angle) = _push_effects(), _center_and_angle(goal)
    centers, angles = (np.array([part]) for part in _center_and_angle(block))
    agents, spent = np.array([agent]), np.zeros(1)
    firsts: NDArray[np.intp] | None = None  # each sequence's first approach and length
    found: dict[tuple[int, int], float] = {}  # the best score of each first push
    for _ in range(_DEPTH):
        turned = np.exp(1j * angles)[:, None]
        starts = centers[:, None] + (pushes.starts - CENTER_OF_GRAVITY) * turned
        ends = starts[..., None] + (pushes.directions * turned)[..., None] * _LENGTHS
        new_centers = centers[:, None, None] + pushes.shifts * turned[..., None]
        new_angles = angles[:, None, None] + pushes.turns
        # In steps of the env: a pause, the way to the start, and the push.
        costs = (spent[:, None] + 4 + abs(starts - agents[:, None]) / 20)[..., None] + _LENGTHS / 14
        totals = costs + _steps_left(new_centers - goal_center, new_angles - goal_angle)
        totals[~(in_arena(starts, 8)[..., None] & in_arena(ends, 8))] = np.inf

        # The best length of each approach, and then the best of those.
        nodes, approaches = np.indices(starts.shape)
        best = nodes, approaches, totals.argmin(-1)
        scores = totals[best] + _overhang(new_centers[best], new_angles[best])
        kept = np.unravel_index(np.argsort(scores, axis=None, kind="stable")[:_BEAM], scores.shape)
        chosen = tuple(index[kept] for index in best)
        centers, angles, agents, spent = new_centers[chosen], new_angles[chosen], ends[chosen], costs[chosen]
        firsts = np.stack(chosen[1:], axis=1) if firsts is None else firsts[chosen[0]]
        for first, score in zip(map(tuple, firsts.tolist()), scores[kept].tolist(), strict=True):
            found[first] = min(found.get(first, math.inf), score)
    order = sorted(found, key=found.__getitem__)
    return [Push(pushes.starts[i], pushes.directions[i], _LENGTHS[length]) for i, length in order]
