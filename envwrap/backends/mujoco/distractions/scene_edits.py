"""The kernels that apply a look to an `mjvScene`, after `mjv_updateScene` has filled it."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.distractions.looks import (
    AZIMUTH,
    ELEVATION,
    FIRST_COLOR,
    FIRST_LIGHT,
    LIGHT_DRAWS,
    LOOK,
    PALETTE,
    ROLL,
    ZOOM,
)
from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Kernel, Ptr
from envwrap.jit.structs import advance
from envwrap.render.mujoco.c_api import (
    MJV_CAMERA,
    MJV_GEOM,
    MJV_SCENE,
    MODEL,
    address,
    address_by_member,
    memory_at,
    mujoco_kernel,
)
from envwrap.render.mujoco.differences import geom_type, scene_flag
from envwrap.render.mujoco.imports import MjModel, MjvScene, mujoco
from envwrap.render.scene import MAX_LIGHTS

_Vector = tuple[float, float, float]

_PLANE, _FIXED_CAMERA = geom_type("PLANE"), int(mujoco.mjtCamera.mjCAMERA_FIXED)
_SKYBOX, _HAZE, _FOG, _REFLECTION = map(scene_flag, ("SKYBOX", "HAZE", "FOG", "REFLECTION"))
_LEVEL = 0.99  # the least z of a floor's normal

_scene_edit = mujoco_kernel(MODEL, MJV_CAMERA, MJV_SCENE, LOOK)


@inline
def _vector(values: Ptr) -> _Vector:
    return 1.0 * values[0], 1.0 * values[1], 1.0 * values[2]


@inline
def _cross(a: _Vector, b: _Vector) -> _Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@noinline
def _turn(values: Ptr, axis: _Vector, angle: float) -> None:
    """Turn a vector about an axis of unit length."""
    old, cos, sin = _vector(values), math.cos(angle), math.sin(angle)
    across, along = _cross(axis, old), axis[0] * old[0] + axis[1] * old[1] + axis[2] * old[2]
    for k in range(3):
        values[k] = old[k] * cos + across[k] * sin + axis[k] * along * (1.0 - cos)


@noinline
def _swing(values: Ptr, forward: _Vector, right: _Vector, angles: _Vector) -> None:
    """Turn a vector as the camera turns: by its roll, its tilt and its azimuth."""
    _turn(values, forward, angles[0])
    _turn(values, right, angles[1])
    _turn(values, (0.0, 0.0, 1.0), angles[2])


@noinline
def _orbit(
    point: Ptr, pivot: _Vector, retreat: float, forward: _Vector, right: _Vector, angles: _Vector
) -> None:
    """Move a point as the camera moves: back along its line of sight, and then around the pivot."""
    for k in range(3):
        point[k] -= pivot[k] + retreat * forward[k]
    _swing(point, forward, right, angles)
    for k in range(3):
        point[k] += pivot[k]


@inline
def _pivot_distance(m: Ptr, camera: Ptr) -> float:
    """Return how far ahead of a camera its subject is in the model's own pose. It does not change with time.

    The subject is the centre of mass of the camera's body, or of all bodies if the camera is on none.
    """
    if camera.type != _FIXED_CAMERA:
        return float(camera.distance)
    index, distance = camera.fixedcamid, 0.0
    is_on_scenery = m.body_weldid[m.cam_bodyid[index]] == 0 and m.cam_bodyid[index] != 0
    for k in range(3):
        offset = m.cam_poscom0[3 * index + k]
        if is_on_scenery:
            offset = m.cam_pos0[3 * index + k]
        distance += offset * m.cam_mat0[9 * index + 3 * k + 2]
    return max(distance, 0.0)


@noinline
def _move_camera(m: Ptr, camera: Ptr, scene: Ptr, look: Ptr) -> None:
    """Swing the camera and its headlight around its subject, which stays in the middle of the image."""
    if not look.camera:
        return
    offsets, span, distance = look.offsets, look.camera * math.pi / 2, _pivot_distance(m, camera)
    forward = _vector(scene.camera[0].forward)
    right, one, other = _cross(forward, _vector(scene.camera[0].up)), scene.camera[0].pos, scene.camera[1].pos
    pivot = (
        0.5 * (one[0] + other[0]) + distance * forward[0],
        0.5 * (one[1] + other[1]) + distance * forward[1],
        0.5 * (one[2] + other[2]) + distance * forward[2],
    )
    # It sinks no lower than its subject, and so stays above the floor.
    lowest = -min(span, math.asin(min(max(-forward[2], 0.0), 1.0))) if distance else -span
    rise = lowest + (span - lowest) * 0.5 * (offsets[ELEVATION] + 1.0)
    angles = span * offsets[ROLL], -rise, span * offsets[AZIMUTH]
    retreat = distance * look.camera * (offsets[ZOOM] + 0.5)
    for index in range(2):
        eye = scene.camera[index]
        _orbit(eye.pos, pivot, retreat, forward, right, angles)
        _swing(eye.forward, forward, right, angles)
        _swing(eye.up, forward, right, angles)
    for index in range(scene.nlight):
        if scene.lights[index].headlight:
            _orbit(scene.lights[index].pos, pivot, retreat, forward, right, angles)
            _swing(scene.lights[index].dir, forward, right, angles)


@inline
def _recolor(geom: Ptr, look: Ptr) -> None:
    """Change a geom's colour. Geoms of one material change alike, and so do others of one colour."""
    rgba = geom.rgba
    key = geom.matid if geom.matid >= 0 else int(1009.0 * rgba[0] + 2003.0 * rgba[1] + 3001.0 * rgba[2])
    offsets = advance(look.offsets, FIRST_COLOR + 3 * (key % PALETTE))
    for k in range(3):
        low, high = max(rgba[k] - look.color, 0.0), min(rgba[k] + look.color, max(rgba[k], 1.0))
        rgba[k] = low + (high - low) * 0.5 * (offsets[k] + 1.0)


@inline
def _relight(light: Ptr, offsets: Ptr, strength: float) -> None:
    """Change a light's colour and brightness, and swing it around the point where it meets the ground."""
    for k in range(3):
        gain = 1.0 + strength * (0.3 * offsets[3 + k] + 0.7 * offsets[6])
        light.ambient[k] *= gain
        light.diffuse[k] *= gain
        light.specular[k] *= gain
    if light.headlight:
        return
    reach = max(light.pos[2], 0.0) / -light.dir[2] if light.dir[2] < -0.1 else 0.0
    for k in range(3):
        light.pos[k] += reach * light.dir[k]
    for k in range(3):
        axis = 1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2)
        _turn(light.dir, axis, strength * offsets[k] * math.pi / 4)
    for k in range(3):
        light.pos[k] -= reach * light.dir[k]


@noinline
def _uncover_background(scene: Ptr, look: Ptr) -> None:
    """Leave out the sky if there is a background, and give the floor its alpha."""
    if look.side:
        scene.flags[_SKYBOX] = scene.flags[_HAZE] = scene.flags[_FOG] = 0
    for index in range(scene.ngeom if look.floor < 1.0 else 0):
        geom = scene.geoms[index]
        if geom.type == _PLANE and geom.mat[8] > _LEVEL:
            geom.rgba[3] *= look.floor
            geom.transparent = 1


@_scene_edit
def move_camera(m: Ptr, camera: Ptr, scene: Ptr, look: Ptr) -> None:
    """Apply only what depth, segmentation and a camera's matrices depend on."""
    _move_camera(m, camera, scene, look)


@_scene_edit
def restyle(m: Ptr, camera: Ptr, scene: Ptr, look: Ptr) -> None:
    """Apply all of a look. Where a background will show, the image is black."""
    _move_camera(m, camera, scene, look)
    _uncover_background(scene, look)
    for index in range(scene.ngeom if look.color else 0):
        _recolor(scene.geoms[index], look)
    for index in range(min(scene.nlight, MAX_LIGHTS) if look.light else 0):
        _relight(scene.lights[index], advance(look.offsets, FIRST_LIGHT + LIGHT_DRAWS * index), look.light)


@_scene_edit
def silhouette(m: Ptr, camera: Ptr, scene: Ptr, look: Ptr) -> None:
    """Make every geom plain white, so that an image shows how much of each pixel the geoms cover."""
    _move_camera(m, camera, scene, look)
    _uncover_background(scene, look)
    scene.nlight = scene.flags[_REFLECTION] = 0
    for index in range(scene.ngeom):
        geom = scene.geoms[index]
        geom.rgba[0] = geom.rgba[1] = geom.rgba[2] = geom.emission = 1.0
        geom.matid = geom.texid = -1


class SceneEdit(NamedTuple):
    """One of the kernels above, with a `LOOK` for each env."""

    kernel: Kernel
    looks: NDArray[np.void]

    def apply(self, model: MjModel, camera: Any, scene: MjvScene) -> None:
        """Edit a single env's scene, which was filled for this `MjvCamera`."""
        pointers = address_by_member(MJV_CAMERA, camera, "lookat"), _address_of(scene)
        self.kernel.call(address(model), *pointers, self.looks.ctypes.data)


def _address_of(scene: MjvScene) -> int:
    return address_by_member(MJV_SCENE, scene, "translate")


@contextlib.contextmanager
def edited(scene: MjvScene, edit: SceneEdit | None, model: MjModel, camera: Any) -> Iterator[None]:
    """Apply an edit, if there is one, for a `with` block. The scene's owner may then draw it again."""
    if edit is None:
        yield
        return
    header = memory_at(_address_of(scene), MJV_SCENE.record.itemsize)
    geoms = memory_at(int(header.view(MJV_SCENE.record)["geoms"][0]), scene.ngeom * MJV_GEOM.record.itemsize)
    before = header.copy(), geoms.copy()
    try:
        edit.apply(model, camera, scene)
        yield
    finally:
        header[:], geoms[:] = before
