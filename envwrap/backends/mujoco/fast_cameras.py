"""MuJoCo's cameras, drawn by envwrap's renderer."""

import weakref
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.native_api import MJV_CAMERA, MJV_OPTION, MJV_SCENE, address_of
from envwrap.backends.mujoco.scenery import FILM, JOB, SHAPES, draw_env
from envwrap.backends.mujoco.sims import Sims
from envwrap.core.simulator import Shot
from envwrap.render.pictures import STRIDES, draw_colors
from envwrap.render.scene import NO_TEXTURE, Scene
from envwrap.render.textures import TextureSet
from envwrap.render.view import View

_VISIBLE_GROUPS = 3
_texture_sets: "weakref.WeakValueDictionary[Any, TextureSet]" = weakref.WeakValueDictionary()


def undrawable_parts(model: Any) -> list[str]:
    """The kinds of visible thing in a model that the fast renderer does not draw."""
    types = np.unique(model.geom_type[model.geom_group < _VISIBLE_GROUPS])
    names = [mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_") for kind in types]
    parts = [name.lower() for name in names if name not in SHAPES]
    return parts + ["skin"] * bool(model.nskin) + ["flex"] * bool(model.nflex)


def _cannot_draw(what: str) -> NotImplementedError:
    return NotImplementedError(f'The fast renderer cannot draw this scene ({what}). Use renderer="native".')


def _texture_image(model: Any, index: int) -> NDArray[np.uint8]:
    shape = height, width, _ = model.tex_height[index], model.tex_width[index], model.tex_nchannel[index]
    image: NDArray[np.uint8] = model.tex_data[model.tex_adr[index] :][: np.prod(shape)].reshape(shape)[
        ..., :3
    ]
    if model.tex_type[index] == mujoco.mjtTexture.mjTEXTURE_2D:
        return image
    return np.stack([image] * 6) if height == width else image.reshape(6, width, width, -1)


def _textures_of(model: Any) -> TextureSet:
    """Shared between envs: the mipmaps take a while to make and outweigh all else."""
    key = (
        zlib.crc32(model.tex_data),
        *(a.tobytes() for a in (model.tex_type, model.tex_height, model.tex_width)),
    )
    return _texture_sets.get(key) or _texture_sets.setdefault(
        key, TextureSet([_texture_image(model, index) for index in range(model.ntex)])
    )


def _viewpoint(model: Any, index: int) -> Any:
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    if index >= 0:
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
    return camera


def _most_geoms(model: Any) -> int:
    spatial = np.count_nonzero(model.wrap_type[model.tendon_adr] != mujoco.mjtWrap.mjWRAP_JOINT)
    slack_tendons = spatial * (model.vis.quality.numslices + 1)
    cranks = np.count_nonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_SLIDERCRANK)
    return int(model.ngeom + model.nsite + 2 * model.nwrap + slack_tendons + 2 * cranks + 1)


class FastCameras:
    """Takes one shot, whose cameras are indices, of the sims in the batch's rows."""

    def __init__(self, sims: Sims, shot: Shot) -> None:
        if parts := undrawable_parts(sims.model):
            raise _cannot_draw(", ".join(parts))
        self._sims, self._shot = sims, shot
        self._textures = _textures_of(sims.model)
        self._option = mujoco.MjvOption()
        self._option.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False  # as in dm_control
        self._films = FILM.new(len(sims.table) * len(shot.cameras))
        self._views: list[View] = []
        self._owned: list[Any] = []
        for film, camera in zip(self._films, shot.cameras * len(sims.table), strict=True):
            self._load(film, camera)

        self._places = np.zeros(sims.batch.shape, np.int64)
        self._shape, self._bytes = shot.shape, int(np.prod(shot.shape))
        strides = np.empty(shot.shape, np.uint8).strides
        row, pixel, channel = strides if shot.channels_last else np.roll(strides, -1)
        self._job = JOB.new(
            sims=sims.table,
            option=address_of(MJV_OPTION, self._option, "flags"),
            films=self._films,
            camera_count=len(shot.cameras),
            places=self._places,
            camera_stride=3 * channel,
            strides=STRIDES.new(channel=channel, row=row, pixel=pixel),
        )
        self._out, self._draw, self._unsupported = (self._job[key] for key in ("out", "draw", "unsupported"))
        self._run = sims.runner(draw_env, self._job)

    def _load(self, film: Any, camera: Any) -> None:
        model = self._sims.model
        capacity = _most_geoms(model)
        skies = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
        view = View(Scene(capacity, self._textures, skies[0] if len(skies) else NO_TEXTURE), *self._shot.size)
        listed, viewpoint = mujoco.MjvScene(model, capacity), _viewpoint(model, camera)
        film["listed"] = address_of(MJV_SCENE, listed, "translate")
        film["camera"] = address_of(MJV_CAMERA, viewpoint, "lookat")
        film["work"] = view.address
        self._views.append(view)
        self._owned += listed, viewpoint

    def rgb(self) -> NDArray[np.uint8]:
        shape = self._shape
        if self._places.ndim:
            rows = self._sims.batch.rows
            shape = self._places[rows].shape + shape
            self._places[rows] = 0 if isinstance(rows, int) else np.arange(shape[0]) * self._bytes
        pictures = np.empty(shape, np.uint8)
        self._out[0] = pictures.ctypes.data
        self._describe_and(draw_colors.address)
        return pictures

    def depth_and_labels(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """From the first camera of the first sim."""
        self._describe_and(0)
        return self._views[0].depth_and_labels()

    def _describe_and(self, draw: int) -> None:
        self._draw[0] = draw
        self._run()
        if self._unsupported[0]:
            self._unsupported[0] = 0
            raise _cannot_draw("it lists a shape that is not a primitive")
