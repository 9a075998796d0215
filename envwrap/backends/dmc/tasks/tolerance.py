"""The cases of dm_control's `rewards.tolerance` that the compiled tasks use.

`excess` is how far a value lies outside its bounds. If it is 0 or less, the result is 1.
"""

import math

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr


@inline
def in_bounds(value: float, low: float, high: float) -> float:
    return 1.0 if low <= value <= high else 0.0


@inline
def gaussian_tolerance(excess: float, margin: float) -> float:
    """Return a Gaussian of the excess, which is 0.1 at the margin."""
    return math.exp(math.log(0.1) * (max(excess, 0.0) / margin) ** 2)


@inline
def long_tail_tolerance(excess: float, margin: float) -> float:
    """Return a Lorentzian of the excess, which is 0.1 at the margin."""
    return 1.0 / (9.0 * (max(excess, 0.0) / margin) ** 2 + 1.0)


@inline
def reciprocal_tolerance(excess: float, margin: float) -> float:
    """Return a hyperbola of the excess, which is 0.1 at the margin."""
    return 1.0 / (9.0 * max(excess, 0.0) / margin + 1.0)


@inline
def linear_tolerance(excess: float, margin: float, value_at_margin: float) -> float:
    """Return a line that falls with the excess, through `value_at_margin` at the margin, until it is 0."""
    return max(1.0 - max(excess, 0.0) / margin * (1.0 - value_at_margin), 0.0)


@inline
def small_control(m: Ptr, d: Ptr) -> float:
    """Return the factor for small controls: 1 with none, down to 0.8 with every actuator at full."""
    total = 0.0
    for actuator in range(m.nu):
        total += max(1.0 - d.ctrl[actuator] ** 2, 0.0)
    return float((4.0 + total / m.nu) / 5.0)
