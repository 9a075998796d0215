"""The triangles and materials of MuJoCo's geoms and skins, with texture coordinates as MuJoCo has them."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from envwrap.core.arrays import Floats
from envwrap.render.meshes import Mesh
from envwrap.render.mujoco import assets
from envwrap.render.mujoco.imports import MjModel, mujoco
from envwrap.render.mujoco.primitives import Primitive, primitive_mesh
from envwrap.run.replay.gltf.animation import Material, Skin, Surface

_Geom = mujoco.mjtGeom
_Corners = tuple[Floats, Any, Any]  # points, and normals and uvs or None
_SLICES, _STACKS = 32, 16
_SOLIDS = {
    _Geom.mjGEOM_SPHERE: Primitive.SPHERE,
    _Geom.mjGEOM_ELLIPSOID: Primitive.SPHERE,
    _Geom.mjGEOM_CYLINDER: Primitive.CYLINDER,
    _Geom.mjGEOM_BOX: Primitive.BOX,
}
_SQUARE = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], float)[[[0, 1, 2], [0, 2, 3]]]
# For each face of a cube map: the directions of u, of v and of the face itself.
_CUBE_FACES = np.array(
    [
        [(0, 0, -1), (0, -1, 0), (1, 0, 0)],
        [(0, 0, 1), (0, -1, 0), (-1, 0, 0)],
        [(1, 0, 0), (0, 0, 1), (0, 1, 0)],
        [(1, 0, 0), (0, 0, -1), (0, -1, 0)],
        [(1, 0, 0), (0, -1, 0), (0, 0, 1)],
        [(-1, 0, 0), (0, -1, 0), (0, 0, -1)],
    ]
)


def _corners(mesh: Mesh) -> _Corners:
    """Return the triangles of one of the renderer's meshes, without those that it repeats."""
    parts = mesh.corners()
    rows = np.concatenate([part.reshape(len(part), -1) for part in parts if part is not None], axis=1)
    firsts = np.sort(np.unique(rows, axis=0, return_index=True)[1])
    points, normals, uvs = (None if part is None else part[firsts].astype(float) for part in parts)
    assert points is not None
    return points, normals, uvs


@functools.cache
def _unit(*kinds: Primitive) -> _Corners:
    parts = [_corners(primitive_mesh(kind, _SLICES, _STACKS, 1, True)) for kind in kinds]
    points, normals, uvs = map(np.concatenate, zip(*parts, strict=True))
    return points, normals, uvs


def _cube_map_uvs(directions: Floats, faces: int) -> Floats:
    """Return uvs in an image of a cube map's faces, one below the other. Each triangle lies in one face."""
    face = (directions.sum(axis=1) @ _CUBE_FACES[:, 2].T).argmax(axis=1)
    local = directions @ _CUBE_FACES[face].transpose(0, 2, 1)
    uvs: Floats = (0.5 + 0.5 * local[..., :2] / np.maximum(local[..., 2:], 1e-9)).clip(0.002, 0.998)
    uvs[..., 1] = (uvs[..., 1] + face[:, None] % faces) / faces
    return uvs


class MujocoSurfaces:
    """Makes the surfaces of one model."""

    def __init__(self, model: MjModel) -> None:
        self._model = model
        self._images: dict[int, tuple[NDArray[np.uint8], int]] = {}

    def _image(self, index: int) -> tuple[NDArray[np.uint8], int]:
        """Return a texture as one image, with its number of faces if it is a cube map, and else 0."""
        if index not in self._images:
            pixels, (is_cube, _) = assets.texture_arrays(self._model, index)
            image = np.concatenate(pixels) if is_cube and pixels.size else pixels.copy()
            self._images[index] = image, len(pixels) if is_cube else 0
        return self._images[index]

    def of_geom(self, geom: Any) -> Surface:
        """Return the surface of an `mjvGeom`, in its own frame. Raise ValueError if glTF cannot show it."""
        kind, size, skin = _Geom(geom.type), geom.size.astype(float), None
        if kind in _SOLIDS:
            unit, normals, uvs = _unit(_SOLIDS[kind])
            points, normals = unit * size, normals / np.maximum(size, 1e-9)
        elif kind == _Geom.mjGEOM_CAPSULE:
            unit, normals, uvs = _unit(Primitive.TUBE, Primitive.TOP_DOME, Primitive.BOTTOM_DOME)
            along = unit.clip(-1, 1) * (0, 0, 1)
            points = (unit - along) * size[0] + along * size[2]
        elif kind == _Geom.mjGEOM_PLANE:
            reach = self._model.vis.map.zfar * self._model.stat.extent  # an endless one ends out of sight
            points = unit = _SQUARE * np.where(size > 0, size, reach)
            normals, uvs = None, None
        elif kind == _Geom.mjGEOM_SKIN:
            (points, normals, uvs), skin = self._skin(geom.objid)
            unit = points
        else:
            points, normals, uvs = self._mesh(geom)
            unit = points
        image, uvs = self._texture(geom, unit, uvs)
        rgba = tuple(geom.rgba.tolist())
        return Surface(points, Material(rgba, image, geom.emission, geom.shininess), normals, uvs, skin)

    def of_tendon(self, geom: Any) -> Surface:
        """Return a cylinder of size 1 for a straight part of a tendon, whose length changes."""
        points, normals, _ = _unit(Primitive.CYLINDER)
        return Surface(points, Material(tuple(geom.rgba.tolist()), None, geom.emission), normals)

    def _mesh(self, geom: Any) -> _Corners:
        """Return the triangles of a mesh or a height field."""
        model, kind = self._model, _Geom(geom.type)
        if kind in (_Geom.mjGEOM_MESH, _Geom.mjGEOM_SDF):
            return _corners(assets.shared_mesh(*assets.mesh_arrays(model, geom.dataid // 2)).mesh)
        if kind != _Geom.mjGEOM_HFIELD:
            raise ValueError(f"A glTF file cannot show this scene, which has a geom of type {kind.name}.")
        field = model.hfield(geom.dataid)
        half_x, half_y, height, depth = field.size.tolist()
        mesh = assets.height_field_mesh(*field.data.shape, half_x, half_y, depth).copy()
        mesh._arrays["vertices"][: field.data.size, 2] = height * field.data.ravel()
        return _corners(mesh)

    def _skin(self, index: int) -> tuple[_Corners, Skin]:
        """Return a skin in its bind pose, and its bones. Each bone's key is ("bone", its index)."""
        model = self._model
        vertices, uvs, faces = assets.skin_arrays(model, index)
        first = model.skin_boneadr[index]
        bones = range(first, first + model.skin_bonenum[index])
        weights, poses = np.zeros((len(vertices), len(bones)), np.float32), np.zeros((len(bones), 4, 4))
        for column, bone in enumerate(bones):
            rows = model.skin_bonevertadr[bone] + np.arange(model.skin_bonevertnum[bone])
            np.add.at(weights[:, column], model.skin_bonevertid[rows], model.skin_bonevertweight[rows])
        poses[:, :3, :3] = Rotation.from_quat(model.skin_bonebindquat[bones][:, [1, 2, 3, 0]]).as_matrix()
        poses[:, :3, 3], poses[:, 3, 3] = model.skin_bonebindpos[bones], 1
        a, b, c = vertices[faces.T].astype(float)
        normals = np.zeros(vertices.shape)
        np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
        points = vertices + model.skin_inflate[index] * normals
        corners = points[faces], normals[faces], uvs[faces] if len(uvs) else None
        return corners, Skin([("bone", bone) for bone in bones], poses, weights[faces])

    def _texture(self, geom: Any, unit: Floats, uvs: Floats | None) -> tuple[Any, Floats | None]:
        """Return a geom's image and uvs, or two Nones. `unit` are its points before they are scaled."""
        model, size = self._model, geom.size.astype(float)
        index = model.mat_texid[geom.matid, mujoco.mjtTextureRole.mjTEXROLE_RGB] if geom.matid >= 0 else -1
        if index < 0 or not self._image(index)[0].size:
            return None, None
        (image, faces), is_uniform = self._image(index), model.mat_texuniform[geom.matid]
        stretch = np.where(is_uniform & (size > 0), size, 1)
        if faces:
            return image, _cube_map_uvs(unit * stretch, faces)
        repeat = (
            np.where(model.mat_texrepeat[geom.matid] > 0, model.mat_texrepeat[geom.matid], 1) * stretch[:2]
        )
        if uvs is not None:
            return image, uvs * repeat
        across = unit[..., :2] * (0.5, -0.5) / np.where(size[:2] > 0, size[:2], 1)
        is_bounded_plane = geom.type == _Geom.mjGEOM_PLANE and size[:2].all()
        return image, (across + 0.5) * repeat if is_bounded_plane else across * repeat - 0.5
