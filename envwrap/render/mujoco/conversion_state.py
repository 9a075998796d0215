"""The struct through which compiled code converts MuJoCo's scenes, and asks Python for what it lacks.

Compiled code cannot allocate. When it needs a mesh, a texture or more room, it says so here and goes on.
`converter.SceneConverter` then provides those, and the scene is converted again.
"""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import InlineArray, Pointer, Struct, as_words
from envwrap.render.mesh_tree import MESH
from envwrap.render.scene import GEOM, SCENE

KEY_LENGTH = 5
_GEOM_WORDS = GEOM.word_count

# The place of one mesh.
MESH_SLOT = Struct(
    "MeshSlot",
    mesh=Pointer(MESH),
    loaded=np.int32,
    wanted=np.int32,
    key=InlineArray(np.float64, KEY_LENGTH),  # the settings that it is built for, such as its size
    order=Pointer(np.int64),  # for a flex, scratch for sorting its triangles
)

CONVERSION = Struct(
    "Conversion",
    scene=Pointer(SCENE),
    capacity=np.int64,  # of the scene, in geoms; one more lies behind them, to take any overflow
    refit=np.uintp,  # the address of `refit_tree`
    sky=np.int64,  # the index of the skybox, or NO_TEXTURE
    planes=Pointer(np.int32),  # the model's geoms that are planes
    plane_count=np.int64,
    # The scene has two textures for each of the model's: its colours and its alpha.
    wanted_textures=Pointer(np.int32),
    meshes=Pointer(MESH_SLOT),  # each of the model's meshes, and after each its convex hull
    height_fields=Pointer(MESH_SLOT),
    skins=Pointer(MESH_SLOT),
    primitives=Pointer(MESH_SLOT),  # for each `Primitive`
    flexes=Pointer(MESH_SLOT),  # for each flex geom with faces, in the scene's order
    flex_capacity=np.int64,
    known_limits=np.int64,  # those of which Python has warned
    # Set for each scene.
    needs_python=np.int64,
    pixel_size=np.float64,  # in the camera's window
    shininess=np.float64,  # of the last geom that had a valid one
    geom_count=np.int64,  # these two may exceed the capacities
    flex_count=np.int64,
    incomplete=np.int64,  # whether something is wanted
    limits=np.int64,  # bits of `Limit`
    unknown_type=np.int64,  # of a geom that cannot be rendered, or 0
)


@noinline
def has_mesh(state: Ptr, slot: Ptr, key: tuple[float, ...]) -> bool:
    """Return whether a slot holds the mesh for these settings. If not, ask for it."""
    for k in range(KEY_LENGTH):
        value = key[k] if abs(key[k]) < 1e30 else 0.0  # NaN would never match
        if slot.key[k] != value:
            slot.key[k], slot.loaded = value, 0
    if not slot.loaded:
        slot.wanted = state.incomplete = 1
    return bool(slot.loaded)


@inline
def next_geom(state: Ptr) -> Ptr:
    """Return the geom that is being filled in. It becomes part of the scene by `keep_geom`."""
    return state.scene.geoms[min(state.geom_count, state.capacity)]


@inline
def keep_geom(state: Ptr) -> None:
    """Add the `next_geom` to the scene."""
    state.geom_count += 1


@noinline
def keep_part(state: Ptr) -> Ptr:
    """Add the `next_geom` to the scene, and return the one after it, which starts as its copy."""
    source = as_words(next_geom(state))
    state.geom_count += 1
    target = as_words(next_geom(state))
    for word in range(_GEOM_WORDS):
        target[word] = source[word]
    return next_geom(state)


@inline
def copy(source: Ptr, target: Ptr, count: int) -> None:
    """Copy `count` numbers."""
    for index in range(count):
        target[index] = source[index]
