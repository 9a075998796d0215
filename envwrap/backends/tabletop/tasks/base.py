"""The base class of the tabletop tasks."""

import abc
from collections.abc import Iterator, Sequence

import numpy as np

from envwrap.backends.tabletop.bodies import BodyBuilder
from envwrap.backends.tabletop.waypoints import Waypoint
from envwrap.backends.tabletop.world import TabletopWorld

Random = np.random.Generator


class TabletopTaskDef(abc.ABC):
    """A task's objects, goal, instructions and waypoints. It has no state: the world holds all of that."""

    instructions: Sequence[str]
    """Ways to state the goal, with `{}` for the variation's name. Or override `descriptions`."""
    variation_names: Sequence[str] = ("",)
    pause = 0.2
    """How long the expert waits for success after its last waypoint, in seconds."""

    @abc.abstractmethod
    def build(self, arena: BodyBuilder) -> None:
        """Add the task's bodies to the model."""

    @abc.abstractmethod
    def reset_scene(self, world: TabletopWorld, random: Random) -> None:
        """Place and colour the bodies for a new episode of `world.variation`."""

    @abc.abstractmethod
    def succeeded(self, world: TabletopWorld) -> bool:
        """Return whether the goal is met in the current state."""

    @abc.abstractmethod
    def waypoints(self, world: TabletopWorld) -> Iterator[Waypoint]:
        """Yield the expert's waypoints. Each is computed when the one before has been reached."""

    def descriptions(self, variation: int) -> list[str]:
        """Return a variation's instructions. The first is `lang_goal`."""
        return [template.format(self.variation_names[variation]) for template in self.instructions]

    def show_outcome(self, world: TabletopWorld, success: bool) -> None:  # noqa: B027
        """Update whatever shows the outcome, such as a light."""
