"""Reading measurements and images from CoppeliaSim."""

import itertools
from collections.abc import Collection
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from envwrap.backends.rlbench.cameras import Size
from envwrap.backends.rlbench.installation import RLBenchObservation, require_cameras
from envwrap.backends.rlbench.observer import Arrays
from envwrap.backends.rlbench.options import LOW_DIM_FIELDS, ArmOptions
from envwrap.backends.rlbench.session import CoppeliaSession, render_mode
from envwrap.core.arrays import Floats
from envwrap.core.cameras import Camera
from envwrap.core.poses import Pose

# PyRep has no type information.
_Shape: TypeAlias = Any
_VisionSensor: TypeAlias = Any

_SENSORS = {
    "left_shoulder": "cam_over_shoulder_left",
    "right_shoulder": "cam_over_shoulder_right",
    "overhead": "cam_overhead",
    "wrist": "cam_wrist",
    "front": "cam_front",
}
_HANDLE_DIGITS = np.array([1, 1 << 8, 1 << 16], np.int32)  # a mask's red, green and blue spell a handle


def _vertices(shape: _Shape) -> Floats:
    """Return the vertices of all parts of a shape, in its own frame.

    PyRep's `get_mesh_data` is not safe: it reads normals out of the indices' buffer, and so past its end.
    """
    parts = (shape.get_shape_viz(index).vertices for index in itertools.count())
    return np.concatenate([np.empty((0, 3)), *itertools.takewhile(len, parts)])  # past the last, it is empty


class CoppeliaSensors:
    """The `SensorSource` for the live simulator.

    Make it before the first reset, when the task has only the shapes that every episode has.
    """

    def __init__(self, session: CoppeliaSession, options: ArmOptions) -> None:
        self._session, self._options = session, options
        self._sensor_class = import_module("pyrep.objects.vision_sensor").VisionSensor
        names = [name + suffix for name in _SENSORS.values() for suffix in ("", "_mask")]
        self._mounted = {name: self._sensor_class(name) for name in names} if session.has_cameras else {}
        self._sized: dict[tuple[str, Size], _VisionSensor] = {}
        scene, object_types = session.scene, import_module("pyrep.const").ObjectType
        robot = scene.robot.arm.get_objects_in_tree(object_type=object_types.SHAPE, exclude_base=False)
        shapes = [
            # PyRep's `get_visuals` misses the left finger, which is named Panda_leftfinger_visible.
            *(shape for shape in robot if "visual" in shape.get_name() or "visible" in shape.get_name()),
            import_module("pyrep.objects.shape").Shape("diningTable_visible"),
            *scene.task.get_base().get_objects_in_tree(object_type=object_types.SHAPE),
        ]
        self._shapes = {shape.get_name(): shape for shape in shapes}
        self.handles: dict[str, int] = {name: shape.get_handle() for name, shape in self._shapes.items()}
        measured = self._shapes if options.mesh_points else {}
        self._vertices = {name: _vertices(shape) for name, shape in measured.items()}
        self._fields: Arrays = {}
        self.extras: dict[str, bool] = {}  # further entries for `info`

    def update(self, observation: RLBenchObservation, at_reset: bool = False) -> None:
        """Store the low-dimensional fields of RLBench's latest `Observation`."""
        fields = {name: np.array(getattr(observation, name), float, ndmin=1) for name in LOW_DIM_FIELDS}
        for name, before in self._fields.items():
            if fields[name].shape != before.shape:
                raise RuntimeError(
                    f"The task's {name} changed its shape from {before.shape} to {fields[name].shape}, "
                    "which an observation space cannot hold."
                )
        self._fields = fields
        # PerAct's fork has this flag. It is false in a new scene, but a reset leaves the last demo's value.
        if (flag := getattr(observation, "ignore_collisions", None)) is not None:
            self.extras = {"ignore_collisions": bool(flag) and not at_reset}

    def low_dim(self) -> Arrays:
        return {name: values.copy() for name, values in self._fields.items()}

    def mesh_points(self) -> Arrays:
        """Return each shape's vertices. A removed shape's are zeros, as in RLBench's `task_low_dim_state`."""
        self._session.check_open()
        points = {}
        for name, vertices in self._vertices.items():
            shape = self._shapes[name]
            matrix = shape.get_matrix() if shape.still_exists() else np.zeros((4, 4))
            points[name] = (vertices @ matrix[:3, :3].T + matrix[:3, 3]).astype(np.float32)
        return points

    def sensor(self, camera: str, size: Size, suffix: str = "") -> _VisionSensor:
        """Return the vision sensor for a camera at a size, or with the suffix "_mask" the one for its mask.

        The scene's own sensor serves the first size that is asked for. Each other size gets a copy at the
        same pose.
        """
        self._session.check_open()
        if not self._mounted:
            require_cameras()
            raise RuntimeError("This env was made without a display, so it has no cameras. Make it again.")
        name, resolution = _SENSORS[camera] + suffix, list(size[::-1])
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
                render_mode=render_mode(self._options),
            )
        sensor = self._sized[name, size]
        if sensor is not mounted:
            sensor.set_pose(mounted.get_pose())
        return sensor

    def camera(self, name: str, size: Size) -> Camera:
        sensor = self.sensor(name, size)
        planes = float(sensor.get_near_clipping_plane()), float(sensor.get_far_clipping_plane())
        matrix = np.array(sensor.get_matrix(), float)
        return Camera(Pose(matrix[:3, 3], matrix[:3, :3]), sensor.get_intrinsic_matrix(), size, *planes)

    def images(self, camera: str, size: Size, image_types: Collection[str]) -> Arrays:
        """Capture the images of these types from one of CoppeliaSim's cameras."""
        images = {}
        if "rgb" in image_types or "depth" in image_types:
            sensor = self.sensor(camera, size)
            sensor.handle_explicitly()
            if "rgb" in image_types:
                images["rgb"] = (sensor.capture_rgb() * 255).clip(0, 255).astype(np.uint8)
            if "depth" in image_types:
                images["depth"] = sensor.capture_depth().astype(np.float32).clip(0, 1)
        if "mask" in image_types:
            sensor = self.sensor(camera, size, "_mask")
            sensor.handle_explicitly()
            images["mask"] = np.rint(sensor.capture_rgb() * 255).astype(np.int32) @ _HANDLE_DIGITS
        return images
