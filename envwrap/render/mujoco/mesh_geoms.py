"""Converts the geoms that are a model's meshes, height fields and skins. The last two are refitted."""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import advance
from envwrap.render.mujoco.conversion_state import has_mesh, keep_geom
from envwrap.render.shapes import MESH

_NO_KEY = (0.0,) * 5

call_refit = c_function(None)
"""Calls `refit_tree`, given its address and a mesh."""


@noinline
def set_mesh(geom: Ptr, mesh: Ptr) -> None:
    """Make a geom show a mesh."""
    geom.shape, geom.mesh, geom.revision = MESH, mesh, mesh.revision
    for k in range(3):
        geom.center[k], geom.size[k] = mesh.center[k], mesh.size[k]
    geom.capsule[0], geom.capsule[1] = mesh.capsule[0], mesh.capsule[1]


@inline
def put_at_origin(geom: Ptr) -> None:
    """Give a geom the world's frame."""
    for k in range(3):
        geom.position[k] = 0.0
    for k in range(9):
        geom.rotation[k] = 0.0 if k % 4 else 1.0


@noinline
def _copy_scaled(source: Ptr, scale: float, target: Ptr, step: int, count: int) -> bool:
    """Copy `count` values times `scale` to every `step`th item of `target`. Return whether any changed."""
    changed, factor = False, np.float32(scale)
    for index in range(count):
        value = source[index] * factor
        changed |= target[index * step] != value
        target[index * step] = value
    return changed


@inline
def add_mesh(m: Ptr, state: Ptr, source: Ptr, geom: Ptr) -> None:
    """Add a mesh or its convex hull."""
    if 0 <= source.dataid < 2 * m.nmesh and has_mesh(state, state.meshes[source.dataid], _NO_KEY):
        set_mesh(geom, state.meshes[source.dataid].mesh)
        keep_geom(state)


@noinline
def add_height_field(m: Ptr, state: Ptr, source: Ptr, geom: Ptr) -> None:
    """Add a height field, with the heights and the size that it has in `m`."""
    index = source.dataid
    if not 0 <= index < m.nhfield:
        return
    slot, size, start = state.height_fields[index], advance(m.hfield_size, 4 * index), m.hfield_adr[index]
    rows, columns = int(np.int64(m.hfield_nrow[index])), int(np.int64(m.hfield_ncol[index]))
    if min(rows, columns) < 2 or not 0 <= start <= m.nhfielddata - rows * columns:
        return
    if has_mesh(state, slot, (float(rows), float(columns), size[0], size[1], size[3])):
        heights = advance(slot.mesh.vertices, 2)
        if _copy_scaled(advance(m.hfield_data, start), size[2], heights, 3, rows * columns):
            call_refit(state.refit, slot.mesh)
        set_mesh(geom, slot.mesh)
        keep_geom(state)


@noinline
def add_skin(m: Ptr, mjv_scene: Ptr, state: Ptr, source: Ptr, geom: Ptr) -> None:
    """Add a skin, with the vertices and normals that it has in MuJoCo's scene."""
    index = source.objid
    if not 0 <= index < min(m.nskin, mjv_scene.nskin):
        return
    slot, start, count = state.skins[index], 3 * mjv_scene.skinvertadr[index], mjv_scene.skinvertnum[index]
    if has_mesh(state, slot, (float(count), 0.0, 0.0, 0.0, 0.0)):
        changed = _copy_scaled(advance(mjv_scene.skinvert, start), 1.0, slot.mesh.vertices, 1, 3 * count)
        changed |= _copy_scaled(advance(mjv_scene.skinnormal, start), 1.0, slot.mesh.normals, 1, 3 * count)
        if changed:
            call_refit(state.refit, slot.mesh)
        put_at_origin(geom)
        set_mesh(geom, slot.mesh)
        keep_geom(state)
