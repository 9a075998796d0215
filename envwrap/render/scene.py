"""The renderer's input: plain arrays of geoms and lights, and a camera. The world's z axis is up."""

import enum
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from envwrap.jit.structs import Array, Pointer, Struct
from envwrap.render.meshes import MESH, Mesh
from envwrap.render.textures import TEXTURE, TextureSet

MAX_LIGHTS = 8
NO_TEXTURE = -1

_F = np.float32
_I = np.int32


class Shape(enum.IntEnum):
    """`size` is always the half-extent along each of the geom's axes, but for a capsule's rounded ends."""

    PLANE = 0  # faces +z; a size of 0 is endless
    ELLIPSOID = 1  # or a sphere
    CAPSULE = 2  # along z
    CYLINDER = 3  # along z
    BOX = 4
    MESH = 5


GEOM = Struct(
    "Geom",
    mesh=Pointer(MESH),
    revision=_I,  # the mesh's, so that a change in its shape is one in the geom
    center=Array(_F, 3),  # of the mesh's box, in the geom's frame
    shape=_I,
    label=Array(_I, 2),  # what segmentation reports
    casts_shadow=_I,
    size=Array(_F, 3),
    position=Array(_F, 3),
    rotation=Array(_F, 9),  # row-major, from the geom's frame to the world's
    rgba=Array(_F, 4),
    emission=_F,
    specular=_F,
    shininess=_F,  # the specular exponent
    reflectance=_F,  # only the first opaque plane or box that has any is a mirror
    texture=_I,
    texture_scale=Array(_F, 3),  # repeats of a flat texture, or the stretch of a cube map
    cell=Array(_F, 3),  # a plane or box is lit at the corners of such cells, and blended between; 0: exactly
)

LIGHT = Struct(
    "Light",
    spot=_I,  # else directional
    casts_shadow=_I,
    position=Array(_F, 3),
    direction=Array(_F, 3),
    ambient=Array(_F, 3),
    diffuse=Array(_F, 3),
    specular=Array(_F, 3),
    attenuation=Array(_F, 3),
    cos_cutoff=_F,
    exponent=_F,
    shadow_reach=_F,  # shadows fall within a square of this half-width; for a spot, at unit distance
)

CAMERA = Struct(
    "Camera",
    orthographic=_I,
    forward=Array(_F, 3),
    up=Array(_F, 3),
    # The picture's window, at unit distance for a perspective camera. A half-width of 0 keeps pixels square.
    center=Array(_F, 2),
    half_size=Array(_F, 2),
    near=_F,
    far=_F,
    position=Array(_F, 3),  # last, so that all before it settles the look of the sky
)

SCENE = Struct(
    "Scene",
    geoms=Pointer(GEOM),
    lights=Pointer(LIGHT),
    textures=Pointer(TEXTURE),
    texels=Pointer(_I),
    geom_count=_I,
    light_count=_I,
    sky=_I,  # a cube map
    haze=Array(_F, 3),  # the colour where an endless plane meets the sky
    haze_depth=_F,  # the share of the distance to the sky that it covers
    camera=CAMERA,
)


class Scene:
    """Room for `capacity` geoms. Change the arrays in place between pictures."""

    def __init__(self, capacity: int, textures: TextureSet | None = None, sky: int = NO_TEXTURE) -> None:
        self.textures = textures or TextureSet([])
        self.geoms = GEOM.new(capacity, texture=NO_TEXTURE)
        self._meshes: list[Mesh] = []
        self.lights = LIGHT.new(MAX_LIGHTS)
        self.header = SCENE.new(
            geoms=self.geoms,
            lights=self.lights,
            textures=self.textures.table,
            texels=self.textures.texels,
            sky=sky,
        )

    def add_geom(self, shape: Shape, size: ArrayLike, position: ArrayLike, **members: ArrayLike) -> None:
        index = int(self.header["geom_count"][0])
        plain = {"rotation": np.eye(3).ravel(), "rgba": 1, "casts_shadow": 1, "texture_scale": 1}
        values = {"texture": NO_TEXTURE, "label": (index, 0), **plain, **members}
        self.geoms[index] = GEOM.new(shape=shape, size=size, position=position, **values)[0]
        self.header["geom_count"] += 1

    def add_mesh(self, mesh: Mesh, position: ArrayLike, **members: ArrayLike) -> None:
        self._meshes.append(mesh)
        size, center = mesh.header["size"], mesh.header["center"]
        self.add_geom(Shape.MESH, size, position, mesh=mesh.header, center=center, **members)

    def add_light(self, direction: ArrayLike, **members: ArrayLike) -> None:
        values = {"attenuation": (1, 0, 0), **members}
        self.lights[self.header["light_count"][0]] = LIGHT.new(direction=_unit(direction), **values)[0]
        self.header["light_count"] += 1

    def look(
        self,
        position: ArrayLike,
        forward: ArrayLike,
        up: ArrayLike,
        half_size: Sequence[float],
        **more: float,
    ) -> None:
        upright = np.cross(np.cross(_unit(forward), _unit(up)), _unit(forward))
        values = {"near": 0.01, "far": 100.0, **more}
        self.header["camera"] = CAMERA.new(
            position=position, forward=_unit(forward), up=_unit(upright), half_size=half_size, **values
        )


def _unit(direction: ArrayLike) -> np.ndarray:
    vector = np.asarray(direction, float)
    return np.asarray(vector / np.linalg.norm(vector))
