"""Importing this raises ImportError in the light install. The parts that it lacks import this first."""

from envwrap.core.extras import FULL_INSTALL_NEEDED, is_light_install

if is_light_install():
    raise ImportError(FULL_INSTALL_NEEDED)
