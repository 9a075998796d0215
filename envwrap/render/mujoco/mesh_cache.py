"""Loads one simulation's meshes, height fields and skins, and keeps them up to date."""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import Pointer, Struct, advance
from envwrap.render.meshes import MESH, Mesh, refit_tree
from envwrap.render.mujoco.assets import height_field_mesh, model_mesh, skin_mesh
from envwrap.render.mujoco.imports import MjModel, mujoco

_GEOM_TYPES = mujoco.mjtGeom
_HFIELD, _SKIN = int(_GEOM_TYPES.mjGEOM_HFIELD), int(_GEOM_TYPES.mjGEOM_SKIN)
_TEXTURE_2D = int(mujoco.mjtTexture.mjTEXTURE_2D)
_VISIBLE_GROUPS = 3  # MuJoCo shows groups 0 to 2 by default

_call_fit = c_function(None)

# `fit` is the address of the kernel that refits a changed mesh. It is 0 until the mesh is loaded.
MESH_SLOT = Struct("MeshSlot", mesh=Pointer(MESH), fit=np.uintp)


class MeshCache:
    """The meshes that one simulation has needed so far.

    Attributes:
        table: A `MESH_SLOT` for each of the model's meshes, then its height fields, then its skins.
    """

    def __init__(self, model: MjModel) -> None:
        self._model = model
        self._loaded: dict[int, Mesh] = {}
        self.table = MESH_SLOT.new(model.nmesh + model.nhfield + model.nskin)

    def load_visible(self) -> int:
        """Load the visible meshes that are missing, and return how many those were."""
        model, before = self._model, len(self._loaded)
        shown = model.geom_group < _VISIBLE_GROUPS
        solid = np.isin(model.geom_type, [int(_GEOM_TYPES.mjGEOM_MESH), int(_GEOM_TYPES.mjGEOM_SDF)])
        for start, indices, make in [
            (0, model.geom_dataid[shown & solid], model_mesh),
            (model.nmesh, model.geom_dataid[shown & (model.geom_type == _HFIELD)], height_field_mesh),
            (model.nmesh + model.nhfield, range(model.nskin), skin_mesh),
        ]:
            for index in indices:
                if start + index not in self._loaded:
                    # Height fields and skins change, so each env needs its own copy.
                    mesh = make(model, index) if make is model_mesh else make(model, index).copy()
                    self._loaded[start + index] = mesh
                    self.table[start + index] = mesh.header.ctypes.data, refit_tree.address
        return len(self._loaded) - before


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
def _update_skin(mjv_scene: Ptr, index: int, mesh: Ptr) -> bool:
    """Copy a skin's vertices and normals from MuJoCo's scene. Return whether any changed."""
    start, count = 3 * mjv_scene.skinvertadr[index], 3 * mjv_scene.skinvertnum[index]
    moved = _copy_scaled(advance(mjv_scene.skinvert, start), 1.0, mesh.vertices, 1, count)
    return moved | _copy_scaled(advance(mjv_scene.skinnormal, start), 1.0, mesh.normals, 1, count)


@inline
def _update_height_field(m: Ptr, index: int, mesh: Ptr) -> bool:
    """Copy a height field's heights from the model. Return whether any changed."""
    heights, count = advance(m.hfield_data, m.hfield_adr[index]), m.hfield_nrow[index] * m.hfield_ncol[index]
    return _copy_scaled(heights, m.hfield_size[4 * index + 2], advance(mesh.vertices, 2), 3, count)


@noinline
def convert_mesh(m: Ptr, mjv_scene: Ptr, slots: Ptr, source: Ptr, geom: Ptr) -> bool:
    """Fill in the rest of a geom that is made of triangles. Return False if they are not loaded."""
    skin, height_field = source.type == _SKIN, source.type == _HFIELD
    if not skin and source.dataid < 0:
        return False
    if skin:
        slot = slots[m.nmesh + m.nhfield + source.objid]
    elif height_field:
        slot = slots[m.nmesh + source.dataid]
    else:
        slot = slots[source.dataid // 2]  # MuJoCo numbers each mesh and then its convex hull
    if not slot.fit:
        return False
    mesh = slot.mesh
    changed = skin and _update_skin(mjv_scene, source.objid, mesh)
    if changed or (height_field and _update_height_field(m, source.dataid, mesh)):
        _call_fit(slot.fit, mesh)
    projected = geom.texture >= 0 and m.tex_type[geom.texture] == _TEXTURE_2D and not mesh.mapped and not skin
    for k in range(3):
        if projected and source.size[k] > 0:
            geom.texture_scale[k] /= source.size[k]
        geom.center[k], geom.size[k] = mesh.center[k], mesh.size[k]
        if skin:  # its vertices are in the world's frame
            geom.position[k] = 0.0
    geom.mesh, geom.revision = mesh, mesh.revision
    return True
