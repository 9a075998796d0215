"""The vertices of each visible body, for `mesh_points`."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.arrays import Floats
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.parts import HIDDEN
from envwrap.backends.tabletop.poses import Pose

_KINDS = mujoco.mjtGeom
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)


def _circles(radii: Any, heights: Any) -> Floats:
    rings = zip(radii, heights, strict=True)
    return np.array([(radius * np.cos(a), radius * np.sin(a), z) for radius, z in rings for a in _ANGLES])


def _of_geom(model: Any, geom: int) -> Any:
    kind, size, mesh = model.geom_type[geom], model.geom_size[geom], model.geom_dataid[geom]
    if kind == _KINDS.mjGEOM_MESH:
        return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    if kind == _KINDS.mjGEOM_BOX:
        return _CORNERS * size
    if kind == _KINDS.mjGEOM_CYLINDER:
        return _circles([size[0]] * 2, [-size[1], size[1]])
    latitudes = _ANGLES[1:8]
    return size[0] * np.vstack([(0, 0, 1), _circles(np.sin(latitudes), np.cos(latitudes)), (0, 0, -1)])


def body_vertices(model: Any, body: int) -> NDArray[np.float32]:
    """In the body's frame."""
    geoms = np.flatnonzero((model.geom_bodyid == body) & (model.geom_group != HIDDEN)).tolist()
    poses = [Pose(model.geom_pos[geom], model.geom_quat[geom]) for geom in geoms]
    parts = [
        _of_geom(model, g) @ pose.rotation().T + pose.position for g, pose in zip(geoms, poses, strict=True)
    ]
    return np.concatenate(parts, dtype=np.float32)
