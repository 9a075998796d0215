"""Rendering a Ravens world with envwrap's fast renderer."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.ravens.kinematics import link_poses
from envwrap.backends.ravens.objects.meshes import TriangleMesh
from envwrap.backends.ravens.objects.models import Body, Color, Geom
from envwrap.backends.ravens.objects.robot import MAT, Link, Tool
from envwrap.backends.ravens.rendering.cameras import forward_and_up
from envwrap.backends.ravens.workspace import GROUND
from envwrap.backends.ravens.world import RavensWorld
from envwrap.core.cameras import Camera
from envwrap.core.poses import Pose, pose_from_vector
from envwrap.render.meshes import Mesh
from envwrap.render.scene import NO_TEXTURE, Scene, Shape
from envwrap.render.textures import TextureSet
from envwrap.render.view import View

_SHAPES = {"box": Shape.BOX, "cylinder": Shape.CYLINDER, "sphere": Shape.ELLIPSOID}
_TO_LIGHT = np.array([-0.5, 0.3, 1.0])  # about as PyBullet has it
_LAMP = 4 * _TO_LIGHT  # where shadows are cast from
_LEAST_CAPACITY = 96  # geoms, so that most episodes can reuse the scene and its views

_meshes: weakref.WeakKeyDictionary[TriangleMesh, Mesh] = weakref.WeakKeyDictionary()


def _render_mesh(mesh: TriangleMesh) -> Mesh:
    """Return the renderer's form of a mesh, which is cached for as long as the mesh lives."""
    if mesh not in _meshes:
        corners = np.arange(mesh.faces.size).reshape(-1, 3)
        uvs = None if mesh.uvs is None else (mesh.uvs.reshape(-1, 2), corners)
        _meshes[mesh] = Mesh(mesh.vertices, mesh.faces, uvs=uvs)
    return _meshes[mesh]


def body_poses(world: RavensWorld) -> list[Pose]:
    """Return the poses of the arm's links, the tool, its sensor if it has one, and then the objects."""
    tool = [world.pose(world.tool)] * (2 if world.tool_def.sensor else 1)
    return [*link_poses(world.angles), *tool, *map(pose_from_vector, world.pose_vectors().tolist())]


def moving_geoms(world: RavensWorld) -> list[tuple[Geom, Color, int, int]]:
    """Return each visual geom with its colour, its body's id, and its index into `body_poses`."""
    tool = world.tool_def
    owners: list[tuple[Link | Tool | Body, int]] = [(link, world.arm) for link in world.links]
    owners += [(piece, world.tool) for piece in (tool, tool.sensor) if piece]
    owners += zip(world.bodies, world.body_ids, strict=True)
    return [
        (geom, geom.color or owner.color, body_id, index)
        for index, (owner, body_id) in enumerate(owners)
        for geom in owner.model.visuals
    ]


class RavensFastRenderer:
    """Ravens' fast renderer. It keeps its views between episodes, as most of an image stays the same."""

    def __init__(self) -> None:
        self._world: RavensWorld | None = None
        self._scene = Scene(0)
        self._views: dict[Camera, View] = {}
        self._revision = 0

    def update_scene(self, world: RavensWorld) -> None:
        """Copy the world's current state into the scene."""
        if world is not self._world:
            self._load_world(world)
        poses = body_poses(world)
        positions = np.array([pose.position for pose in poses])[self._owners]
        rotations = np.array([pose.rotation for pose in poses])[self._owners]
        self._moving["position"] = positions + np.einsum("nij,nj->ni", rotations, self._offsets)
        self._moving["rotation"] = (rotations @ self._rotations).reshape(-1, 9)

    def _load_world(self, world: RavensWorld) -> None:
        """Replace the scene's geoms with those of a new episode."""
        geoms = moving_geoms(world)
        meshes = [geom.mesh for geom, *_ in geoms if geom.mesh]
        textures = [mesh.texture for mesh in meshes if mesh.texture is not None]
        if textures or len(geoms) + 2 > len(self._scene.geoms):
            self._scene, self._views = Scene(max(len(geoms) + 2, _LEAST_CAPACITY), TextureSet(textures)), {}
            self._scene.add_light(-_TO_LIGHT, ambient=0.6, diffuse=0.27)
            self._scene.add_light(-_TO_LIGHT, position=_LAMP, diffuse=0.1, casts_shadow=1, shadow_reach=3)
        scene, self._world = self._scene, world
        self._revision += 1
        scene.header["geom_count"] = 0
        scene.add_geom(Shape.PLANE, 0, (0, 0, GROUND), segmentation_id=(world.floor, 0), casts_shadow=0)
        # The mat is a plane, which renders faster than a box.
        mat = MAT.model.visuals[0].half * (1, 1, 0), MAT.pose.position * (1, 1, 0)
        scene.add_geom(
            Shape.PLANE, *mat, rgba=(*MAT.color, 1), segmentation_id=(world.mat, 0), casts_shadow=0
        )
        texture_numbers = iter(range(len(textures)))
        for geom, color, body_id, _ in geoms:
            members: dict[str, Any] = {"rgba": (*color, 1), "segmentation_id": (body_id, 0)}
            if geom.mesh:
                # `revision` marks a new mesh at an old address.
                header = _render_mesh(geom.mesh).header
                texture = NO_TEXTURE if geom.mesh.texture is None else next(texture_numbers)
                members.update(mesh=header, center=header["center"], revision=self._revision, texture=texture)
                scene.add_geom(Shape.MESH, header["size"], 0, **members)
            else:
                scene.add_geom(_SHAPES[geom.kind], geom.half, 0, **members)
        self._moving = scene.geoms[2 : 2 + len(geoms)]
        self._owners = [index for *_, index in geoms]
        self._offsets = np.array([geom.pose.position for geom, *_ in geoms])
        self._rotations = np.array([geom.pose.rotation for geom, *_ in geoms])

    def _view(self, camera: Camera) -> View:
        """Point the scene's camera as `camera` says, and return the view that belongs to it."""
        frustum, (forward, up) = camera.frustum()._asdict(), forward_and_up(camera)
        self._scene.set_camera(camera.pose.position, forward, up, orthographic=camera.orthographic, **frustum)
        if camera not in self._views:
            self._views[camera] = View(self._scene, *camera.size)
        return self._views[camera]

    def render_rgb(self, camera: Camera) -> NDArray[np.uint8]:
        image = self._view(camera).rgb()
        return image[::-1] if camera.orthographic else image

    def render_depth_and_segmentation(self, camera: Camera) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return each pixel's depth in metres, and its body id."""
        depth, segmentation = self._view(camera).depth_and_segmentation()
        rows = slice(None, None, -1 if camera.orthographic else 1)
        return depth[rows], segmentation[rows, :, 0]
