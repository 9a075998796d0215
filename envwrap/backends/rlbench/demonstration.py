"""One of RLBench's live demonstrations, stored step by step so that it can be played back."""

import copy
from collections.abc import Collection, Mapping
from importlib import import_module

import numpy as np
from PIL import Image

from envwrap.backends.rlbench.actions import JOINT_HIGH, JOINT_LOW, LONGEST_DEMONSTRATION
from envwrap.backends.rlbench.cameras import Size
from envwrap.backends.rlbench.installation import RLBenchObservation, RLBenchScene
from envwrap.backends.rlbench.observer import Arrays
from envwrap.backends.rlbench.sensors import CoppeliaSensors
from envwrap.core.arrays import Floats
from envwrap.core.cameras import Camera
from envwrap.core.errors import ActionError, DemonstrationError, ResetNeeded

Views = Mapping[tuple[str, Size], Collection[str]]
"""The image types that are wanted, by camera and size."""

_ROUNDING = 5e-3  # the error in an action that has been scaled, or cast to float16


class StoredReadings:
    """A `SensorSource` that holds the readings of one past step."""

    def __init__(self, live: CoppeliaSensors, views: Views) -> None:
        self._fields, self._points, self.extras = live.low_dim(), live.mesh_points(), live.extras
        self._images = {view: live.images(*view, image_types) for view, image_types in views.items()}
        self._cameras = {view: live.camera(*view) for view in views}

    def low_dim(self) -> Arrays:
        return copy.deepcopy(self._fields)

    def mesh_points(self) -> Arrays:
        return copy.deepcopy(self._points)

    def camera(self, name: str, size: Size) -> Camera:
        return self._cameras[name, size]

    def images(self, camera: str, size: Size, image_types: Collection[str]) -> Arrays:
        """Return the stored images. For another size, return a resized RGB image."""
        kept = self._images.get((camera, size), {})
        if all(image_type in kept for image_type in image_types):
            return {image_type: kept[image_type].copy() for image_type in image_types}
        # Only `render` can ask for an image that was not kept.
        for (name, _), images in self._images.items():
            if name == camera and "rgb" in images:
                return {"rgb": np.array(Image.fromarray(images["rgb"]).resize(size[::-1]))}
        raise RuntimeError(f"A demonstration keeps only the observed images, and {camera}'s are not.")


def _last_action(scene: RLBenchScene, observation: RLBenchObservation) -> Floats:
    """Return the joint targets and gripper command that led to an observation.

    PerAct's fork does not record them, but the motors still hold the targets.
    """
    command = observation.misc.get("joint_position_action")
    if np.shape(command) != (8,):
        gripper = observation.gripper_open if command is None else command[-1]
        command = [*scene.robot.arm.get_joint_target_positions(), gripper]
    return np.array(command, float).clip([*JOINT_LOW, 0], [*JOINT_HIGH, 1])


class Demonstration:
    """Runs RLBench's expert in a scene that has just been reset, and then plays the result back.

    Action t leads from the readings of step t to those of step t + 1. It raises DemonstrationError if the
    expert fails.
    """

    def __init__(self, scene: RLBenchScene, live: CoppeliaSensors, views: Views) -> None:
        self._readings, self._actions = [StoredReadings(live, views)], list[Floats]()
        self._step = 0

        def record_step(observation: RLBenchObservation) -> None:
            """Store the action that RLBench has just taken, and its result."""
            if len(self._readings) == LONGEST_DEMONSTRATION:
                raise DemonstrationError(f"The demonstration had not ended in {LONGEST_DEMONSTRATION} steps.")
            live.update(observation)
            self._actions.append(_last_action(scene, observation))
            self._readings.append(StoredReadings(live, views))

        # `get_demos` would hide programming errors among its failures, and drop the descriptions.
        errors = import_module("rlbench.backend.exceptions")
        path_error = import_module("pyrep.errors").ConfigurationPathError
        try:
            scene.get_demo(callable_each_step=record_step)
        except (errors.DemoError, errors.WaypointError, errors.BoundaryError, path_error) as error:
            raise DemonstrationError(f"RLBench's demonstration failed: {error}") from error
        if not self._actions:
            raise DemonstrationError("RLBench's demonstration took no step.")

    @property
    def readings(self) -> StoredReadings:
        return self._readings[self._step]

    @property
    def over(self) -> bool:
        return self._step == len(self._actions)

    def next_action(self) -> Floats:
        """Return the action of the current step."""
        if self.over:
            raise ResetNeeded("The demonstration is over: call reset() for another.")
        return self._actions[self._step].copy()

    def advance(self, action: Floats) -> None:
        """Go to the next step, or raise ActionError if `action` is not the demonstrated one."""
        if abs(action - self.next_action()).max() > _ROUNDING:
            raise ActionError("This env plays demonstrations back, and takes only envwrap.expert's actions.")
        self._step += 1
