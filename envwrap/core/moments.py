"""The mean and variance of samples that arrive in groups."""

from envwrap.core.arrays import Floats


def merge_moments(
    mean: Floats, var: Floats, count: float, new_mean: Floats, new_var: Floats | float, new_count: int
) -> tuple[Floats, Floats]:
    """Return the mean and variance of two groups of samples taken together."""
    share = new_count / (count + new_count)
    shift = new_mean - mean
    return mean + shift * share, (var + shift * shift * share) * (1 - share) + new_var * share
