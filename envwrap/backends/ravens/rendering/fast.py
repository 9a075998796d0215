"""The world, drawn by envwrap's renderer."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.ravens.kinematics import link_poses
from envwrap.backends.ravens.objects import robot
from envwrap.backends.ravens.objects.colors import DARK
from envwrap.backends.ravens.objects.models import Color, Kind, Part
from envwrap.backends.ravens.objects.surfaces import Surface
from envwrap.backends.ravens.poses import GROUND, Pose, Y, Z, from_vector
from envwrap.backends.ravens.rendering.cameras import FAR, Lens
from envwrap.backends.ravens.world import World
from envwrap.render.meshes import Mesh
from envwrap.render.scene import NO_TEXTURE, Scene, Shape
from envwrap.render.textures import TextureSet
from envwrap.render.view import View

_SHAPES = {Kind.BOX: Shape.BOX, Kind.CYLINDER: Shape.CYLINDER, Kind.SPHERE: Shape.ELLIPSOID}
_TO_LIGHT = np.array([-0.5, 0.3, 1.0])  # about as PyBullet has it
_LEAST_CAPACITY = 96

_meshes: weakref.WeakKeyDictionary[Surface, Mesh] = weakref.WeakKeyDictionary()


def _mesh(surface: Surface) -> Mesh:
    if surface not in _meshes:
        corners = np.arange(surface.faces.size).reshape(-1, 3)
        uvs = None if surface.uvs is None else (surface.uvs.reshape(-1, 2), corners)
        _meshes[surface] = Mesh(surface.vertices, surface.faces, uvs=uvs)
    return _meshes[surface]


def _frames(world: World) -> list[Pose]:
    """The arm's links, the tool, and then the objects."""
    return [*link_poses(world.angles), world.pose(world.tool), *map(from_vector, world.vectors().tolist())]


def _moving_parts(world: World) -> list[tuple[Part, Color, int, int]]:
    """Each with its body's colour and id, and its place in `_frames`."""
    tool = world.tool_kind
    owners = [(link.model, link.color, world.arm) for link in world.links] + [
        (tool.model, tool.color, world.tool)
    ]
    listed = [(*owner, frame) for frame, owner in enumerate(owners)]
    if tool.sensor:
        listed.append((tool.sensor.model, tool.sensor.color, world.tool, len(owners) - 1))
    for index, body in enumerate(world.bodies):
        listed.append((body.model, body.color, world.ids[index], len(owners) + index))
    return [
        (part, part.color or color, number, frame)
        for model, color, number, frame in listed
        for part in model.looks
    ]


class FastRenderer:
    """It keeps its views between episodes, since most of each picture stays the same."""

    def __init__(self) -> None:
        self._world: World | None = None
        self._scene = Scene(0)
        self._views: dict[Lens, View] = {}
        self._stagings = 0

    def show(self, world: World) -> None:
        """Take in the world's present state."""
        if world is not self._world:
            self._stage(world)
        frames = _frames(world)
        positions = np.array([frame.position for frame in frames])[self._owners]
        rotations = np.array([frame.rotation for frame in frames])[self._owners]
        self._moving["position"] = positions + np.einsum("nij,nj->ni", rotations, self._offsets)
        self._moving["rotation"] = (rotations @ self._turns).reshape(-1, 9)

    def _stage(self, world: World) -> None:
        parts = _moving_parts(world)
        surfaces = [part.surface for part, *_ in parts if part.surface]
        textures = [surface.texture for surface in surfaces if surface.texture is not None]
        if textures or len(parts) + 2 > len(self._scene.geoms):
            self._scene, self._views = Scene(max(len(parts) + 2, _LEAST_CAPACITY), TextureSet(textures)), {}
            self._scene.add_light(-_TO_LIGHT, ambient=0.6, diffuse=0.27)
            self._scene.add_light(
                -_TO_LIGHT, position=4 * _TO_LIGHT, diffuse=0.1, casts_shadow=1, shadow_reach=3
            )
        scene, self._world = self._scene, world
        self._stagings += 1
        scene.header["geom_count"] = 0
        scene.add_geom(Shape.PLANE, 0, (0, 0, GROUND), label=(world.floor, 0), casts_shadow=0)
        # A plane, since the renderer takes longer over a box.
        mat = robot.MAT.looks[0].half * (1, 1, 0), robot.MAT_POSE.position * (1, 1, 0)
        scene.add_geom(Shape.PLANE, *mat, rgba=(*DARK, 1), label=(world.mat, 0), casts_shadow=0)
        texture_numbers = iter(range(len(textures)))
        for part, color, number, _ in parts:
            members: dict[str, Any] = {"rgba": (*color, 1), "label": (number, 0)}
            if part.surface:
                # Not `add_mesh`, which would keep every episode's meshes. A new one may reuse an address.
                header = _mesh(part.surface).header
                texture = NO_TEXTURE if part.surface.texture is None else next(texture_numbers)
                members |= {
                    "mesh": header,
                    "center": header["center"],
                    "revision": self._stagings,
                    "texture": texture,
                }
                scene.add_geom(Shape.MESH, header["size"], 0, **members)
            else:
                scene.add_geom(_SHAPES[part.kind], part.half, 0, **members)
        self._moving = scene.geoms[2 : 2 + len(parts)]
        self._owners = [frame for *_, frame in parts]
        self._offsets = np.array([part.pose.position for part, *_ in parts])
        self._turns = np.array([part.pose.rotation for part, *_ in parts])

    def _view(self, lens: Lens) -> View:
        (height, width), (across, up), pose = lens.size, lens.half_window, lens.pose
        more = {"near": lens.near, "far": FAR, "orthographic": lens.orthographic}
        self._scene.look(pose.position, pose.rotation[:, Z], -pose.rotation[:, Y], (across, up), **more)
        if not lens.orthographic:
            self._scene.header["camera"]["center"] = -across / width, -up / height
        if lens not in self._views:
            self._views[lens] = View(self._scene, height, width)
        return self._views[lens]

    def color(self, lens: Lens) -> NDArray[np.uint8]:
        picture = self._view(lens).rgb()
        return picture[::-1] if lens.orthographic else picture

    def geometry(self, lens: Lens) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Depths, and body ids."""
        depths, labels = self._view(lens).depth_and_segmentation()
        rows = slice(None, None, -1 if lens.orthographic else 1)
        return depths[rows], labels[rows, :, 0]
