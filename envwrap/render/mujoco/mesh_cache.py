"""One simulation's meshes, height fields and skins, kept in step with it."""

from typing import Any

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import Pointer, Struct, advance
from envwrap.render.meshes import MESH, Mesh, fit
from envwrap.render.mujoco.assets import mesh_of, skin_of, terrain_of
from envwrap.render.mujoco.imports import mujoco

_KINDS = mujoco.mjtGeom
_HFIELD, _SKIN = int(_KINDS.mjGEOM_HFIELD), int(_KINDS.mjGEOM_SKIN)
_FLAT = int(mujoco.mjtTexture.mjTEXTURE_2D)
_VISIBLE_GROUPS = 3

_call_fit = c_function(None)

# A place for each of the model's meshes, then its height fields, then its skins.
SHELF = Struct("Shelf", mesh=Pointer(MESH), fit=np.uintp)


class MeshShelf:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._kept: dict[int, Mesh] = {}
        self.table = SHELF.new(model.nmesh + model.nhfield + model.nskin)

    def stock(self) -> int:
        """Add what is visible and missing. Returns how many that was."""
        model, before = self._model, len(self._kept)
        shown = model.geom_group < _VISIBLE_GROUPS
        solid = np.isin(model.geom_type, [int(_KINDS.mjGEOM_MESH), int(_KINDS.mjGEOM_SDF)])
        for start, indices, make in [
            (0, model.geom_dataid[shown & solid], mesh_of),
            (model.nmesh, model.geom_dataid[shown & (model.geom_type == _HFIELD)], terrain_of),
            (model.nmesh + model.nhfield, range(model.nskin), skin_of),
        ]:
            for index in indices:
                if start + index not in self._kept:
                    mesh = make(model, index)
                    self._kept[start + index] = mesh = mesh if make is mesh_of else mesh.copy()
                    self.table[start + index] = mesh.header.ctypes.data, fit.address
        return len(self._kept) - before


@noinline
def _take(source: Ptr, scale: float, target: Ptr, step: int, count: int) -> bool:
    """Returns whether anything changed."""
    changed, factor = False, np.float32(scale)
    for index in range(count):
        value = source[index] * factor
        changed |= target[index * step] != value
        target[index * step] = value
    return changed


@inline
def _follow_skin(listed: Ptr, index: int, mesh: Ptr) -> bool:
    start, count = 3 * listed.skinvertadr[index], 3 * listed.skinvertnum[index]
    moved = _take(advance(listed.skinvert, start), 1.0, mesh.vertices, 1, count)
    return moved | _take(advance(listed.skinnormal, start), 1.0, mesh.normals, 1, count)


@inline
def _follow_terrain(m: Ptr, index: int, mesh: Ptr) -> bool:
    heights, count = advance(m.hfield_data, m.hfield_adr[index]), m.hfield_nrow[index] * m.hfield_ncol[index]
    return _take(heights, m.hfield_size[4 * index + 2], advance(mesh.vertices, 2), 3, count)


@noinline
def describe_mesh(m: Ptr, listed: Ptr, shelf: Ptr, source: Ptr, geom: Ptr) -> bool:
    """Finish a geom that is made of triangles. Returns whether they are on the shelf."""
    skin, terrain = source.type == _SKIN, source.type == _HFIELD
    if not skin and source.dataid < 0:
        return False
    place = shelf[
        m.nmesh + m.nhfield + source.objid
        if skin
        else m.nmesh + source.dataid
        if terrain
        else source.dataid // 2
    ]
    if not place.fit:
        return False
    mesh = place.mesh
    if (skin and _follow_skin(listed, source.objid, mesh)) or (
        terrain and _follow_terrain(m, source.dataid, mesh)
    ):
        _call_fit(place.fit, mesh)
    projected = geom.texture >= 0 and m.tex_type[geom.texture] == _FLAT and not mesh.mapped and not skin
    for k in range(3):
        if projected and source.size[k] > 0:
            geom.texture_scale[k] /= source.size[k]
        geom.center[k], geom.size[k] = mesh.center[k], mesh.size[k]
        if skin:  # its vertices are in the world's frame
            geom.position[k] = 0.0
    geom.mesh, geom.revision = mesh, mesh.revision
    return True
