"""Converts one `mjvGeom` to the renderer's geoms. Most become one, and some become several or none."""

import math

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import advance, as_words
from envwrap.render.mujoco.conversion_state import copy, keep_geom, next_geom
from envwrap.render.mujoco.decorations import add_as_triangles, add_line, add_line_box
from envwrap.render.mujoco.differences import (
    PRIMITIVES_HAVE_UVS,
    casts_shadow,
    geom_type,
    scene_flag,
    texture_of,
)
from envwrap.render.mujoco.flexes import add_flex
from envwrap.render.mujoco.imports import mujoco
from envwrap.render.mujoco.limits import Limit
from envwrap.render.mujoco.mesh_geoms import add_height_field, add_mesh, add_skin
from envwrap.render.scene import GEOM, NO_TEXTURE
from envwrap.render.shapes import BOX, CAPSULE, CYLINDER, ELLIPSOID, PLANE

_PLANE, _HFIELD, _SPHERE, _CAPSULE = map(geom_type, ("PLANE", "HFIELD", "SPHERE", "CAPSULE"))
_CYLINDER, _BOX, _MESH, _SDF = map(geom_type, ("CYLINDER", "BOX", "MESH", "SDF"))
_ARROW, _ARROW2, _LINE, _LINEBOX = map(geom_type, ("ARROW", "ARROW2", "LINE", "LINEBOX"))
_FLEX, _SKIN, _LABEL, _TRIANGLE, _DISC = map(geom_type, ("FLEX", "SKIN", "LABEL", "TRIANGLE", "DISC"))
_NONE = geom_type("NONE")
_CULL_FACE, _REFLECTION = scene_flag("CULL_FACE"), scene_flag("REFLECTION")
_DECOR, _MODEL_GEOM = int(mujoco.mjtCatBit.mjCAT_DECOR), int(mujoco.mjtObj.mjOBJ_GEOM)
_LABELS, _SKEWED_GEOM = int(Limit.LABELS), int(Limit.SKEWED_GEOM)
_CUBE_MAP_WITH_UVS, _ENDLESS_CUBE_MAP = int(Limit.CUBE_MAP_WITH_UVS), int(Limit.ENDLESS_CUBE_MAP)
_INSIDE_OUT = int(Limit.INSIDE_OUT)

_GEOM_WORDS = GEOM.word_count
_MAX_PLANE_CELLS = 200  # the most cells along a plane's side
_LEAST_ROUND_SLICES, _LEAST_ROUND_STACKS = 20, 10  # with fewer, the corners of a round shape can be seen


@inline
def has_texture(state: Ptr, index: int) -> bool:
    """Return whether one of the model's textures is loaded. If not, ask for it."""
    if not state.scene.textures[2 * index].width:
        state.wanted_textures[index] = state.incomplete = 1
    return bool(state.scene.textures[2 * index].width)


@inline
def _is_rotation(mat: Ptr) -> bool:
    """Return whether a matrix is near enough to a rotation."""
    error = 0.0
    for row in range(0, 9, 3):
        other = (row + 3) % 9
        error += abs(mat[row] * mat[row] + mat[row + 1] * mat[row + 1] + mat[row + 2] * mat[row + 2] - 1.0)
        error += abs(mat[row] * mat[other] + mat[row + 1] * mat[other + 1] + mat[row + 2] * mat[other + 2])
    return error < 0.1


@inline
def _is_mirrored(mat: Ptr) -> bool:
    """Return whether a matrix has a negative determinant."""
    x, y = mat[4] * mat[8] - mat[5] * mat[7], mat[5] * mat[6] - mat[3] * mat[8]
    return bool(mat[0] * x + mat[1] * y + mat[2] * (mat[3] * mat[7] - mat[4] * mat[6]) < 0.0)


@inline
def _sorting_radius(source: Ptr) -> float:
    """Return the radius by which MuJoCo sorts a transparent geom."""
    x, y, z = source.size[0], source.size[1], source.size[2]
    if source.objtype == _MODEL_GEOM:
        return float(source.modelrbound)
    if source.type == _CAPSULE:
        return float(x + z)
    if source.type == _CYLINDER or source.type == _BOX:
        return math.sqrt(x * x + z * z + (y * y if source.type == _BOX else 0.0))
    return float(max(x, y, z))


@inline
def _copy_rounded(source: Ptr, target: Ptr, count: int, unit: float) -> None:
    """Copy numbers with the precision that a float32 has at `2 * unit`, or less if they are larger.

    A body at rest still trembles by about 1e-10, which would show in numbers near 0 and outdate its tiles.
    """
    shift = np.float32(2.0 * min(unit, 1.0))
    for k in range(count):
        target[k] = (source[k] + shift) - shift


@inline
def _start_geom(mjv_scene: Ptr, state: Ptr, source: Ptr, geom: Ptr) -> None:
    """Fill in the members that all shapes have, and clear the others."""
    words = as_words(geom)
    for word in range(_GEOM_WORDS):
        words[word] = 0
    geom.segmentation_id[0], geom.segmentation_id[1], geom.segment = (
        source.objid,
        source.objtype,
        source.segid,
    )
    geom.casts_shadow = casts_shadow(source) and source.category != _DECOR
    geom.two_sided, geom.radius = not mjv_scene.flags[_CULL_FACE], _sorting_radius(source)
    copy(source.size, geom.size, 3)
    _copy_rounded(
        source.pos, geom.position, 3, min(abs(source.size[0]), abs(source.size[1]), abs(source.size[2]))
    )
    _copy_rounded(source.mat, geom.rotation, 9, 1.0)
    copy(source.rgba, geom.rgba, 4)
    geom.emission, geom.specular = source.emission, source.specular
    geom.reflectance = source.reflectance if mjv_scene.flags[_REFLECTION] else 0.0
    if 0.0 <= source.shininess <= 1.0:  # OpenGL refuses any other, and keeps the one that it has
        state.shininess = source.shininess * 128.0
    geom.shininess = state.shininess
    geom.texture = geom.alpha_texture = NO_TEXTURE


@noinline
def _set_texture(m: Ptr, state: Ptr, source: Ptr, geom: Ptr, has_uvs: bool) -> None:
    """Give a geom its material's texture, if there is one."""
    index, uniform, repeat_x, repeat_y = texture_of(m, source)
    if not 0 <= index < m.ntex or not has_texture(state, index):
        return
    geom.texture, cube = 2 * index, state.scene.textures[2 * index].cube
    if state.scene.textures[2 * index + 1].width:
        geom.alpha_texture = 2 * index + 1
    if cube and source.texcoord:
        state.limits |= _CUBE_MAP_WITH_UVS
    if cube and uniform and source.type == _PLANE and source.size[0] == source.size[1] == 0.0:
        state.limits |= _ENDLESS_CUBE_MAP
    geom.projected = not cube and not has_uvs
    for k in range(3):
        size, repeat = source.size[k], 1.0 * (repeat_y if k else repeat_x)
        if cube:
            geom.texture_scale[k] = size if uniform else 1.0
        elif has_uvs and not PRIMITIVES_HAVE_UVS:
            geom.texture_scale[k] = 1.0
        else:
            repeat = 1.0 if has_uvs and not repeat > 0.0 else repeat
            geom.texture_scale[k] = repeat * (size if uniform and size > 0.0 else 1.0)
            if not has_uvs and source.dataid >= 0 and size > 0.0:  # its vertices are in metres
                geom.texture_scale[k] /= size


@inline
def _add_plane(m: Ptr, state: Ptr, source: Ptr, geom: Ptr) -> None:
    """Add a plane, with the grid of cells into which MuJoCo divides it for lighting."""
    geom.shape = PLANE
    if 0 <= source.dataid < state.plane_count:  # OpenGL takes its size from the model
        index = state.planes[source.dataid]
        size, material = advance(m.geom_size, 3 * index), m.geom_matid[index]
        for k in range(2):
            geom.size[k] = size[k]
            if geom.size[k] > 0.0:
                geom.lighting_cell[k] = 2.0 * max(np.float32(size[2]), geom.size[k] / (_MAX_PLANE_CELLS - 2))
            else:
                reach = 2.1 * m.vis.map.zfar * m.stat.extent
                repeat = m.mat_texrepeat[2 * material + k] if 0 <= material < m.nmat else 0.0
                period = 2.0 / repeat if repeat > 0.0 else reach / (_MAX_PLANE_CELLS - 2)
                geom.lighting_cell[k] = (reach + 2.0 * period) / _MAX_PLANE_CELLS
        keep_geom(state)
    elif source.size[0] > 0.0 and source.size[1] > 0.0:  # a square of size 1, which OpenGL scales
        for k in range(2):
            geom.lighting_cell[k] = 2.0 * source.size[k] / m.vis.quality.numquads
            if geom.projected or (geom.texture >= 0 and state.scene.textures[geom.texture].cube):
                geom.texture_scale[k] /= source.size[k]
        keep_geom(state)


@inline
def _add_solid(m: Ptr, state: Ptr, source: Ptr, geom: Ptr) -> None:
    """Add a sphere, an ellipsoid, a capsule, a cylinder or a box: by its formula, if that looks the same."""
    kind, quality = source.type, m.vis.quality
    tube = kind in (_CAPSULE, _CYLINDER)
    coarse = quality.numslices < _LEAST_ROUND_SLICES or quality.numstacks < _LEAST_ROUND_STACKS
    oval = tube and source.size[0] != source.size[1]
    if (coarse and kind != _BOX) or oval or geom.two_sided:
        add_as_triangles(m, state, source)
        return
    geom.shape = BOX if kind == _BOX else ELLIPSOID if not tube else CAPSULE if kind == _CAPSULE else CYLINDER
    for k in range(3 if kind == _BOX else 0):
        geom.lighting_cell[k] = 2.0 * source.size[k] / quality.numquads
    keep_geom(state)


@inline
def add_geom(m: Ptr, mjv_scene: Ptr, state: Ptr, source: Ptr) -> None:
    """Add what OpenGL would draw for an `mjvGeom` to the renderer's scene."""
    kind, geom = source.type, next_geom(state)
    if source.label[0]:
        state.limits |= _LABELS
    if kind in (_LABEL, _NONE):
        return
    if kind != _FLEX and kind != _SKIN and not _is_rotation(source.mat):
        if abs(source.mat[0]) + abs(source.mat[1]) + abs(source.mat[2]) > 0.0:  # zeros and NaN show nothing
            state.limits |= _SKEWED_GEOM
        return
    _start_geom(mjv_scene, state, source, geom)
    solid = _SPHERE <= kind <= _BOX
    decoration = _ARROW <= kind <= _ARROW2 or kind in (_TRIANGLE, _DISC)
    if _is_mirrored(source.mat) or (solid and min(source.size[0], source.size[1], source.size[2]) < 0.0):
        state.limits |= _INSIDE_OUT
    if source.matid >= 0:
        primitive = solid or decoration or kind == _PLANE
        _set_texture(m, state, source, geom, PRIMITIVES_HAVE_UVS if primitive else source.texcoord != 0)
    if solid:
        _add_solid(m, state, source, geom)
    elif kind == _PLANE:
        _add_plane(m, state, source, geom)
    elif kind in (_MESH, _SDF):
        add_mesh(m, state, source, geom)
    elif kind == _HFIELD:
        add_height_field(m, state, source, geom)
    elif kind == _SKIN:
        add_skin(m, mjv_scene, state, source, geom)
    elif kind == _FLEX:
        add_flex(mjv_scene, state, source)
    elif kind == _LINE:
        add_line(m, state, source)
    elif kind == _LINEBOX:
        add_line_box(m, state, source)
    elif decoration:
        add_as_triangles(m, state, source)
    else:
        state.unknown_type = kind
