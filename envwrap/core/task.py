"""What the registry knows of a task before its simulator is loaded."""

import abc
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Factory: TypeAlias = Callable[..., Any] | str
"""A callable, or "module:name" to import one when it is needed."""


def keyword_names(function: Callable[..., Any]) -> list[str] | None:
    """Return the names of a function's parameters, or None if it takes any keyword."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_POSITIONAL]


class TaskSpec(abc.ABC):
    """A way to load a task's backend, and the task's defaults for some of `make`'s options.

    The `options` that its methods take are the task's own keywords, not `make`'s.
    """

    name: str

    # Defaults of `make`'s options.
    obs_type: str | None = None  # None leaves the observation as it is
    time_limit: int | None = None
    normalize_actions = False
    img_size = (64, 64)
    dict_img_size: tuple[int, int] | None = None  # if `obs_type="dict"` has another default
    render_size = (240, 320)

    endless = False
    """Whether an episode is known to need a time limit in order to end."""
    expert: Factory | None = None
    """The `expert` of `register`. A built-in task's is `Simulator.expert`."""
    demonstration_options: Mapping[str, Any] | None = None
    """If the simulator makes its own demonstrations: the options under which it does."""
    observation_options: tuple[str, ...] = ()
    """Its options that change only what is observed, so that a replay may change them."""
    window_options: Mapping[str, bool] = {"headless": False}
    """Its options that open a window, with the value that does. A replay or a restore needs no window."""
    changed_defaults: Mapping[str, tuple[Any, Any]] = {}
    """For its options whose default is not how version 0.2.0 behaved: that value, and then the default."""
    needs_own_process = False
    """Whether a process can hold only one env of it."""
    new_to_threads = False
    """Whether 0.1 gave each of a vector env's envs a stack. `workers=0` still does, for its live objects."""
    is_users = False
    """Whether its env comes from the user's code, which may have chosen how it renders."""
    listed = True
    """Whether `names` lists it. Tasks that most installs lack, or that need options, are left out."""

    @abc.abstractmethod
    def option_names(self) -> list[str] | None:
        """Return the names of the task's options, or None if it takes any keyword."""

    def parameter_names(self) -> list[str]:
        """Return the options that the task names, even if it takes any other keyword too."""
        return self.option_names() or []

    @abc.abstractmethod
    def load(self, options: dict[str, Any]) -> Any:
        """Return a new Gymnasium or dm_env environment."""

    def load_for(self, options: dict[str, Any], renderer: str) -> Any:
        """Return what `load` does. An env that renders in its constructor uses this renderer."""
        return self.load(options)

    def defaults(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return further defaults of `make`'s options, which may depend on the task's options."""
        return {}

    def check_renderer(self, options: dict[str, Any], renderer: str, obs_type: str | None) -> None:  # noqa: B027
        """Raise if such observations cannot be rendered on this machine. It comes before a slow `load`."""

    def batch_loader(self, options: dict[str, Any]) -> Callable[..., Any] | None:
        """Return `load(batch, threads)` if one backend can run many of these envs, and None otherwise."""
        return None

    def variation_count(self, options: dict[str, Any]) -> int | None:
        """Return how many values the option `variation` takes, or None if there is no such option."""
        return None

    def episode_seeds(self, options: dict[str, Any]) -> range | None:
        """Return the seeds that the benchmark sets aside for these options, or None if it has none."""
        return None
