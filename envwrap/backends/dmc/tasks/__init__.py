"""Rewards and observations of the most used DMC domains, as kernels."""
