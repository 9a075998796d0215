"""The distractions of a backend's envs: their draws, and how an image is made with them."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.distractions import scene_edits
from envwrap.backends.mujoco.distractions.blending import BLEND_JOB, add_background
from envwrap.backends.mujoco.distractions.clips import DecodedClips
from envwrap.backends.mujoco.distractions.generated import GeneratedClips
from envwrap.backends.mujoco.distractions.looks import DRAWS, LOOK, ROLL, walk
from envwrap.backends.mujoco.distractions.scene_edits import SceneEdit
from envwrap.core.batch import EnvId
from envwrap.core.variations import DistractionSettings


class Distractions:
    """A look for each env of a backend.

    Args:
        settings: What varies, and how much.
        floor: The task's own alpha for a floor over a background.
        sims: A batch's `SimPool`, or None for a single env.
    """

    def __init__(self, settings: DistractionSettings, floor: float, sims: Any = None) -> None:
        self._settings, self._tasks_floor = settings, floor
        color, light, camera, background, chosen_floor, _, generated_clips = settings
        self._clips: DecodedClips | GeneratedClips | None = None
        if background:
            self._clips = (
                DecodedClips(background) if isinstance(background, str) else GeneratedClips(generated_clips)
            )
        alpha = (floor if background else 1.0) if chosen_floor is None else chosen_floor
        count = len(sims.table) if sims else 1
        self._use(LOOK.new(count, color=color, light=light, camera=camera, floor=alpha), sims)
        self._playing = [(0, 0)] * count  # each env's clip, and its place in the way there and back
        for index in range(count):
            self._show(index, 0, 0)

    def _use(self, looks: NDArray[np.void], sims: Any) -> None:
        """Make images from these looks: those of a batch's envs, or one."""
        self._looks, self._batch = looks, sims and sims.batch
        self._rows = np.zeros(len(looks), np.int64)
        job = BLEND_JOB.new(looks=looks, rows=self._rows)
        # These views keep the job alive, and are faster to set than the members of a struct.
        self._job = {name: job[name] for name in BLEND_JOB.members}
        self._backgrounds = looks["picture"], looks["side"], looks["window"]
        self._address, job_address = looks.ctypes.data, job.ctypes.data
        self._blend = (
            sims.runner(add_background, job) if sims else lambda: add_background.call(0, 0, 0, job_address)
        )
        self.camera_edit = SceneEdit(scene_edits.move_camera, looks)
        """The edit for depth, segmentation and a camera's matrices."""

    def of_env(self, env_id: int) -> Self:
        """Return a live view of one env of a batch, with which a single env can render."""
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        view._use(self._looks[env_id : env_id + 1], None)
        return view

    # The draws. A single env's id is (), and its look is the first.

    def start(self, env_id: EnvId, generator: np.random.Generator) -> None:
        """Draw an episode's look. All is drawn, so that switching one thing on leaves the others alike."""
        index = env_id or 0
        look = self._looks[index]
        look["offsets"] = generator.uniform(-1, 1, DRAWS)
        heading = generator.standard_normal(ROLL)
        speed, roll, clip, place = generator.random(4)
        look["speeds"] = *(speed * heading / np.sqrt((heading * heading).sum())), 2 * roll - 1
        if self._clips:
            chosen = int(clip * len(self._clips.lengths))
            self._show(index, chosen, int(place * 2 * (self._clips.lengths[chosen] - 1)))

    def advance(self, env_id: EnvId, generator: np.random.Generator, steps: int) -> None:
        """Move an env's look on by some control steps, if it is dynamic."""
        if self._settings.dynamic:
            index, noise = env_id or 0, generator.standard_normal(steps * DRAWS)
            walk.call(self._address + index * self._looks.itemsize, noise.ctypes.data, steps)
            clip, place = self._playing[index]
            self._show(index, clip, place + steps)

    def _show(self, index: int, clip: int, place: int) -> None:
        """Put a frame of a clip behind an env. The clip plays to and fro."""
        if self._clips:
            clip %= len(self._clips.lengths)  # a snapshot's folder may have had more
            period = max(2 * (self._clips.lengths[clip] - 1), 1)
            self._playing[index] = clip, (place := place % period)
            picture, window = self._clips.frame(clip, min(place, period - place))
            pictures, sides, windows = self._backgrounds
            pictures[index], sides[index], windows[index] = picture.ctypes.data, len(picture), window

    def state_of(self, env_id: EnvId) -> dict[str, Any]:
        look, (clip, place) = self._looks[env_id or 0], self._playing[env_id or 0]
        return {
            "offsets": look["offsets"].copy(),
            "speeds": look["speeds"].copy(),
            "clip": clip,
            "place": place,
        }

    def load_state_of(self, env_id: EnvId, state: dict[str, Any]) -> None:
        look = self._looks[env_id or 0]
        look["offsets"], look["speeds"] = state["offsets"], state["speeds"]
        self._show(env_id or 0, state["clip"], state["place"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._settings, self._tasks_floor), self.state_of(())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.load_state_of((), state)

    # Images

    def rgb(self, draw: Callable[[SceneEdit], NDArray[np.uint8]], channels_last: bool) -> NDArray[np.uint8]:
        """Return the current envs' images. `draw(edit)` returns new, contiguous images of edited scenes."""
        images = draw(SceneEdit(scene_edits.restyle, self._looks))
        if self._clips:
            silhouettes, job = draw(SceneEdit(scene_edits.silhouette, self._looks)), self._job
            axes = (-1, -3, -2) if channels_last else (-3, -2, -1)
            job["shape"][0] = [images.shape[axis] for axis in axes]
            job["strides"][0] = [images.strides[axis] for axis in axes]
            job["images"][0], job["silhouettes"][0] = images.ctypes.data, silhouettes.ctypes.data
            if self._batch:
                self._rows[self._batch.env_ids] = np.arange(len(images)) if images.ndim == 4 else 0
            self._blend()
        return images
