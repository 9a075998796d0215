"""The state vector, the dict and the info of both families, under RLBench's names."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envwrap.backends.arrays import Floats, unbounded
from envwrap.backends.rlbench.optics import CAMERAS, Calibration, Size, camera_names, point_cloud
from envwrap.backends.rlbench.settings import STATE_FIELDS, Settings
from envwrap.core.batch import Info
from envwrap.core.checks import CameraId
from envwrap.core.simulator import Sensors
from envwrap.core.spaces import ordered_dict, with_channel_axis

Arrays = dict[str, NDArray[Any]]

_LARGEST_HANDLE = (1 << 24) - 1


class Instruments(Protocol):
    """What a backend can measure. Every array is new."""

    def low_dim(self) -> Arrays: ...

    def mesh_points(self) -> Arrays: ...

    def calibration(self, camera: str, size: Size) -> Calibration: ...

    def pictures(self, camera: str, size: Size, kinds: Collection[str]) -> Arrays:
        """At least those asked for of "rgb", "depth" and "mask"."""


def state_vector(fields: Mapping[str, NDArray[Any]]) -> Floats:
    return np.concatenate([fields[name] for name in STATE_FIELDS], dtype=np.float64)


def _picture_space(kind: str, size: Size) -> spaces.Box:
    if kind == "rgb":
        return with_channel_axis(spaces.Box(0, 255, (*size, 3), np.uint8), -1)
    if kind == "point_cloud":
        return unbounded((*size, 3), np.float32)
    return (
        spaces.Box(0, 1, size, np.float32)
        if kind == "depth"
        else spaces.Box(0, _LARGEST_HANDLE, size, np.int32)
    )


class Observer:
    """Reads the entries that the settings ask for. It has no cameras until `sensors` is called."""

    def __init__(self, instruments: Instruments, settings: Settings) -> None:
        self.instruments, self._settings = instruments, settings
        self.drawn = {"depth" if kind == "point_cloud" else kind for kind in settings.pictures}
        self.cameras: tuple[str, ...] = ()
        self.size: Size = (0, 0)

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: Size) -> Sensors:
        settings, names = self._settings, camera_names(cameras or CAMERAS)
        if len(set(names)) < len(names):
            raise ValueError(f"cameras names one camera twice: {', '.join(names)}.")
        self.cameras, self.size = names if settings.pictures else (), size
        entries: dict[str, spaces.Space[Any]] = {
            f"{camera}_{kind}": _picture_space(kind, size) for camera in names for kind in settings.pictures
        }
        fields = self.instruments.low_dim()
        entries |= {name: unbounded(fields[name].shape) for name in settings.low_dim}
        if settings.mesh_points:
            shapes = self.instruments.mesh_points().items()
            entries["mesh_points"] = ordered_dict(
                {name: unbounded(v.shape, np.float32) for name, v in shapes}
            )
        if not entries:
            raise ValueError("These options leave nothing to observe. Ask for a picture or a low_dim field.")
        return Sensors(entries, self.read)

    def read(self) -> dict[str, Any]:
        instruments, settings = self.instruments, self._settings
        entries: dict[str, Any] = {}
        for camera in self.cameras:
            pictures = instruments.pictures(camera, self.size, self.drawn)
            if settings.point_cloud:
                calibration = instruments.calibration(camera, self.size)
                pictures["point_cloud"] = point_cloud(pictures["depth"], calibration)
            entries |= {f"{camera}_{kind}": pictures[kind] for kind in settings.pictures}
        fields = instruments.low_dim()
        entries |= {name: fields[name] for name in settings.low_dim}
        if settings.mesh_points:
            entries["mesh_points"] = instruments.mesh_points()
        return entries

    def info(self, descriptions: Sequence[str], success: bool, unreachable: bool = False) -> Info:
        info: Info = {"success": success, "lang_goal": descriptions[0], "unreachable": unreachable}
        return self.with_cameras(info)

    def with_cameras(self, info: Info) -> Info:
        """In place of any others."""
        info = {key: value for key, value in info.items() if "_camera_" not in key}
        for camera in self.cameras:
            calibration = self.instruments.calibration(camera, self.size)
            info |= {f"{camera}_camera_{name}": value for name, value in calibration._asdict().items()}
        return info

    def first_info(self, descriptions: Sequence[str], variation: int) -> Info:
        return self.info(descriptions, False) | {
            "variation_index": variation,
            "descriptions": list(descriptions),
        }
