"""`envwrap.Renderer` beside `mujoco.Renderer`."""

import copy
import inspect
import pickle

import mujoco
import numpy as np
import pytest

import envwrap
from envwrap_tests.support import gl_programs
from envwrap_tests.support.helpers import run_python
from envwrap_tests.support.opengl import working_gl_backend


@pytest.fixture
def renderer():
    model, data = gl_programs.load()
    with envwrap.Renderer(model, 24, 32) as made:
        made.update_scene(data, "front")
        yield made


@pytest.mark.slow
def test_its_images_are_those_of_mujocos_renderer(tmp_path):
    code = """
        import sys, numpy
        from envwrap_tests.support.gl_programs import with_renderer
        numpy.savez(sys.argv[1], **dict(with_renderer()))
    """
    run_python(code, tmp_path / "gl.npz", MUJOCO_GL=working_gl_backend(), PYOPENGL_PLATFORM=None)
    expected, images = np.load(tmp_path / "gl.npz"), dict(gl_programs.with_renderer(envwrap.Renderer))
    found = {name: gl_programs.mismatch(name, images[name], expected[name]) for name in expected}
    assert found == dict.fromkeys(images)


def test_it_has_mujocos_interface():
    def parameters(function):
        return [(each.name, each.kind) for each in inspect.signature(function).parameters.values()]

    for name, theirs in vars(mujoco.Renderer).items():
        if inspect.isfunction(theirs) and (name == "__init__" or not name.startswith("_")):
            assert parameters(getattr(envwrap.Renderer, name))[: len(parameters(theirs))] == parameters(
                theirs
            )
        elif isinstance(theirs, property):
            assert isinstance(getattr(envwrap.Renderer, name), property)


@pytest.mark.parametrize("switch", [None, "enable_depth_rendering", "enable_segmentation_rendering"])
def test_out_is_filled_whatever_its_type_and_layout(renderer, switch):
    if switch:
        getattr(renderer, switch)()
    image = renderer.render()
    for out in (np.zeros_like(image), np.zeros(image.shape, np.float64), np.zeros_like(image)[::-1]):
        assert renderer.render(out=out) is out
        np.testing.assert_array_equal(out, image)
    assert image.flags.c_contiguous and not np.shares_memory(image, renderer.render())
    with pytest.raises(ValueError, match=r"out must have the shape \(24, 32"):
        renderer.render(out=np.zeros((2, *image.shape)))


def test_disabling_one_mode_leaves_the_other(renderer):
    renderer.enable_depth_rendering()
    renderer.disable_segmentation_rendering()
    assert renderer.render().shape == (24, 32)
    renderer.disable_depth_rendering()
    assert renderer.render().shape == (24, 32, 3)


def test_textures_change_when_they_are_updated(renderer):
    before = renderer.render()
    renderer.model.tex_data[:] = np.resize(np.uint8([255, 0, 0]), renderer.model.ntexdata)
    np.testing.assert_array_equal(renderer.render(), before)
    renderer.update_textures()
    floor = renderer.render()[-1, 0]
    assert floor[0] > 50 and not floor[1:].any() and before[-1, 0].all()


@pytest.mark.parametrize("size", [(90, 130), (150, 201)])
def test_threads_change_no_pixel(size):
    model, data = gl_programs.load()
    one, three = (envwrap.Renderer(model, *size, threads=threads) for threads in (1, 3))
    for _ in range(3):
        mujoco.mj_step(model, data, 40)
        for renderer in (one, three):
            renderer.update_scene(data, "front")
        np.testing.assert_array_equal(three.render(), one.render())


def test_the_callers_objects_are_left_alone():
    model, data = gl_programs.load()
    option = mujoco.MjvOption()
    before = pickle.dumps(model), data.qpos.tobytes(), data.geom_xpos.tobytes(), copy.copy(option)
    renderer = envwrap.Renderer(model, 100, 200)  # more than the model's offscreen buffer
    renderer.update_scene(data, scene_option=option)
    flags = renderer.scene.flags.copy()
    assert renderer.render().shape == (100, 200, 3)
    renderer.enable_segmentation_rendering()
    renderer.render()
    assert (pickle.dumps(model), data.qpos.tobytes(), data.geom_xpos.tobytes(), option) == before
    np.testing.assert_array_equal(renderer.scene.flags, flags)


def test_mistakes_are_named(renderer):
    model, data = gl_programs.load()
    with pytest.raises(ValueError, match=r"Unknown camera 'frnt'\. Choose from: front, side, top"):
        renderer.update_scene(data, "frnt")
    with pytest.raises(ValueError, match="from -1 to 2; got 3"):
        renderer.update_scene(data, 3)
    with pytest.raises(ValueError, match="height must be"):
        envwrap.Renderer(model, 0)
    for threads in (0, 10**6):
        with pytest.raises(ValueError, match="threads must be"):
            envwrap.Renderer(model, threads=threads)
    with pytest.raises(TypeError, match=r"must be a mujoco\.MjModel"):
        envwrap.Renderer(data)
    renderer.close()
    with pytest.raises(RuntimeError, match="after close"):
        renderer.render()


@pytest.mark.slow
def test_it_needs_no_other_library_and_patches_nothing():
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["dm_control", "dm_env", "gymnasium", "h5py", "PIL", "scipy"]))
        import os, mujoco, envwrap
        from envwrap_tests.support import gl_programs

        def state():
            return mujoco.Renderer, mujoco.MjrContext, mujoco.mjr_render, mujoco.GLContext, dict(os.environ)

        before = state()
        images = dict(gl_programs.with_renderer(envwrap.Renderer))
        print(len(images), state() == before, gl_programs.gl_drivers())
    """
    assert run_python(code, MUJOCO_GL=None).stdout == "16 True set()\n"
