"""What the registry knows of a task."""

import abc
from collections.abc import Callable, Mapping
from typing import Any


class TaskSpec(abc.ABC):
    """A way to load a backend, and the defaults of the options that differ between families."""

    name: str
    obs_type: str | None = None  # None leaves the observation as it is
    time_limit: int | None = None
    endless = False  # whether it is known to need a time limit in order to end
    normalize_actions = False
    img_size = (64, 64)
    dict_img_size: tuple[int, int] | None = None  # if `obs_type="dict"` has another default
    render_size = (240, 320)
    demonstration_options: Mapping[str, Any] | None = None
    """Set if the simulator makes its own demonstrations: the options under which it does."""
    observation_options: tuple[str, ...] = ()
    """Its own options that bear on what is observed, and not on the physics, state vector or saved state."""
    window_options: Mapping[str, bool] = {"headless": False}
    """Its options that open a window, with the value that does. A replay or a restore needs no window."""
    needs_own_process = False  # whether a process can hold only one
    listed = True  # False if most installs lack it, or if it needs options to be a task

    @abc.abstractmethod
    def option_names(self) -> list[str] | None:
        """The task's own options, or None if it takes any."""

    @abc.abstractmethod
    def load(self, options: dict[str, Any]) -> Any:
        """A Gymnasium or dm_env environment."""

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Further defaults of `make`'s options, which may depend on those given."""
        return {}

    def check_renderer(self, options: dict[str, Any], renderer: str, obs_type: str | None) -> None:  # noqa: B027
        """Raise if such observations cannot be drawn here, before a slow `load`."""

    def batch_loader(self, options: dict[str, Any]) -> Callable[..., Any] | None:
        """`loader(batch, threads)`, if the backend can run many of these in one process."""
        return None

    def variation_count(self, options: dict[str, Any]) -> int | None:
        """How many values the option `variation` takes, if there is one."""
        return None

    def episode_seeds(self, options: dict[str, Any]) -> range | None:
        """The seeds that the benchmark sets aside for these options, if it does."""
        return None
