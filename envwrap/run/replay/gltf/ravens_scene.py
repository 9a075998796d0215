"""A Ravens world as nodes of an `Animation`."""

import functools
from typing import Any

import numpy as np

from envwrap.backends.ravens.objects.models import Color, Geom, box
from envwrap.backends.ravens.objects.robot import MAT
from envwrap.backends.ravens.rendering.cameras import get_camera
from envwrap.backends.ravens.rendering.fast import body_poses, moving_geoms
from envwrap.backends.ravens.workspace import GROUND
from envwrap.core.cameras import OPENCV_AXES, OPENGL_AXES, convert_axes
from envwrap.core.poses import Pose, pose_at
from envwrap.run.replay.gltf.animation import Animation, Lens, Material, Node, Surface

_FLOOR = box((10, 10, 0.01), (0, 0, GROUND - 0.005))
_SMOOTH_COSINE = 0.8  # a face whose normal is further than this from the round one is a cylinder's end


def _node(name: str, geom: Geom, color: Color) -> Node:
    """Return a geom as a node, whose frame is that of the geom's body."""
    mesh, normals = geom.triangles(), None
    points = mesh.vertices[mesh.faces]
    if geom.kind in ("sphere", "cylinder"):
        outward = geom.pose.apply_inverse(points) * (1, 1, geom.kind == "sphere") @ geom.pose.rotation.T
        flat = np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])[:, None]
        lengths = np.linalg.norm(outward, axis=-1) * np.linalg.norm(flat, axis=-1)
        is_round = (outward * flat).sum(axis=-1) > _SMOOTH_COSINE * lengths
        normals = np.where(is_round[..., None], outward, flat)
    uvs = None if mesh.uvs is None else mesh.uvs.reshape(-1, 3, 2)
    material = Material((*map(float, color), 1.0), None if uvs is None else mesh.texture)
    return Node(name, Surface(points, material, normals, uvs))


class RavensScene:
    """Adds the frames of a Ravens env's present episode to an animation."""

    def __init__(self, simulator: Any, animation: Animation) -> None:
        self._world = world = simulator.episode.world
        self._animation, settings = animation, simulator.render_settings
        names = {world.arm: "arm", world.tool: "tool"}
        self._parts = [
            (functools.partial(_node, names.get(body_id, f"object{body_id}"), geom, color), owner)
            for geom, color, body_id, owner in moving_geoms(world)
        ]
        camera = get_camera(settings["cameras"][0], settings["render_size"])
        lens = Lens(camera.frustum().half_size, camera.near, camera.far, camera.orthographic)
        looking = convert_axes(camera.pose.rotation, OPENCV_AXES, OPENGL_AXES)
        self._fixed = [
            (functools.partial(_node, "floor", _FLOOR, (1, 1, 1)), pose_at(0, 0, 0)),
            (functools.partial(_node, "mat", MAT.model.visuals[0], MAT.color), MAT.pose),
            (functools.partial(Node, "camera", lens), Pose(camera.pose.position, looking)),
        ]

    def add_frame(self) -> None:
        poses = body_poses(self._world)
        moving = [(make, poses[owner]) for make, owner in self._parts]
        for index, (make, pose) in enumerate([*self._fixed, *moving]):
            self._animation.place(index, make, pose.position, pose.rotation)
        self._animation.end_frame()
