"""Owns the renderer's scene for one simulation, and loads what converting MuJoCo's scenes asks for."""

from collections.abc import Callable

import numpy as np

from envwrap.render.mesh_tree import refit_tree
from envwrap.render.meshes import Mesh
from envwrap.render.mujoco.assets import height_field_mesh
from envwrap.render.mujoco.conversion_state import CONVERSION, MESH_SLOT
from envwrap.render.mujoco.imports import mujoco
from envwrap.render.mujoco.limits import warn_of
from envwrap.render.mujoco.primitives import DISC_STEPS, Primitive, primitive_mesh
from envwrap.render.mujoco.uploads import Uploads
from envwrap.render.scene import Scene
from envwrap.render.textures import TEXTURE


class SceneConverter:
    """The renderer's scene, with the meshes and textures that it has needed so far.

    Args:
        uploads: The model's assets.
        capacity: How many geoms the first scene holds.

    Attributes:
        scene: It is replaced when it is too small, and its views must then be made again.
        state: The `CONVERSION` struct for compiled code.
    """

    def __init__(self, uploads: Uploads, capacity: int = 0) -> None:
        self._uploads, self._revision = uploads, uploads.revision
        self._texture_assets, self._mesh_assets = list(uploads.textures), list(uploads.meshes)
        self._textures = TEXTURE.new(2 * len(uploads.textures))
        self._wanted_textures = np.zeros(len(uploads.textures), np.int32)
        counts = {
            "meshes": 2 * len(uploads.meshes),
            "height_fields": int(uploads.model["nhfield"][0]),
            "skins": len(uploads.skins),
            "primitives": Primitive.DISC + DISC_STEPS,
            "flexes": 0,
        }
        self._slots = {kind: MESH_SLOT.new(count) for kind, count in counts.items()}
        self._keep_alive: dict[tuple[str, int], object] = {}  # what the slots point at
        self.state = CONVERSION.new(
            refit=refit_tree.address,
            sky=uploads.sky,
            planes=uploads.planes,
            plane_count=len(uploads.planes),
            wanted_textures=self._wanted_textures,
            **self._slots,
        )
        self._new_scene(capacity)

    def _new_scene(self, capacity: int) -> None:
        self.scene = Scene(capacity + 1)  # the last geom takes any overflow
        self.scene.header["textures"] = self._textures.ctypes.data
        self.state["scene"], self.state["capacity"] = self.scene.header.ctypes.data, capacity

    def drop_outdated(self) -> None:
        """Unload the textures and meshes that have been uploaded again. Call it before converting."""
        if self._revision == self._uploads.revision:
            return
        for index, texture in enumerate(self._uploads.textures):
            if texture is not self._texture_assets[index]:
                self._textures["width"][2 * index : 2 * index + 2] = 0
        for index, mesh in enumerate(self._uploads.meshes):
            if mesh is not self._mesh_assets[index]:
                self._slots["meshes"]["loaded"][2 * index : 2 * index + 2] = 0
        self._texture_assets, self._mesh_assets = list(self._uploads.textures), list(self._uploads.meshes)
        self._revision = self._uploads.revision

    def serve(self) -> bool:
        """Give the last conversion's warnings, and load what it lacked. Return whether to convert again.

        Raises:
            NotImplementedError: If the scene has a type of geom that is unknown.
            ValueError: If a mesh or a skin is not valid.
        """
        (state,) = self.state
        warn_of(int(state["limits"]))
        state["known_limits"] |= state["limits"]
        if kind := int(state["unknown_type"]):
            state["unknown_type"] = 0
            names = {int(value): name for name, value in mujoco.mjtGeom.__members__.items()}
            raise NotImplementedError(
                f"envwrap's renderer cannot draw a geom of type {names.get(kind, kind)}."
            )
        if not state["incomplete"]:
            return False
        state["incomplete"] = 0
        self.scene.header["revision"] += 1
        self._load_textures()
        self._load("meshes", self._model_mesh)
        self._load(
            "height_fields", lambda _, key: height_field_mesh(int(key[0]), int(key[1]), *key[2:]).copy()
        )
        self._load("skins", self._skin)
        self._load("primitives", lambda index, key: primitive_mesh(index, *map(int, key[:3]), bool(key[3])))
        self._load("flexes", self._flex)
        if state["flex_count"] > state["flex_capacity"]:
            self._slots["flexes"] = flexes = MESH_SLOT.new(state["flex_count"])
            state["flexes"], state["flex_capacity"] = flexes.ctypes.data, len(flexes)
        if state["geom_count"] > state["capacity"]:
            self._new_scene(int(max(state["geom_count"], 2 * state["capacity"])))
        return True

    def _load_textures(self) -> None:
        for index in self._wanted_textures.nonzero()[0].tolist():
            for place, layer in enumerate(self._texture_assets[index].layers, 2 * index):
                if layer:
                    self._textures[place] = layer.header[0]
            self._wanted_textures[index] = 0

    def _load(self, kind: str, make: Callable[[int, list[float]], Mesh]) -> None:
        """Fill each wanted slot of one kind with `make(index, key)`."""
        slots = self._slots[kind]
        for index in slots["wanted"].nonzero()[0].tolist():
            slot = slots[index]
            slot["wanted"] = 0
            self._keep_alive[kind, index] = mesh = make(index, slot["key"].tolist())
            slot["mesh"], slot["loaded"] = mesh.header.ctypes.data, 1

    def _model_mesh(self, index: int, key: list[float]) -> Mesh:
        asset = self._mesh_assets[index // 2]
        return asset.hull if index % 2 else asset.mesh

    def _skin(self, index: int, key: list[float]) -> Mesh:
        mesh = self._uploads.skins[index].mesh
        if mesh.vertex_count != key[0]:
            raise ValueError(f"Skin {index} has another number of vertices in the scene than in the model.")
        return mesh.copy()

    def _flex(self, index: int, key: list[float]) -> Mesh:
        self._keep_alive["order", index] = order = np.empty(int(key[0]), np.int64)
        self._slots["flexes"]["order"][index] = order.ctypes.data
        return Mesh.loose_triangles(len(order))
