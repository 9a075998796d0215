"""An episode: a seed's scene, and the actions taken in it."""

import contextlib

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.ravens.client import Client
from envwrap.backends.ravens.goals import Progress
from envwrap.backends.ravens.layout import Layout, NoRoom
from envwrap.backends.ravens.motions import MOTIONS
from envwrap.backends.ravens.objects.colors import palette
from envwrap.backends.ravens.poses import Pose, Y, from_vector
from envwrap.backends.ravens.settings import Settings
from envwrap.backends.ravens.specs import Spec
from envwrap.backends.ravens.world import MotionFailed, World

_SCENE, _WORDING, _ORACLE = range(3)  # streams of one seed, so that none disturbs another
_ATTEMPTS = 200
_INLET = np.array([0.5, -0.25, 0.1])


def draw_layout(spec: Spec, settings: Settings, seed: int) -> Layout:
    random = np.random.default_rng([seed, _SCENE])
    for _ in range(_ATTEMPTS):
        layout = Layout(random, settings.mode, palette(spec.colors, settings.mode), settings.assets)
        with contextlib.suppress(NoRoom):
            spec.scene(layout)
            return layout
    raise RuntimeError(f"The objects did not fit on the table in {_ATTEMPTS} attempts.")


class Episode:
    def __init__(self, client: Client, spec: Spec, settings: Settings, seed: int, with_looks: bool) -> None:
        self.spec, self.seed = spec, seed
        self.layout = layout = draw_layout(spec, settings, seed)
        self.world = World(client, layout, spec.motion == "push", settings.hz, with_looks)
        self.progress = Progress(layout.goals)
        self.max_steps = layout.max_steps or spec.max_steps
        self.actions: list[Floats] = []
        self.failure = ""
        wording = np.random.default_rng([seed, _WORDING]).integers(
            len(settings.instructions), size=len(layout.goals)
        )
        self._instructions: list[str] = [
            settings.instructions[k].format_map(goal.words)
            for k, goal in zip(wording, layout.goals, strict=True)
        ]
        self._instructions.append("the task is done")
        self._waiting = list(layout.arrivals)
        self._deliver()
        self.world.settle()
        self._as_left = self.world.vectors()

    @property
    def instruction(self) -> str:
        return self._instructions[-1 if self.progress.success else self.progress.met]

    def poses(self) -> list[Pose]:
        return [from_vector(vector) for vector in self.world.vectors().tolist()]

    def oracle_random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, _ORACLE, len(self.actions)])

    def act(self, action: Floats) -> float:
        """Takes the two poses as rows, and returns the reward."""
        self.actions.append(action)
        if not np.array_equal(self.world.vectors(), self._as_left):
            self.world.wake()  # someone has moved things through PyBullet
        try:
            MOTIONS[self.spec.motion](self.world, *map(from_vector, action))
        except MotionFailed as error:
            self.failure = str(error)
            return 0.0
        self.world.settle()
        reward = self.progress.update(self.poses())
        if self.layout.arrivals and not self.progress.success:
            if not self._waiting:
                self.failure = "no boxes are left"
            self._deliver()
            self.world.settle()
        self._as_left = self.world.vectors()
        return reward

    def _deliver(self) -> None:
        """The next box arrives once its half of the table is clear."""
        if self._waiting and not any(-0.5 <= y <= 0 for y in self.world.vectors()[self.layout.arrivals, Y]):
            index = self._waiting.pop(0)
            self.world.put(index, self.layout.pose_of(index)._replace(position=_INLET))
