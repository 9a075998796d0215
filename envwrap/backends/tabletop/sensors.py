"""RLBench's measurements and images, read from MuJoCo."""

import itertools
import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.scene_camera import camera_of_scene
from envwrap.backends.mujoco.simulator import MujocoSimulator
from envwrap.backends.rlbench.cameras import Size
from envwrap.backends.rlbench.observer import Arrays
from envwrap.backends.tabletop.arena import MOUNTS, NEAR, SCENERY
from envwrap.backends.tabletop.bodies import HIDDEN_GROUP
from envwrap.backends.tabletop.panda import FINGER_TRAVEL
from envwrap.backends.tabletop.poses import mujoco_pose
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.arrays import Floats
from envwrap.core.cameras import OPENCV_AXES, OPENGL_AXES, RLBENCH_AXES, Camera, convert_axes
from envwrap.core.poses import Pose
from envwrap.core.simulator import RenderSpec
from envwrap.render.mujoco.imports import MjModel

_GEOM = mujoco.mjtGeom
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)


def _circles(radii: Iterable[float], heights: Iterable[float]) -> Floats:
    """Return the points of level circles around the z axis."""
    rings = zip(radii, heights, strict=True)
    return np.array([(radius * np.cos(a), radius * np.sin(a), z) for radius, z in rings for a in _ANGLES])


def _geom_vertices(model: MjModel, geom: int) -> Floats:
    """Return points on a mesh, box, cylinder or sphere, in the geom's frame."""
    kind, size, mesh = model.geom_type[geom], model.geom_size[geom], model.geom_dataid[geom]
    if kind == _GEOM.mjGEOM_MESH:
        return np.asarray(model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]], float)
    if kind == _GEOM.mjGEOM_BOX:
        return np.asarray(_CORNERS * size)
    if kind == _GEOM.mjGEOM_CYLINDER:
        return _circles([size[0]] * 2, [-size[1], size[1]])
    latitudes = _ANGLES[1:8]
    unit_sphere = np.vstack([(0, 0, 1), _circles(np.sin(latitudes), np.cos(latitudes)), (0, 0, -1)])
    return np.asarray(size[0] * unit_sphere)


def _body_vertices(model: MjModel, body: int) -> NDArray[np.float32]:
    """Return the vertices of a body's visible geoms, in the body's frame."""
    vertices = []
    for geom in np.flatnonzero((model.geom_bodyid == body) & (model.geom_group != HIDDEN_GROUP)).tolist():
        pose = mujoco_pose(model.geom_pos[geom], model.geom_quat[geom])
        vertices.append(pose.apply(_geom_vertices(model, geom)))
    return np.concatenate(vertices, dtype=np.float32)


class TabletopSensors:
    """The `SensorSource` of the tabletop tasks. `simulator` may be a weak proxy."""

    def __init__(self, simulator: MujocoSimulator, world: TabletopWorld) -> None:
        self._simulator, self._world = simulator, world
        # Each geom's handle. The last entry is for the id -1, which means that there is no geom.
        self._handles = np.append(world.model.geom_bodyid, 0).astype(np.int32)
        self._kept_vertices: tuple[bytes, Arrays] = b"", {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the source that the simulator's copy builds for itself.

        `unwrapped` gives the simulator behind the proxy.
        """
        return getattr, (self._simulator.unwrapped, "sensor_source")

    def low_dim(self) -> Arrays:
        """Return the state of the arm and the gripper, under RLBench's names."""
        data, tip = self._world.data, self._world.tip()
        return {
            "gripper_open": np.array([float(data.qpos[7] > 0.9 * FINGER_TRAVEL)]),
            "joint_velocities": data.qvel[:7].copy(),
            "joint_positions": data.qpos[:7].copy(),
            "joint_forces": -data.sensordata[:7] - data.qfrc_gravcomp[:7],  # loads, as in RLBench
            "gripper_pose": tip.vector(),
            "gripper_joint_positions": data.qpos[7:9].copy(),
            "gripper_touch_forces": data.sensordata[7:13].copy(),
            "task_low_dim_state": self._world.task_state(),
            "gripper_matrix": tip.matrix(),
        }

    @property
    def _vertices(self) -> Arrays:
        """Each body's vertices, in its own frame. They are kept until a geom is resized or moved."""
        model = self._world.model
        if (shapes := model.geom_size.tobytes() + model.geom_pos.tobytes()) != self._kept_vertices[0]:
            bodies = [(name, body) for name, body in self._world.ids.items() if name not in SCENERY]
            self._kept_vertices = shapes, {name: _body_vertices(model, body) for name, body in bodies}
        return self._kept_vertices[1]

    def mesh_points(self) -> Arrays:
        """Return each visible body's vertices in the world's frame."""
        points = {}
        for name, vertices in self._vertices.items():
            matrix = self._world.pose(name).matrix().astype(np.float32)
            points[name] = vertices @ matrix[:3, :3].T.copy() + matrix[:3, 3]
        return points

    def camera(self, name: str, size: Size) -> Camera:
        """Return a camera with RLBench's axes and intrinsics.

        Those put the optical axis through pixel (width / 2, height / 2), half a pixel off the image's centre.
        """
        placed, mount, (height, width) = self._world.data.camera(name), MOUNTS[name], size
        pose = Pose(placed.xpos.copy(), convert_axes(placed.xmat.reshape(3, 3), OPENGL_AXES, RLBENCH_AXES))
        if self._simulator.distractions:  # they may have moved it
            moved = camera_of_scene(self._simulator.scene_with_camera(placed.id), size).pose
            pose = Pose(moved.position, convert_axes(moved.rotation, OPENCV_AXES, RLBENCH_AXES))
        focal = -max(size) / (2 * math.tan(math.radians(mount.field_of_view) / 2))
        intrinsics = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
        return Camera(pose, intrinsics, size, NEAR, mount.far)

    def images(self, camera: str, size: Size, image_types: Collection[str]) -> Arrays:
        """Render one camera's images. Depth runs from 0 at the near plane to 1 at the far one."""
        render_spec = RenderSpec((camera,), size, channels_last=True)
        images: Arrays = {"rgb": self._simulator.render_rgb(render_spec)} if "rgb" in image_types else {}
        if "depth" in image_types or "mask" in image_types:
            metres, segmentation = self._simulator.render_depth_and_segmentation(render_spec)
            images["depth"] = ((metres - NEAR) / (MOUNTS[camera].far - NEAR)).clip(0, 1)
            images["mask"] = self._handles.take(segmentation[..., 0])
        return images
