"""Rewards and observations of the most used DMC domains, as kernels. Tests hold them equal to dm_control's."""
