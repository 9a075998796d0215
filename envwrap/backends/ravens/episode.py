"""One Ravens episode: a seed's scene, and the actions taken in it."""

import contextlib

import numpy as np

from envwrap.backends.ravens.client import BulletClient
from envwrap.backends.ravens.goals import GoalProgress
from envwrap.backends.ravens.layout import Layout, NoRoomError
from envwrap.backends.ravens.motions import MOTIONS
from envwrap.backends.ravens.options import RavensOptions
from envwrap.backends.ravens.task_table import RavensTaskDef
from envwrap.backends.ravens.world import MotionError, RavensWorld
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose, Y, pose_from_vector

_SCENE, _WORDING, _EXPERT = range(3)  # separate random streams of one seed
_ATTEMPTS = 200
_INLET = np.array([0.5, -0.25, 0.1])  # where the next box for the pallet appears


def sample_layout(task: RavensTaskDef, options: RavensOptions, seed: int) -> Layout:
    """Return a task's starting scene for a seed, trying again whenever the objects do not fit."""
    random = np.random.default_rng([seed, _SCENE])
    for _ in range(_ATTEMPTS):
        layout = Layout(random, options.mode, task.colors, options.assets)
        with contextlib.suppress(NoRoomError):
            task.scene(layout)
            return layout
    raise RuntimeError(f"The objects did not fit on the table in {_ATTEMPTS} attempts.")


class RavensEpisode:
    """An episode's physics, score and instructions. Its seed and actions determine it exactly."""

    def __init__(
        self, client: BulletClient, task: RavensTaskDef, options: RavensOptions, seed: int, with_visuals: bool
    ) -> None:
        self.task, self.seed = task, seed
        self.layout = layout = sample_layout(task, options, seed)
        self.world = RavensWorld(client, layout, task.motion == "push", options.hz, with_visuals)
        self.progress = GoalProgress(layout.goals)
        self.max_steps = layout.max_steps or task.max_steps
        self.actions: list[Floats] = []
        self.failure = ""  # why the episode has failed, if it has
        templates, random = options.instructions, np.random.default_rng([seed, _WORDING])
        choices = zip(random.integers(len(templates), size=len(layout.goals)), layout.goals, strict=True)
        self._instructions: list[str] = [templates[k].format_map(goal.words) for k, goal in choices]
        self._instructions.append("the task is done")
        self._waiting = list(layout.arrivals)
        if self._waiting:
            self._deliver_next_box()
        self.world.settle()
        self._poses_after_step = self.world.pose_vectors()

    @property
    def instruction(self) -> str:
        """The instruction for the current goal."""
        return self._instructions[-1 if self.progress.success else self.progress.met]

    def poses(self) -> list[Pose]:
        """Return each object's pose, in the layout's order."""
        return [pose_from_vector(vector) for vector in self.world.pose_vectors().tolist()]

    def expert_random(self) -> np.random.Generator:
        """Return a generator that depends only on the seed and the step, so the expert has no state."""
        return np.random.default_rng([self.seed, _EXPERT, len(self.actions)])

    def step(self, action: Floats) -> float:
        """Run the motion for a (2, 7) array of poses, let the objects settle, and return the reward."""
        self.actions.append(action)
        if not np.array_equal(self.world.pose_vectors(), self._poses_after_step):
            self.world.wake()  # the user has moved objects through PyBullet
        try:
            MOTIONS[self.task.motion](self.world, *map(pose_from_vector, action))
        except MotionError as error:
            self.failure = str(error)
            return 0.0
        self.world.settle()
        reward = self.progress.update(self.poses())
        if self.layout.arrivals and not self.progress.success:
            if self._waiting:
                self._deliver_next_box()
            else:
                self.failure = "no boxes are left"
            self.world.settle()
        self._poses_after_step = self.world.pose_vectors()
        return reward

    def _deliver_next_box(self) -> None:
        """Bring the next box for the pallet onto the table, if that half of the table is clear."""
        box_ys = self.world.pose_vectors()[self.layout.arrivals, Y]
        if not ((box_ys >= -0.5) & (box_ys <= 0)).any():
            index = self._waiting.pop(0)
            self.world.move_object(index, self.layout.pose_of(index).with_position(_INLET))
