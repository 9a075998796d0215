"""The stand-ins for `MjrContext` and the `mjr_*` functions."""

import subprocess
import sys

import mujoco
import numpy as np
import pytest

from envwrap.render.mujoco import limits
from envwrap.render.mujoco.gl import calls
from envwrap_tests.support import gl_programs
from envwrap_tests.support.helpers import environment, run_python
from envwrap_tests.support.opengl import working_gl_backend

RECT = mujoco.MjrRect(0, 0, 8, 6)


def stand_in(name):
    return dict(calls.replacements())[getattr(mujoco, name)]


@pytest.fixture
def context():
    return stand_in("MjrContext")(gl_programs.load()[0], 150)


@pytest.mark.slow
def test_unchanged_programs_get_opengls_images_without_a_driver(tmp_path):
    def run(*launcher):
        command = [sys.executable, *launcher, gl_programs.__file__, tmp_path / "images.npz"]
        variables = environment(MUJOCO_GL=working_gl_backend(), PYOPENGL_PLATFORM=None)
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done, dict(np.load(tmp_path / "images.npz"))

    (native, expected), (replaced, images) = run(), run("-m", "envwrap", "run")
    assert (native.stdout, replaced.stdout) == ("True\n", "False\n")
    assert "Traceback" not in replaced.stderr
    found = {name: gl_programs.mismatch(name, images[name], expected[name]) for name in expected}
    assert len(found) > 50 and found == dict.fromkeys(images)


@pytest.mark.slow
def test_dm_controls_short_cut_changes_no_image_and_keeps_no_physics_alive():
    code = """
        import gc, weakref, numpy as np, envwrap
        envwrap.replace_gl()
        from dm_control import mujoco
        from envwrap_tests.support.gl_programs import XML

        # A spotlight shows where the cells of the endless plane lie, and those depend on a scene's past.
        xml = XML.replace('directional="true"', 'exponent="60" diffuse="1 1 1"')
        physics, images = mujoco.Physics.from_xml_string(xml), []
        for step in range(40):
            physics.step(5)
            physics.model.cam_pos[0, 0] += 0.4
            view = 20 + step // 2, 30, 0
            physics.render(*view, segmentation=True)
            physics.render(*view, render_flag_overrides={"shadow": False})
            images += [(physics.render(*view), mujoco.Camera(physics, *view).render())]
        print(all(np.array_equal(*pair) for pair in images))
        gl, gone = physics.contexts.gl, weakref.ref(physics)
        del physics
        gc.collect()
        print(gone(), len(gl.cameras) <= 16)
    """
    assert run_python(code).stdout == "True\nNone True\n"


def test_every_function_that_needs_gl_has_a_stand_in():
    replaced = {real.__name__ for real, _ in calls.replacements()}
    left = {name for name in dir(mujoco) if name.startswith("mjr_")} - replaced
    assert left == {"mjr_findRect", "mjr_defaultRendererInfo", "mjr_getRendererInfo"}


def test_what_is_not_imitated_is_refused_by_name(context):
    with pytest.raises(NotImplementedError, match="mjr_blitBuffer needs OpenGL"):
        stand_in("mjr_blitBuffer")(RECT, RECT, 1, 0, context)
    with pytest.raises(NotImplementedError, match="mjr_drawPixels with depth"):
        stand_in("mjr_drawPixels")(None, np.zeros(48, np.float32), RECT, context)
    with pytest.raises(NotImplementedError, match=r"Setting MjrContext\.shadowClip"):
        context.shadowClip = 5
    context.readPixelFormat = 0x1908
    with pytest.raises(NotImplementedError, match="readPixelFormat"):
        stand_in("mjr_readPixels")(np.zeros(48 * 4, np.uint8), None, RECT, context)


def test_overlays_are_left_out_with_one_warning(context, monkeypatch):
    monkeypatch.setattr(limits, "_warned", set())
    with pytest.warns(match="leaves out text, such as labels and overlays") as caught:
        stand_in("mjr_overlay")(0, 0, RECT, "speed", "3", context)
        stand_in("mjr_rectangle")(RECT, 1, 0, 0, 1)
    assert len(caught) == 1


def test_an_array_that_opengl_would_overrun_or_ignore_is_refused(context):
    with pytest.raises(ValueError, match="rgb must hold 144 values"):
        stand_in("mjr_readPixels")(np.zeros(143, np.uint8), None, RECT, context)
    with pytest.raises(TypeError, match="depth must be a C-contiguous array of float32"):
        stand_in("mjr_readPixels")(None, np.zeros(48), RECT, context)


def test_a_freed_context_says_so(context):
    context.free()
    with pytest.raises(RuntimeError, match="has been freed"):
        stand_in("mjr_render")(RECT, mujoco.MjvScene(), context)
