"""Seeds that follow from an env's seed."""

import hashlib


def policy_seed(seed: int) -> int:
    """Return the seed for an env's random actions.

    It differs from the env's own, or the actions would repeat the draws that made the starting state.
    """
    return int.from_bytes(hashlib.sha256(f"policy {seed}".encode()).digest()[:4])
