"""What RLBench would measure, read from MuJoCo."""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from envwrap.backends.mujoco.simulator import MujocoSimulator
from envwrap.backends.rlbench.observer import Arrays
from envwrap.backends.rlbench.optics import Calibration, Size, intrinsics
from envwrap.backends.tabletop.arena import MOUNTS, NEAR, SCENERY
from envwrap.backends.tabletop.panda import OPEN
from envwrap.backends.tabletop.vertices import body_vertices
from envwrap.backends.tabletop.world import World
from envwrap.core.cameras import Frustum
from envwrap.core.simulator import RenderSpec

_HALF_TURN = np.array([-1, 1, -1])  # MuJoCo's cameras look along -z, with x to the right


def lens(camera: str, size: Size) -> Frustum:
    """RLBench's intrinsics put the axis through pixel (width / 2, height / 2), half a pixel off centre."""
    mount, (height, width) = MOUNTS[camera], size
    pixel = -1 / intrinsics(mount.field_of_view, size)[0, 0]
    return Frustum((-pixel / 2, pixel / 2), (pixel * width / 2, pixel * height / 2), NEAR, mount.far)


class MujocoInstruments:
    def __init__(self, simulator: MujocoSimulator, world: World) -> None:
        self._simulator, self._world = simulator, world
        self._handles = np.append(world.model.geom_bodyid, 0).astype(np.int32)  # by geom, and for none

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a simulator has built its own. `unwrapped` is the simulator itself, and no proxy."""
        return getattr, (self._simulator.unwrapped, "instruments")

    def low_dim(self) -> Arrays:
        data, tip = self._world.data, self._world.tip()
        return {
            "gripper_open": np.array([float(data.qpos[7] > 0.9 * OPEN)]),
            "joint_velocities": data.qvel[:7].copy(),
            "joint_positions": data.qpos[:7].copy(),
            "joint_forces": -data.sensordata[:7] - data.qfrc_gravcomp[:7],  # loads, as in RLBench
            "gripper_pose": tip.xyzw(),
            "gripper_joint_positions": data.qpos[7:9].copy(),
            "gripper_touch_forces": data.sensordata[7:13].copy(),
            "task_low_dim_state": self._world.task_state(),
            "gripper_matrix": tip.matrix(),
        }

    @functools.cached_property
    def _vertices(self) -> Arrays:
        bodies = self._world.ids.items()
        return {name: body_vertices(self._world.model, body) for name, body in bodies if name not in SCENERY}

    def mesh_points(self) -> Arrays:
        points = {}
        for name, vertices in self._vertices.items():
            matrix = self._world.pose(name).matrix().astype(np.float32)
            points[name] = vertices @ matrix[:3, :3].T.copy() + matrix[:3, 3]
        return points

    def calibration(self, camera: str, size: Size) -> Calibration:
        placed, mount, extrinsics = self._world.data.camera(camera), MOUNTS[camera], np.eye(4)
        extrinsics[:3, :3], extrinsics[:3, 3] = placed.xmat.reshape(3, 3) * _HALF_TURN, placed.xpos
        return Calibration(extrinsics, intrinsics(mount.field_of_view, size), NEAR, mount.far)

    def pictures(self, camera: str, size: Size, kinds: Collection[str]) -> Arrays:
        render_spec = RenderSpec((camera,), size, channels_last=True)
        pictures: Arrays = {"rgb": self._simulator.render_rgb(render_spec)} if "rgb" in kinds else {}
        if "depth" in kinds or "mask" in kinds:
            metres, labels = self._simulator.render_depth_and_segmentation(render_spec)
            pictures["depth"] = ((metres - NEAR) / (MOUNTS[camera].far - NEAR)).clip(0, 1)
            pictures["mask"] = self._handles.take(labels[..., 0])
        return pictures
