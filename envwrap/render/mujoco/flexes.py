"""Converts flexes: spheres at their vertices, cylinders along their edges, and their faces."""

import math

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import advance
from envwrap.render.mujoco.conversion_state import copy, has_mesh, keep_geom, keep_part, next_geom
from envwrap.render.mujoco.mesh_geoms import call_refit, put_at_origin, set_mesh
from envwrap.render.scene import NO_TEXTURE
from envwrap.render.shapes import CYLINDER, ELLIPSOID
from envwrap.render.simd_types import LANES

_GRID_BITS = 10  # along each axis, of the grid by which triangles are sorted
_INDEX_BITS = 32


@inline
def _sort(values: Ptr, count: int) -> None:
    """Sort in place, by Shell's method."""
    gap = count
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for index in range(gap, count):
            value, place = values[index], index
            while place >= gap and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value


@inline
def _sort_by_place(corners: Ptr, count: int, order: Ptr) -> None:
    """Fill the low bits of `order` with the triangles along a Z-order curve, which keeps leaves small."""
    low_x = low_y = low_z = math.inf
    for at in range(0, 9 * count, 9):
        low_x, low_y, low_z = (
            min(low_x, corners[at]),
            min(low_y, corners[at + 1]),
            min(low_z, corners[at + 2]),
        )
    low, extent = (low_x, low_y, low_z), 1e-30
    for at in range(0, 9 * count, 9):
        extent = max(extent, corners[at] - low_x, corners[at + 1] - low_y, corners[at + 2] - low_z)
    for index in range(count):
        code = 0
        for k in range(3):
            share = (corners[9 * index + k] - low[k]) / extent
            cell = int(share * ((1 << _GRID_BITS) - 1)) if 0.0 <= share <= 1.0 else 0
            for bit in range(_GRID_BITS):
                code |= ((cell >> bit) & 1) << (3 * bit + k)
        order[index] = (code << _INDEX_BITS) | index
    _sort(order, count)


@inline
def _update(source: Ptr, scale: float, target: Ptr, count: int) -> bool:
    """Copy `count` values times `scale`, and return whether any changed."""
    changed = False
    for k in range(count):
        value = np.float32(source[k] * scale)
        changed |= target[k] != value
        target[k] = value
    return changed


@inline
def _update_faces(mjv_scene: Ptr, first: int, count: int, mapped: bool, slot: Ptr) -> bool:
    """Copy faces from MuJoCo's scene into a slot's mesh, and return whether that has changed."""
    mesh, changed = slot.mesh, False
    _sort_by_place(advance(mjv_scene.flexface, 9 * first), count, slot.order)
    for place in range(mesh.leaf_count * LANES):  # the last face fills up the last leaf
        face = first + (slot.order[min(place, count - 1)] & ((1 << _INDEX_BITS) - 1))
        changed |= _update(advance(mjv_scene.flexface, 9 * face), 1.0, advance(mesh.vertices, 9 * place), 9)
        for at in range(0, 9, 3):
            normal = advance(mjv_scene.flexnormal, 9 * face + at)
            length = math.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2 + 1e-30)
            changed |= _update(normal, 1.0 / length, advance(mesh.normals, 9 * place + at), 3)
        if mapped:
            changed |= _update(
                advance(mjv_scene.flextexcoord, 6 * face), 1.0, advance(mesh.uvs, 6 * place), 6
            )
    return changed


@inline
def _lay_along(geom: Ptr, start: Ptr, end: Ptr) -> None:
    """Make a geom's z axis and its half-length those of the line between two points."""
    x, y, z = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    length = math.sqrt(x * x + y * y + z * z + 1e-30)
    scale = (1.0 if z >= 0.0 else -1.0) / length
    x, y, z = x * scale, y * scale, z * scale
    bend = -1.0 / (1.0 + z)
    rotation = (1.0 + bend * x * x, bend * x * y, x, bend * x * y, 1.0 + bend * y * y, y, -x, -y, z)
    for k in range(9):
        geom.rotation[k] = rotation[k]
    for k in range(3):
        geom.position[k] = 0.5 * (start[k] + end[k])
    geom.size[2] = 0.5 * length


@inline
def _add_vertices_and_edges(mjv_scene: Ptr, state: Ptr, flex: int, radius: float) -> None:
    """Add those of a flex's vertices and edges that the scene shows. They have no texture."""
    geom, vertices = next_geom(state), advance(mjv_scene.flexvert, 3 * mjv_scene.flexvertadr[flex])
    textures, vertex_count = (geom.texture, geom.alpha_texture), mjv_scene.flexvertnum[flex]
    geom.texture = geom.alpha_texture = NO_TEXTURE
    geom.size[0] = geom.size[1] = geom.size[2] = radius
    for vertex in range(vertex_count if mjv_scene.flexvertopt else 0):
        geom.shape = ELLIPSOID
        copy(advance(vertices, 3 * vertex), geom.position, 3)
        geom = keep_part(state)
    edges = advance(mjv_scene.flexedge, 2 * mjv_scene.flexedgeadr[flex])
    for edge in range(mjv_scene.flexedgenum[flex] if mjv_scene.flexedgeopt else 0):
        start, end = edges[2 * edge], edges[2 * edge + 1]
        if min(start, end) >= 0 and max(start, end) < vertex_count:
            geom.shape = CYLINDER
            _lay_along(geom, advance(vertices, 3 * start), advance(vertices, 3 * end))
            geom = keep_part(state)
    geom.texture, geom.alpha_texture = textures


@noinline
def add_flex(mjv_scene: Ptr, state: Ptr, source: Ptr) -> None:
    """Add a flex. One with several materials has a geom for each, which shows a run of its faces."""
    flex = source.objid
    if not 0 <= flex < mjv_scene.nflex:
        return
    put_at_origin(next_geom(state))
    first, count = 0, int(mjv_scene.flexfaceused[flex])
    if source.size[0] > 0.0 and source.dataid <= 0 and not (mjv_scene.flexskinopt and count):
        _add_vertices_and_edges(mjv_scene, state, flex, source.size[0])
    if source.dataid >= 0:
        if not 0.0 <= source.size[1] <= source.size[1] + source.size[2] <= count:
            return
        first, count = int(source.size[1]), int(source.size[2])
    if count <= 0:
        return
    state.flex_count += 1
    if state.flex_count > state.flex_capacity:
        return
    slot, geom = state.flexes[state.flex_count - 1], next_geom(state)
    if has_mesh(state, slot, (float(count), 0.0, 0.0, 0.0, 0.0)):
        if _update_faces(mjv_scene, mjv_scene.flexfaceadr[flex] + first, count, source.texcoord != 0, slot):
            call_refit(state.refit, slot.mesh)
        put_at_origin(geom)
        set_mesh(geom, slot.mesh)
        keep_geom(state)
