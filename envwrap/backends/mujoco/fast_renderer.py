"""MuJoCo's cameras, drawn by envwrap's renderer."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.sim_pool import SimPool
from envwrap.core.cameras import Frustum
from envwrap.core.simulator import RenderSpec
from envwrap.render.kernels import STRIDES, render_colors
from envwrap.render.mujoco.assets import textures_of
from envwrap.render.mujoco.c_api import MJV_CAMERA, MJV_OPTION, MJV_SCENE, address_of
from envwrap.render.mujoco.mesh_cache import MeshShelf
from envwrap.render.mujoco.scene_conversion import FILM, JOB, LENS, draw_env
from envwrap.render.scene import NO_TEXTURE, Scene
from envwrap.render.view import View


def _cannot_draw(what: str) -> NotImplementedError:
    return NotImplementedError(f'The fast renderer cannot draw this scene: {what}. Use renderer="native".')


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
    return int(model.ngeom + model.nskin + model.nsite + 2 * model.nwrap + slack_tendons + 2 * cranks + 1)


class FastRenderer:
    """Takes one shot, whose cameras are indices, of the sims in the batch's rows."""

    def __init__(
        self,
        sims: SimPool,
        render_spec: RenderSpec,
        options: Mapping[Any, Any],
        lenses: Mapping[Any, Frustum] | None = None,
        rasterize: bool = False,
    ) -> None:
        """`options` has dm_control's `MjvOption` for each camera that does not show the usual things."""
        if sims.model.nflex:
            raise _cannot_draw("it has a flex")
        self._sims, self._render_spec, self._rasterize = sims, render_spec, rasterize
        self._textures = textures_of(sims.model)
        self._shelves = [MeshShelf(sims.model) for _ in sims.table]
        self._films = FILM.new(len(sims.table) * len(render_spec.cameras))
        self._views: list[View] = []
        self._owned: list[Any] = []
        usual = mujoco.MjvOption()
        for film, (shelf, camera) in zip(
            self._films, itertools.product(self._shelves, render_spec.cameras), strict=True
        ):
            self._load(film, camera, options[camera].ptr if camera in options else usual, shelf)
            if lenses:
                film["lens"] = LENS.new(**lenses[camera]._asdict())[0]

        self._places = np.zeros(sims.batch.shape, np.int64)
        self._shape, self._bytes = render_spec.shape, int(np.prod(render_spec.shape))
        strides = np.empty(render_spec.shape, np.uint8).strides
        row, pixel, channel = strides if render_spec.channels_last else np.roll(strides, -1)
        self._job = JOB.new(
            sims=sims.table,
            films=self._films,
            camera_count=len(render_spec.cameras),
            places=self._places,
            camera_stride=3 * channel,
            strides=STRIDES.new(channel=channel, row=row, pixel=pixel),
        )
        self._out, self._draw, self._unsupported = (self._job[key] for key in ("out", "draw", "unsupported"))
        self._run = sims.runner(draw_env, self._job)

    def _load(self, film: Any, camera: Any, option: Any, shelf: MeshShelf) -> None:
        option.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False  # as in dm_control
        model = self._sims.model
        capacity = _most_geoms(model)
        skies = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
        view = View(
            Scene(capacity, self._textures, skies[0] if len(skies) else NO_TEXTURE),
            *self._render_spec.size,
            self._rasterize,
        )
        listed, viewpoint = mujoco.MjvScene(model, capacity), _viewpoint(model, camera)
        film["listed"] = address_of(MJV_SCENE, listed, "translate")
        film["camera"] = address_of(MJV_CAMERA, viewpoint, "lookat")
        film["option"] = address_of(MJV_OPTION, option, "flags")
        film["meshes"], film["work"] = shelf.table.ctypes.data, view.address
        self._views.append(view)
        self._owned += listed, viewpoint, option

    def rgb(self) -> NDArray[np.uint8]:
        shape = self._shape
        if self._places.ndim:
            rows = self._sims.batch.env_ids
            shape = self._places[rows].shape + shape
            self._places[rows] = 0 if isinstance(rows, int) else np.arange(shape[0]) * self._bytes
        pictures = np.empty(shape, np.uint8)
        self._out[0] = pictures.ctypes.data
        self._describe_and(render_colors.address)
        return pictures

    def depth_and_segmentation(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """From the first camera of the first sim."""
        self._describe_and(0)
        return self._views[0].depth_and_segmentation()

    def _describe_and(self, draw: int) -> None:
        self._draw[0] = draw
        self._run()
        while self._unsupported[0]:
            self._unsupported[0] = 0
            if not sum(shelf.stock() for shelf in self._shelves):
                raise _cannot_draw("it lists a shape that is not supported")
            self._run()
