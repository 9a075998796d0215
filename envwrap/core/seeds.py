"""Seeds that follow from an env's."""

import hashlib


def policy_seed(seed: int) -> int:
    """Not the env's own, or random actions would repeat the draws that made its starting state."""
    return int.from_bytes(hashlib.sha256(f"policy {seed}".encode()).digest()[:4])
