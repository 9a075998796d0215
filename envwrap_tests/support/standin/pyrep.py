"""A stand-in for PyRep: the calls that the adapter makes, on a scene of a few numbers. See rlbench.py."""

import enum
import math
import os
import sys
from types import SimpleNamespace

import numpy as np

for _part in ("const", "errors", "objects.shape", "objects.vision_sensor"):
    sys.modules[f"pyrep.{_part}"] = sys.modules[__name__]

RenderMode = enum.Enum("RenderMode", ["OPENGL", "OPENGL3"])
ObjectType = enum.Enum("ObjectType", ["SHAPE"])
SENSORS = ("cam_over_shoulder_left", "cam_over_shoulder_right", "cam_overhead", "cam_wrist", "cam_front")
ARM = {"Panda": 10, "Panda_link0_visual": 12, "Panda_link1_respondable": 13, "Panda_leftfinger_visible": 34}
HANDLES = {**ARM, "diningTable_visible": 48, "target": 70_000}

simulations = []  # all that were launched in this process, the latest last


class ConfigurationPathError(Exception):
    pass


class Simulation:
    def __init__(self, headless):
        if not os.environ.get("DISPLAY") and os.environ.get("QT_QPA_PLATFORM") != "offscreen":
            raise SystemExit("Qt would abort: there is no display")
        self.headless, self.running, self.time = headless, True, 0
        self.joints, self.target = np.zeros(7), np.zeros(3)
        self.sensors, self.drawn = {}, []
        simulations.append(self)


class Shape:
    def __init__(self, name):
        self._name, self._simulation = name, simulations[-1]

    def get_name(self):
        return self._name

    def get_handle(self):
        return HANDLES[self._name]

    def still_exists(self):
        return True

    def get_mesh_data(self):
        raise SystemExit("PyRep would read past the end of the indices, and might crash")

    def get_shape_viz(self, index):
        """The shape has two parts. Past those, CoppeliaSim gives no error and no vertices."""
        return SimpleNamespace(vertices=np.eye(3)[2 * index : 2 * index + 2])

    def get_matrix(self):
        """A quarter turn about z."""
        x, y, z = self._simulation.target * (self._name == "target")
        return np.array([[0, -1, 0, x], [1, 0, 0, y], [0, 0, 1, z], [0, 0, 0, 1.0]])


class VisionSensor:
    """Red is the clock, green the camera's x, and blue the row. The wrist's x follows a joint."""

    def __init__(self, name, simulation=None):
        self._name, self._simulation = name, simulation or simulations[-1]
        self.render_mode, self._size = self._simulation.sensors[name], [128, 128]
        self._pose = self._taken = None

    @staticmethod
    def create(
        resolution, explicit_handling, near_clipping_plane, far_clipping_plane, view_angle, render_mode
    ):
        assert explicit_handling and (near_clipping_plane, far_clipping_plane, view_angle) == (0.01, 4.5, 40)
        simulation = next(each for each in reversed(simulations) if each.running)
        simulation.sensors["created"] = render_mode
        sensor = VisionSensor("created", simulation)
        sensor.set_resolution(resolution)
        return sensor

    def set_resolution(self, resolution):
        self._size = resolution

    def get_near_clipping_plane(self):
        return 0.01

    def get_far_clipping_plane(self):
        return 4.5

    def get_perspective_angle(self):
        return 40

    def set_pose(self, pose):
        self._pose = pose

    def get_pose(self):
        if self._name == "created":
            return self._pose
        index = SENSORS.index(self._name.removesuffix("_mask"))
        return np.array([index + (index == 3) * self._simulation.joints[0] / 10, 0, 0, 0, 0, 0, 1])

    def get_matrix(self):
        matrix = np.eye(4)
        matrix[:3, 3] = self.get_pose()[:3]
        return matrix

    def get_intrinsic_matrix(self):
        focal = -max(self._size) / 2 / math.tan(math.radians(20))
        return np.array([[focal, 0, self._size[0] / 2], [0, focal, self._size[1] / 2], [0, 0, 1]])

    def handle_explicitly(self):
        assert self._simulation.running
        self._simulation.drawn.append(self._name)
        self._taken = self._simulation.time % 256, round(self.get_pose()[0])

    def capture_rgb(self):
        levels = np.zeros((*self._size[::-1], 3), np.float32)
        if self._name.endswith("_mask"):
            levels[:] = list(HANDLES["target"].to_bytes(3, "little"))
        else:
            levels[..., :2], levels[..., 2] = self._taken, np.arange(len(levels))[:, None]
        return levels / np.float32(255)

    def capture_depth(self):
        return np.full(self._size[::-1], self._taken[0] / 256, np.float32)
