"""The renderer's input: plain arrays of geoms and lights, and a camera. The world's z axis is up."""

import enum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.jit.structs import InlineArray, Pointer, Struct
from envwrap.render.mesh_tree import MESH
from envwrap.render.textures import TEXTURE, TextureSet

MAX_LIGHTS = 8
NO_TEXTURE = -1

_F = np.float32
_I = np.int32


class Shape(enum.IntEnum):
    """A geom's shape. Its `size` is the half-extent along each axis, not counting a capsule's round ends."""

    PLANE = 0  # faces +z; a size of 0 is endless
    ELLIPSOID = 1  # or a sphere
    CAPSULE = 2  # along z
    CYLINDER = 3  # along z
    BOX = 4
    MESH = 5
    LINE = 6  # along z, and unlit; its radius is size[1] times the depth, and at most size[0]


# One object in the scene. Colours run from 0 to 1.
GEOM = Struct(
    "Geom",
    mesh=Pointer(MESH),  # if its shape is a mesh
    revision=_I,  # the mesh's, so that a change to the mesh also changes this struct
    center=InlineArray(_F, 3),  # of the mesh's bounding box, in the geom's frame
    capsule=InlineArray(_F, 2),  # the mesh's, unless it is zeros or the mesh is stretched
    scaled=_I,  # whether the mesh is stretched by `scale`; `center` and `size` are those after stretching
    scale=InlineArray(_F, 3),
    two_sided=_I,  # whether the backs of the mesh's triangles show too
    shape=_I,  # a `Shape`
    segmentation_id=InlineArray(_I, 2),  # what a segmentation reports for it
    segment=_I,  # a third number for segmentations, which leave the geom out if it is negative
    casts_shadow=_I,
    size=InlineArray(_F, 3),  # see `Shape`
    position=InlineArray(_F, 3),
    rotation=InlineArray(_F, 9),  # row-major, from the geom's frame to the world's
    rgba=InlineArray(_F, 4),
    radius=_F,  # transparent geoms are sorted by their distance less this
    emission=_F,  # the share of its colour that shows without light
    specular=_F,  # the strength of highlights
    shininess=_F,  # the specular exponent
    reflectance=_F,  # only the first opaque plane or box that has any is a mirror, on its +z face
    texture=_I,  # an index into the scene's textures, or NO_TEXTURE
    alpha_texture=_I,  # likewise, of a grey image that multiplies the geom's alpha
    projected=_I,  # whether a convex geom's 2D texture is cast along z, as on a mesh without uvs
    texture_scale=InlineArray(_F, 3),  # repeats of a 2D texture, or the stretch of a cube map
    # A plane or a box is lit at the corners of a grid with this spacing, or at each pixel if it is 0.
    lighting_cell=InlineArray(_F, 3),
)

# A light of OpenGL's fixed-function pipeline.
LIGHT = Struct(
    "Light",
    spot=_I,  # else directional
    casts_shadow=_I,
    position=InlineArray(_F, 3),  # a directional light needs one only for its shadows
    direction=InlineArray(_F, 3),  # of unit length
    ambient=InlineArray(_F, 3),
    diffuse=InlineArray(_F, 3),
    specular=InlineArray(_F, 3),
    # For a spot light.
    attenuation=InlineArray(_F, 3),  # the constant, linear and quadratic terms in distance
    cos_cutoff=_F,  # the cosine of half of its cone's angle
    exponent=_F,  # how quickly it fades from the cone's axis
    # For either kind.
    shadow_reach=_F,  # shadows fall within a square of this half-width; for a spot, at unit distance
)

# The window is the rectangle that the image shows. With perspective, it lies at unit distance.
CAMERA = Struct(
    "Camera",
    orthographic=_I,
    forward=InlineArray(_F, 3),  # of unit length
    up=InlineArray(_F, 3),  # of unit length, at right angles to `forward`
    center=InlineArray(_F, 2),  # of the window, to the right and upwards
    half_size=InlineArray(_F, 2),  # of the window; a half-width of 0 keeps pixels square
    near=_F,  # the least and greatest depths that show
    far=_F,
    position=InlineArray(_F, 3),  # last, since the sky's image depends only on the members before it
)

SCENE = Struct(
    "Scene",
    geoms=Pointer(GEOM),
    lights=Pointer(LIGHT),
    textures=Pointer(TEXTURE),
    revision=_I,  # raise it when a texture or a mesh is replaced, so that views drop their last images
    geom_count=_I,
    light_count=_I,
    sky=_I,  # the index of a cube map, or NO_TEXTURE for black
    haze=InlineArray(_F, 3),  # the colour where an endless plane meets the sky
    haze_depth=_F,  # the share of the distance to the sky that the haze covers
    fog=_I,  # whether colours fade to `fog_color`, from the depth `fog_start` to `fog_end`
    fog_color=InlineArray(_F, 3),
    fog_start=_F,
    fog_end=_F,
    additive=_I,  # whether transparent geoms add their colour and hide nothing
    single_sample=_I,  # whether a pixel shows only its centre, with no multisampling
    camera=CAMERA,
)


class Scene:
    """Up to `capacity` geoms, with lights, textures and a camera.

    `geoms`, `lights` and `header` are NumPy arrays of the structs `GEOM`, `LIGHT` and `SCENE`. Change them in
    place between images. `sky` is the index of a cube map among `textures`.
    """

    def __init__(self, capacity: int, textures: TextureSet | None = None, sky: int = NO_TEXTURE) -> None:
        self.textures = textures or TextureSet([])
        self.geoms = GEOM.new(capacity, texture=NO_TEXTURE, alpha_texture=NO_TEXTURE)
        self.lights = LIGHT.new(MAX_LIGHTS)
        self.header = SCENE.new(geoms=self.geoms, lights=self.lights, textures=self.textures.table, sky=sky)

    def add_geom(self, shape: Shape, size: ArrayLike, position: ArrayLike, **members: ArrayLike) -> None:
        """Append a geom. `members` are those of `GEOM`; by default it is white and casts shadows."""
        index = int(self.header["geom_count"][0])
        defaults = {"rotation": np.eye(3).ravel(), "rgba": 1, "casts_shadow": 1, "texture_scale": 1}
        defaults |= {"texture": NO_TEXTURE, "alpha_texture": NO_TEXTURE, "segmentation_id": (index, 0)}
        values = {**defaults, "radius": np.max(size), **members}
        self.geoms[index] = GEOM.new(shape=shape, size=size, position=position, **values)[0]
        self.header["geom_count"] += 1

    def add_light(self, direction: ArrayLike, **members: ArrayLike) -> None:
        """Append a light that shines along `direction`. `members` are those of `LIGHT`."""
        values = {"attenuation": (1, 0, 0), **members}
        self.lights[self.header["light_count"][0]] = LIGHT.new(direction=_normalized(direction), **values)[0]
        self.header["light_count"] += 1

    def set_camera(
        self, position: ArrayLike, forward: ArrayLike, up: ArrayLike, half_size: ArrayLike, **members: float
    ) -> None:
        """Set the camera. `half_size` and `members` are those of `CAMERA`, and `up` may be approximate."""
        forward = _normalized(forward)
        up = _normalized(np.cross(np.cross(forward, _normalized(up)), forward))
        values = {"near": 0.01, "far": 100.0, "half_size": half_size, **members}
        self.header["camera"] = CAMERA.new(position=position, forward=forward, up=up, **values)


def _normalized(direction: ArrayLike) -> NDArray[np.float64]:
    vector = np.asarray(direction, float)
    return np.asarray(vector / np.linalg.norm(vector))
