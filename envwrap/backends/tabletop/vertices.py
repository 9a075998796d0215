"""The vertices of each visible body, for `mesh_points`."""

import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.bodies import HIDDEN_GROUP
from envwrap.backends.tabletop.poses import mujoco_pose
from envwrap.core.poses import Floats
from envwrap.render.mujoco.imports import MjModel

_KINDS = mujoco.mjtGeom
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)


def _circles(radii: Iterable[float], heights: Iterable[float]) -> Floats:
    """Return the points of level circles around the z axis."""
    rings = zip(radii, heights, strict=True)
    return np.array([(radius * np.cos(a), radius * np.sin(a), z) for radius, z in rings for a in _ANGLES])


def _geom_vertices(model: MjModel, geom: int) -> Floats:
    """Return points on a mesh, box, cylinder or sphere, in the geom's frame."""
    kind, size, mesh = model.geom_type[geom], model.geom_size[geom], model.geom_dataid[geom]
    if kind == _KINDS.mjGEOM_MESH:
        return np.asarray(model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]], float)
    if kind == _KINDS.mjGEOM_BOX:
        return np.asarray(_CORNERS * size)
    if kind == _KINDS.mjGEOM_CYLINDER:
        return _circles([size[0]] * 2, [-size[1], size[1]])
    latitudes = _ANGLES[1:8]
    unit_sphere = np.vstack([(0, 0, 1), _circles(np.sin(latitudes), np.cos(latitudes)), (0, 0, -1)])
    return np.asarray(size[0] * unit_sphere)


def body_vertices(model: MjModel, body: int) -> NDArray[np.float32]:
    """Return the vertices of a body's visible geoms, in the body's frame."""
    vertices = []
    for geom in np.flatnonzero((model.geom_bodyid == body) & (model.geom_group != HIDDEN_GROUP)).tolist():
        pose = mujoco_pose(model.geom_pos[geom], model.geom_quat[geom])
        vertices.append(pose.apply(_geom_vertices(model, geom)))
    return np.concatenate(vertices, dtype=np.float32)
