"""Draws one MuJoCo scene with OpenGL and with the fast renderer. With MUJOCO_GL set, it needs only MuJoCo."""

import importlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from envwrap.render.mujoco.context import RenderContext
from envwrap.render.mujoco.imports import mujoco

FAR_OFF = 32  # of 255, in any channel
BOX = '<geom type="box" size=".4 .3 .3" pos="0 0 .45" euler="20 10 30" rgba=".9 .3 .2 1"/>'


def _gl_context_class():
    backend = os.environ.get("MUJOCO_GL")
    if not backend:
        from envwrap.backends.mujoco.gl_choice import failure_of

        backend = next(each for each in ("egl", "osmesa") if not failure_of(each))
    return importlib.import_module(f"mujoco.{backend}").GLContext


def errors(fast, native):
    """The mean difference, of 255, and the share of pixels that are far off."""
    difference = np.abs(fast.astype(int) - native)
    return difference.mean(), (difference.max(-1) > FAR_OFF).mean()


def assert_alike(fast, native, mean=1.5, far_off=0.01):
    found = errors(fast, native)
    assert found[0] <= mean and found[1] <= far_off, f"mean {found[0]:.2f}, far off {found[1]:.2%}"


class BothWays:
    """A model with both kinds of context. Use it in a `with` block."""

    def __init__(self, model, size=(96, 128)):
        self.model, self.data, self.size = model, mujoco.MjData(model), size
        self.scene, self.option, self.camera = (
            mujoco.MjvScene(model, 2000),
            mujoco.MjvOption(),
            mujoco.MjvCamera(),
        )
        self.camera.type, self.camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        model.vis.global_.offheight, model.vis.global_.offwidth = size
        self.fast = RenderContext(model)
        # OpenGL keeps state, so each model gets a context. Its own thread leaves dm_control's current.
        self._thread, self._gl = ThreadPoolExecutor(1), _gl_context_class()(*size[::-1])
        self._with_gl(self._gl.make_current)
        self.native = self._with_gl(mujoco.MjrContext, model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._with_gl(mujoco.mjr_setBuffer, mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.native)
        self.update()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._with_gl(self.native.free)
        self._with_gl(self._gl.free)
        self._thread.shutdown()

    def _with_gl(self, function, *arguments):
        return self._thread.submit(function, *arguments).result()

    def update(self):
        mujoco.mj_forward(self.model, self.data)
        mujoco.mjv_updateCamera(self.model, self.data, self.camera, self.scene)
        shown = self.option, None, self.camera, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(self.model, self.data, *shown, self.scene)

    def set_flags(self, **flags):
        for name, value in flags.items():
            self.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{name.upper()}")] = value

    def decorate(self, kind, size, position, rotation=None, rgba=(1, 0.8, 0.1, 1)):
        """Add a geom to the scene, as a user does after `update_scene`, and return it."""
        geom, rotation = self.scene.geoms[self.scene.ngeom], np.eye(3) if rotation is None else rotation
        kind = getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}")
        arrays = (np.ravel(each).astype(float) for each in (size, position, rotation))
        mujoco.mjv_initGeom(geom, kind, *arrays, np.float32(rgba))
        geom.segid, geom.category = self.scene.ngeom, mujoco.mjtCatBit.mjCAT_DECOR
        self.scene.ngeom += 1
        return geom

    def upload(self, kind, index):
        call = {"texture": "Texture", "mesh": "Mesh", "height_field": "HField"}[kind]
        self._with_gl(getattr(mujoco, f"mjr_upload{call}"), self.model, self.native, index)
        getattr(self.fast, f"upload_{kind}")(self.model, index)

    def images(self):
        """The fast image and OpenGL's."""
        fast = self.fast.render(self.scene, *self.size)
        native, window = np.empty_like(fast), mujoco.MjrRect(0, 0, *self.size[::-1])
        self._with_gl(mujoco.mjr_render, window, self.scene, self.native)
        self._with_gl(mujoco.mjr_readPixels, native, None, window, self.native)
        return fast, native[::-1]


def small_model(
    body=BOX,
    asset="",
    visual="",
    light='pos="1 -1 3" dir="-1 1 -3"',
    floor='rgba=".5 .5 .5 1"',
    rest="",
    files=None,
):
    """A floor, a light and a camera, with `body` in view."""
    xml = f"""<mujoco><statistic extent="2"/><visual><quality shadowsize="2048"/></visual>
        <visual>{visual}</visual><asset>{asset}</asset>
        <worldbody><light {light}/><camera pos="0 -2 1.3" xyaxes="1 0 0 0 .45 .9"/>
        <geom type="plane" size="3 3 .1" {floor}/>{body}</worldbody>{rest}</mujoco>"""
    return mujoco.MjModel.from_xml_string(xml, files)
