"""What a `MjrContext` takes from a model: its textures, meshes and height fields, and its settings."""

import numpy as np

from envwrap.render.mujoco import assets
from envwrap.render.mujoco.c_api import MODEL, view_struct
from envwrap.render.mujoco.imports import MjModel, mujoco
from envwrap.render.scene import NO_TEXTURE

# All that converting a scene reads of a model.
_VALUES = ("vis", "stat", "nmat", "ntex", "nmesh", "nhfield", "nhfielddata", "nskin")
_HEIGHT_FIELD_ROWS = ("hfield_size", "hfield_nrow", "hfield_ncol", "hfield_adr")
_ARRAYS = ("geom_size", "geom_matid", "mat_texid", "mat_texuniform", "mat_texrepeat", "hfield_data")


class Uploads:
    """Copies of what rendering needs from a model. They change only by an upload.

    Attributes:
        textures: A copy of each texture. `meshes` and `skins` are alike.
        model: An `mjModel` struct that has only the settings, and the arrays that scenes are converted with.
        planes: The index of each geom that is a plane.
        sky: The index of the first skybox, or NO_TEXTURE.
        revision: The number of uploads that have changed a texture or a mesh.
    """

    def __init__(self, model: MjModel) -> None:
        self.textures = [assets.shared_texture(*assets.texture_arrays(model, i)) for i in range(model.ntex)]
        self.meshes = [assets.shared_mesh(*assets.mesh_arrays(model, i)) for i in range(model.nmesh)]
        self.skins = [assets.shared_skin(*assets.skin_arrays(model, i)) for i in range(model.nskin)]
        self._arrays = {name: getattr(model, name).copy() for name in (*_ARRAYS, *_HEIGHT_FIELD_ROWS)}
        original = view_struct(MODEL, model)
        self.model = MODEL.new(**{name: original[name] for name in _VALUES}, **self._arrays)
        self.planes = np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)).astype(np.int32)
        skies = np.flatnonzero(model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
        self.sky = int(skies[0]) if len(skies) else NO_TEXTURE
        self.revision = 0

    def upload_texture(self, model: MjModel, index: int) -> None:
        """Copy a texture again. Its size may have changed."""
        _check_index("texture", index, min(model.ntex, len(self.textures)))
        arrays = assets.texture_arrays(model, index)
        if not self.textures[index].holds(arrays):
            self.textures[index] = assets.TextureAsset(*arrays)
            self.revision += 1

    def upload_mesh(self, model: MjModel, index: int) -> None:
        """Copy a mesh again."""
        _check_index("mesh", index, min(model.nmesh, len(self.meshes)))
        arrays = assets.mesh_arrays(model, index)
        if not self.meshes[index].holds(arrays):
            self.meshes[index] = assets.MeshAsset(*arrays)
            self.revision += 1

    def upload_height_field(self, model: MjModel, index: int) -> None:
        """Copy a height field's heights and size again."""
        _check_index("height field", index, min(model.nhfield, len(self._arrays["hfield_adr"])))
        heights = self._arrays["hfield_data"]
        if len(heights) != model.nhfielddata:
            raise ValueError("This model's height fields have other sizes than those of the context's model.")
        for name in _HEIGHT_FIELD_ROWS:
            self._arrays[name][index] = getattr(model, name)[index]
        start = int(model.hfield_adr[index])
        part = slice(start, start + int(model.hfield_nrow[index]) * int(model.hfield_ncol[index]))
        heights[part] = model.hfield_data[part]

    def refresh(self, model: MjModel) -> None:
        """Upload each embedded texture and each mesh that has changed."""
        for index in np.flatnonzero(model.tex_adr >= 0).tolist():
            self.upload_texture(model, index)
        for index in range(model.nmesh):
            self.upload_mesh(model, index)


def _check_index(kind: str, index: int, count: int) -> None:
    if not 0 <= index < count:
        raise ValueError(f"Invalid {kind} index {index}: there are {count}.")
