"""A MuJoCo simulation as nodes of an `Animation`: all that its camera would draw, and that camera."""

import collections
import functools
from typing import Any

import numpy as np

from envwrap.render.mujoco.imports import mujoco
from envwrap.run.replay.gltf.animation import Animation, Lens, Node
from envwrap.run.replay.gltf.mujoco_surfaces import MujocoSurfaces

_MOST_GEOMS = 10_000  # beside the model's own
_SHADES = 32  # glTF cannot animate a colour, so a geom gets a node for each that it has, to this precision
_PLANE, _SKIN = int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_SKIN)
_GEOM, _TENDON = int(mujoco.mjtObj.mjOBJ_GEOM), int(mujoco.mjtObj.mjOBJ_TENDON)


def _camera_index(simulator: Any) -> int:
    """Return the index of the camera to show, or -1 for the free one. A Gymnasium env's is "track"."""
    if hasattr(simulator, "by_index"):
        return int(simulator.by_index(simulator._render_spec).cameras[0])
    if (camera := simulator.render_settings["cameras"][0]) is not None:
        return int(simulator.camera_index(camera))
    return int(mujoco.mj_name2id(simulator.mj_model, mujoco.mjtObj.mjOBJ_CAMERA, "track"))


class MujocoScene:
    """Adds the frames of a simulator's present episode to an animation."""

    def __init__(self, simulator: Any, animation: Animation) -> None:
        self._simulator, self._animation = simulator, animation
        self._model = model = simulator.mj_model
        self._surfaces, self._scene = MujocoSurfaces(model), mujoco.MjvScene(model, model.ngeom + _MOST_GEOMS)
        self._camera, index = mujoco.MjvCamera(), _camera_index(simulator)
        mujoco.mjv_defaultFreeCamera(model, self._camera)
        if index >= 0:
            self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
        own_option = simulator.camera_options().get(index) if hasattr(simulator, "camera_options") else None
        self._option = own_option.ptr if own_option else mujoco.MjvOption()
        self._option.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False

    def add_frame(self) -> None:
        """Add the present state."""
        data, scene = self._simulator.mj_data, self._scene
        mujoco.mjv_updateScene(
            self._model, data, self._option, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, scene
        )
        counts: collections.Counter[object] = collections.Counter()  # a tendon has several geoms
        for geom in scene.geoms[: scene.ngeom]:
            counts[owner := (geom.objtype, geom.objid)] += 1
            self._place(geom, (owner, counts[owner]), data)
        eyes = scene.camera
        forward, up = eyes[0].forward, eyes[0].up
        rotation = np.column_stack([np.cross(forward, up), up, -forward])
        self._animation.place("camera", self._camera_node, (eyes[0].pos + eyes[1].pos) / 2, rotation)
        self._animation.end_frame()

    def _place(self, geom: Any, key: tuple[Any, ...], data: Any) -> None:
        """Show one `mjvGeom` in the present frame."""
        place, make = self._animation.place, functools.partial(self._node, geom)
        if geom.type == _SKIN:
            place(key, make, np.zeros(3), np.eye(3))
            first = self._model.skin_boneadr[geom.objid]
            for bone in range(first, first + self._model.skin_bonenum[geom.objid]):
                body = data.body(self._model.skin_bonebodyid[bone])
                place(
                    ("bone", bone), functools.partial(Node, f"bone/{body.name}", None), body.xpos, body.xmat
                )
            return
        key = (*key, geom.matid, np.rint(np.append(geom.rgba, geom.emission) * _SHADES).tobytes())
        if geom.objtype == _TENDON:
            place(key, make, geom.pos, geom.mat, geom.size)
        else:
            # MuJoCo moves an endless plane along with the camera.
            is_plane = geom.type == _PLANE and geom.objtype == _GEOM
            position = data.geom_xpos[geom.objid] if is_plane else geom.pos
            place((*key, geom.type, geom.dataid, geom.size.tobytes()), make, position, geom.mat)

    def _node(self, geom: Any) -> Node:
        kind = mujoco.mju_type2Str(geom.objtype) or "geom"
        name = mujoco.mj_id2name(self._model, geom.objtype, geom.objid) or f"{kind}{geom.objid}"
        surfaces = self._surfaces
        return Node(name, surfaces.of_tendon(geom) if geom.objtype == _TENDON else surfaces.of_geom(geom))

    def _camera_node(self) -> Node:
        """Return the camera, with the lens that it has in the present frame."""
        eye, (height, width) = self._scene.camera[0], self._simulator.render_settings["render_size"] or (1, 1)
        if own := getattr(self._simulator, "frustums", lambda _: {})((height, width)).get(
            self._camera.fixedcamid
        ):
            return Node("camera", Lens(own.half_size, own.near, own.far))
        half = (eye.frustum_top - eye.frustum_bottom) / 2 / (1 if eye.orthographic else eye.frustum_near)
        lens = Lens((half * width / height, half), eye.frustum_near, eye.frustum_far, bool(eye.orthographic))
        return Node("camera", lens)
