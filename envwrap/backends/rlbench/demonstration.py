"""One of RLBench's live demonstrations, kept frame by frame to be played back."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from PIL import Image

from envwrap.backends.arrays import Floats
from envwrap.backends.rlbench.actions import JOINT_HIGH, JOINT_LOW
from envwrap.backends.rlbench.catalog import LONGEST_DEMONSTRATION
from envwrap.backends.rlbench.installation import upstream
from envwrap.backends.rlbench.instruments import LiveInstruments
from envwrap.backends.rlbench.observer import Arrays
from envwrap.backends.rlbench.optics import Calibration, Size
from envwrap.core.errors import ActionError, DemonstrationError, ResetNeeded

Views = Mapping[tuple[str, Size], Collection[str]]
"""The kinds of picture that are wanted from each camera, at each size."""

_ROUNDING = 5e-3  # of an action that has been scaled, or cast to float16


class Frame:
    """What the instruments gave at one moment. The simulator has moved on by the time that it is read."""

    def __init__(self, live: LiveInstruments, views: Views) -> None:
        self._fields, self._points, self.extras = live.low_dim(), live.mesh_points(), live.extras
        self._pictures = {view: live.pictures(*view, kinds) for view, kinds in views.items()}
        self._calibrations = {view: live.calibration(*view) for view in views}

    def low_dim(self) -> Arrays:
        return copy.deepcopy(self._fields)

    def mesh_points(self) -> Arrays:
        return copy.deepcopy(self._points)

    def calibration(self, camera: str, size: Size) -> Calibration:
        return copy.deepcopy(self._calibrations[camera, size])

    def pictures(self, camera: str, size: Size, kinds: Collection[str]) -> Arrays:
        kept = self._pictures.get((camera, size), {})
        if all(kind in kept for kind in kinds):
            return {kind: kept[kind].copy() for kind in kinds}
        # Only `render` can ask for a picture that was not foreseen.
        for (name, _), pictures in self._pictures.items():
            if name == camera and "rgb" in pictures:
                return {"rgb": np.array(Image.fromarray(pictures["rgb"]).resize(size[::-1]))}
        raise RuntimeError(
            f"A demonstration keeps only the pictures that are observed, and {camera}'s are not."
        )


def _command(scene: Any, observation: Any) -> Floats:
    """What led to this observation. PerAct's fork does not record it, but the motors still hold it."""
    command = observation.misc.get("joint_position_action")
    if np.shape(command) != (8,):
        gripper = observation.gripper_open if command is None else command[-1]
        command = [*scene.robot.arm.get_joint_target_positions(), gripper]
    return np.array(command, float).clip([*JOINT_LOW, 0], [*JOINT_HIGH, 1])


class Demonstration:
    """Made from a scene that has just been reset. `actions[t]` leads from `frames[t]` to `frames[t + 1]`."""

    def __init__(self, scene: Any, live: LiveInstruments, views: Views) -> None:
        self._frames, self._actions = [Frame(live, views)], list[Floats]()
        self._now = 0

        def keep(observation: Any) -> None:
            if len(self._frames) == LONGEST_DEMONSTRATION:
                raise DemonstrationError(
                    f"The demonstration had not ended after {LONGEST_DEMONSTRATION} steps."
                )
            live.note(observation)
            self._actions.append(_command(scene, observation))
            self._frames.append(Frame(live, views))

        # `get_demos` would hide programming errors among its failures, and drop the descriptions.
        errors, paths = upstream("rlbench.backend.exceptions"), upstream("pyrep.errors")
        try:
            scene.get_demo(callable_each_step=keep)
        except (
            errors.DemoError,
            errors.WaypointError,
            errors.BoundaryError,
            paths.ConfigurationPathError,
        ) as error:
            raise DemonstrationError(f"RLBench's demonstration failed: {error}") from error
        if not self._actions:
            raise DemonstrationError("RLBench's demonstration took no step.")

    @property
    def frame(self) -> Frame:
        return self._frames[self._now]

    @property
    def over(self) -> bool:
        return self._now == len(self._actions)

    def next_action(self) -> Floats:
        if self.over:
            raise ResetNeeded("The demonstration is over: call reset() for another.")
        return self._actions[self._now].copy()

    def advance(self, action: Floats) -> None:
        if abs(action - self.next_action()).max() > _ROUNDING:
            raise ActionError(
                "This env plays demonstrations back, so it takes only envwrap.expert's actions."
            )
        self._now += 1
