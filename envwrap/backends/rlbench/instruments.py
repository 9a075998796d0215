"""Measuring and drawing the scene that CoppeliaSim holds."""

from collections.abc import Collection
from typing import Any

import numpy as np

from envwrap.backends.rlbench.installation import require_cameras, upstream
from envwrap.backends.rlbench.observer import Arrays
from envwrap.backends.rlbench.optics import Calibration, Size
from envwrap.backends.rlbench.session import Session, render_mode
from envwrap.backends.rlbench.settings import LOW_DIM_FIELDS, Settings

_SENSORS = {
    "left_shoulder": "cam_over_shoulder_left",
    "right_shoulder": "cam_over_shoulder_right",
    "overhead": "cam_overhead",
    "wrist": "cam_wrist",
    "front": "cam_front",
}
_HANDLE_DIGITS = np.array([1, 1 << 8, 1 << 16], np.int32)


class LiveInstruments:
    """Make it before the first reset, when the task has only the shapes that every episode has."""

    def __init__(self, session: Session, settings: Settings) -> None:
        self._session, self._settings = session, settings
        self._sensor_class = upstream("pyrep.objects.vision_sensor").VisionSensor
        names = [name + end for name in _SENSORS.values() for end in ("", "_mask") if session.has_cameras]
        self._mounted = {name: self._sensor_class(name) for name in names}
        self._sized: dict[tuple[str, Size], Any] = {}
        scene, kinds = session.scene, upstream("pyrep.const").ObjectType
        shapes = [
            *scene.robot.arm.get_visuals(),
            upstream("pyrep.objects.shape").Shape("diningTable_visible"),
            *scene.task.get_base().get_objects_in_tree(object_type=kinds.SHAPE),
        ]
        self._shapes = {shape.get_name(): shape for shape in shapes}
        self.handles: dict[str, int] = {name: shape.get_handle() for name, shape in self._shapes.items()}
        self._vertices = {
            name: self._shapes[name].get_mesh_data()[0] for name in self._shapes if settings.mesh_points
        }
        self._fields: Arrays = {}
        self.extras: dict[str, Any] = {}

    def note(self, observation: Any) -> None:
        """Take the numbers of RLBench's latest `Observation`."""
        fields = {name: np.array(getattr(observation, name), float, ndmin=1) for name in LOW_DIM_FIELDS}
        for name, before in self._fields.items():
            if fields[name].shape != before.shape:
                raise RuntimeError(
                    f"The task's {name} changed its shape from {before.shape} to {fields[name].shape}, "
                    "which an observation space cannot hold."
                )
        flag = getattr(observation, "ignore_collisions", None)  # PerAct's fork has it
        self._fields, self.extras = fields, {} if flag is None else {"ignore_collisions": bool(flag)}

    def low_dim(self) -> Arrays:
        return {name: values.copy() for name, values in self._fields.items()}

    def mesh_points(self) -> Arrays:
        """A shape that the task has removed is all zeros, as in RLBench's `task_low_dim_state`."""
        self._session.check_open()
        points = {}
        for name, vertices in self._vertices.items():
            shape = self._shapes[name]
            matrix = shape.get_matrix() if shape.still_exists() else np.zeros((4, 4))
            points[name] = (vertices @ matrix[:3, :3].T + matrix[:3, 3]).astype(np.float32)
        return points

    def sensor(self, camera: str, size: Size, ending: str = "") -> Any:
        """The scene's own serves the first size that is asked for. Others get a copy, moved to its place."""
        self._session.check_open()
        if not self._mounted:
            require_cameras()
            raise RuntimeError("This env was made without a display, so it has no cameras. Make it again.")
        name, resolution = _SENSORS[camera] + ending, list(size[::-1])
        mounted = self._mounted[name]
        if not any(name == taken for taken, _ in self._sized):
            mounted.set_resolution(resolution)
            self._sized[name, size] = mounted
        elif (name, size) not in self._sized:
            self._sized[name, size] = self._sensor_class.create(
                resolution,
                explicit_handling=True,
                near_clipping_plane=mounted.get_near_clipping_plane(),
                far_clipping_plane=mounted.get_far_clipping_plane(),
                view_angle=mounted.get_perspective_angle(),
                render_mode=render_mode(self._settings),
            )
        sensor = self._sized[name, size]
        if sensor is not mounted:
            sensor.set_pose(mounted.get_pose())
        return sensor

    def calibration(self, camera: str, size: Size) -> Calibration:
        sensor = self.sensor(camera, size)
        planes = float(sensor.get_near_clipping_plane()), float(sensor.get_far_clipping_plane())
        return Calibration(np.array(sensor.get_matrix(), float), sensor.get_intrinsic_matrix(), *planes)

    def pictures(self, camera: str, size: Size, kinds: Collection[str]) -> Arrays:
        pictures = {}
        if "rgb" in kinds or "depth" in kinds:
            sensor = self.sensor(camera, size)
            sensor.handle_explicitly()
            if "rgb" in kinds:
                pictures["rgb"] = (sensor.capture_rgb() * 255).clip(0, 255).astype(np.uint8)
            if "depth" in kinds:
                pictures["depth"] = sensor.capture_depth().astype(np.float32).clip(0, 1)
        if "mask" in kinds:
            sensor = self.sensor(camera, size, "_mask")
            sensor.handle_explicitly()
            pictures["mask"] = np.rint(sensor.capture_rgb() * 255).astype(np.int32) @ _HANDLE_DIGITS
        return pictures
