"""The observations and `info` of `rlbench_*` and `tabletop_*`, under RLBench's names."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envwrap.backends.rlbench.cameras import CAMERAS, Size, camera_names
from envwrap.backends.rlbench.options import STATE_FIELDS, ArmOptions
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info
from envwrap.core.cameras import Camera
from envwrap.core.checks import CameraId
from envwrap.core.simulator import Sensors
from envwrap.core.spaces import Space, ordered_dict, unbounded, with_channel_axis

Arrays = dict[str, NDArray[Any]]

_LARGEST_HANDLE = (1 << 24) - 1


class SensorSource(Protocol):
    """What a simulator can measure in its current state. Arrays that it returns belong to the caller."""

    def low_dim(self) -> Arrays:
        """Return each of `LOW_DIM_FIELDS`."""

    def mesh_points(self) -> Arrays:
        """Return each shape's vertices in the world's frame, by the shape's name."""

    def camera(self, name: str, size: Size) -> Camera:
        """Return a camera at its current pose, with RLBench's axes."""

    def images(self, camera: str, size: Size, image_types: Collection[str]) -> Arrays:
        """Return at least the images that are asked for, of "rgb", "depth" (0 to 1) and "mask"."""


def state_vector(fields: Mapping[str, NDArray[Any]]) -> Floats:
    """Return the observation of `obs_type="states"`, from the low-dimensional fields."""
    return np.concatenate([fields[name] for name in STATE_FIELDS], dtype=np.float64)


def _image_space(image_type: str, size: Size) -> spaces.Box:
    """Return the space of one camera's "rgb", "point_cloud", "depth" or "mask"."""
    if image_type == "rgb":
        return with_channel_axis(spaces.Box(0, 255, (*size, 3), np.uint8), -1)
    if image_type == "point_cloud":
        return unbounded((*size, 3), np.float32)
    if image_type == "depth":
        return spaces.Box(0, 1, size, np.float32)
    return spaces.Box(0, _LARGEST_HANDLE, size, np.int32)


class ArmObserver:
    """Builds the dict and `info` that the options ask for. It has no cameras until `sensors` is called."""

    def __init__(self, source: SensorSource, options: ArmOptions) -> None:
        self.source, self._options = source, options
        self.rendered_types = {"depth" if name == "point_cloud" else name for name in options.image_types}
        self.cameras: tuple[str, ...] = ()
        self.size: Size = (0, 0)

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: Size) -> Sensors:
        """Choose the cameras and their size, and return the dict's spaces and its reader."""
        options, names = self._options, camera_names(cameras or CAMERAS)
        if len(set(names)) < len(names):
            raise ValueError(f"cameras names one camera twice: {', '.join(names)}.")
        self.cameras, self.size = names if options.image_types else (), size
        entries: dict[str, Space] = {}
        for name, image_type in itertools.product(names, options.image_types):
            entries[f"{name}_{image_type}"] = _image_space(image_type, size)
        fields = self.source.low_dim()
        entries |= {name: unbounded(fields[name].shape) for name in options.low_dim}
        if options.mesh_points:
            shapes = {name: unbounded(v.shape, np.float32) for name, v in self.source.mesh_points().items()}
            entries["mesh_points"] = ordered_dict(shapes)
        if not entries:
            raise ValueError("These options leave nothing to observe. Ask for an image or a low_dim field.")
        return Sensors(entries, self.read)

    def read(self) -> dict[str, Any]:
        """Return the dict for the current state."""
        source, options = self.source, self._options
        entries: dict[str, Any] = {}
        for name in self.cameras:
            images = source.images(name, self.size, self.rendered_types)
            if options.point_cloud:
                camera = source.camera(name, self.size)
                metres = camera.near + images["depth"] * (camera.far - camera.near)
                images["point_cloud"] = camera.unproject_float32(metres)
            entries |= {f"{name}_{image_type}": images[image_type] for image_type in options.image_types}
        fields = source.low_dim()
        entries |= {name: fields[name] for name in options.low_dim}
        if options.mesh_points:
            entries["mesh_points"] = source.mesh_points()
        return entries

    def info(
        self, descriptions: Sequence[str], success: bool, unreachable: bool = False, keyframe: bool = False
    ) -> Info:
        """Return a step's `info`."""
        info: Info = {"success": success, "lang_goal": descriptions[0], "unreachable": unreachable}
        if self._options.keyframes:
            info["keyframe"] = keyframe
        return self.with_camera_info(info)

    def with_camera_info(self, info: Info) -> Info:
        """Return `info` with the parameters of this observer's cameras, in place of any that it had."""
        info = {key: value for key, value in info.items() if "_camera_" not in key}
        for name in self.cameras:
            camera = self.source.camera(name, self.size)
            info[f"{name}_camera_extrinsics"] = camera.pose.matrix()
            info[f"{name}_camera_intrinsics"] = camera.intrinsics.copy()
            info[f"{name}_camera_near"], info[f"{name}_camera_far"] = camera.near, camera.far
        return info

    def reset_info(self, descriptions: Sequence[str], variation: int) -> Info:
        """Return a reset's `info`."""
        info = self.info(descriptions, success=False)
        return info | {"variation_index": variation, "descriptions": list(descriptions)}
