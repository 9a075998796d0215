"""The fast renderer against OpenGL, and the native renderer on machines with and without it."""

import numpy as np
import pytest
from dm_control import mujoco, suite
from dm_control.rl import control
from PIL import Image

import envwrap
from benchmarks import fidelity
from envwrap.backends.mujoco import gl_choice
from envwrap_tests.support.both_ways import assert_alike, errors
from envwrap_tests.support.helpers import assert_same, lacking, run_python, sampled


@pytest.mark.slow
@pytest.mark.parametrize("name", sampled(fidelity.primitive_scenes()))
def test_fast_frames_match_native_ones(gl, name):
    for found in fidelity.compare(name, frames=4).errors.values():
        assert found.whole <= 2.0 and found.moving <= 8.0 and found.far_off <= 0.01


@pytest.mark.slow
@pytest.mark.parametrize("name", sampled(fidelity.MESH_SCENES))
def test_fast_frames_of_meshes_skins_and_terrain_match_native_ones(gl, name):
    found = fidelity.compare(name, frames=3, sizes=[(64, 64)]).errors[64, 64]
    assert found.whole <= 3.0 and found.far_off <= 0.03


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["dmc_walker_walk", "dmc_humanoid_stand", "dmc_quadruped_walk", "dmc_fish_swim"]
)
def test_every_camera_matches_the_native_renderer(gl, make, name):
    fast, native = (make(name, seed=0, renderer=renderer) for renderer in ("fast", "native"))
    fast.reset(), native.reset()
    for camera in range(-1, fast.physics.model.ncam):
        assert_alike(*(env.unwrapped.draw(camera, 84) for env in (fast, native)), mean=2.0)


SHOWROOM = """
<mujoco>
  <visual><quality offsamples="{samples}"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".5 .7 .9" rgb2="0 0 .1" width="64" height="64"/>
    <texture name="flat" type="2d" builtin="checker" rgb1=".9 .9 .9" rgb2=".2 .4 .2" width="64" height="64"/>
    <texture name="cube" type="cube" builtin="checker" rgb1=".9 .8 .2" rgb2=".3 .1 0" width="64" height="64"/>
    <material name="floor" texture="flat" texuniform="true" reflectance=".3"/>
    <material name="flat" texture="flat"/>
    <material name="cube" texture="cube"/>
  </asset>
  <worldbody>
    <light directional="true" pos="0 0 4" dir=".3 .4 -1" diffuse=".5 .5 .5"/>
    <light pos="2 -2 3" dir="-2 2 -3" diffuse=".4 .3 .3" castshadow="false"/>
    <camera pos="0 -4 1.6" xyaxes="1 0 0 0 .25 1"/>
    <camera pos="0 -4 3" xyaxes="1 0 0 0 .6 1" projection="orthographic" fovy="4"/>
    <geom type="plane" size="0 0 .1" material="floor" castshadow="false"/>
    <geom type="box" size=".3 .2 .4" pos="-1.2 0 .4" euler="0 0 30" material="cube"/>
    <geom type="sphere" size=".3" pos="-.4 0 .3" material="cube"/>
    <geom type="cylinder" size=".25 .4" pos=".4 .3 .5" euler="20 10 0" material="flat"/>
    <geom type="capsule" size=".2 .3" pos="1.2 0 .6" material="flat"/>
    <geom type="ellipsoid" size=".5 .2 .3" pos="0 -1 .5" rgba="1 .2 .2 .5"/>
    <body><joint name="j"/><geom size=".1" pos="0 0 1.5"/></body>
  </worldbody>
  <actuator><motor joint="j"/></actuator>
</mujoco>
"""


class Idle(suite.base.Task):
    def get_observation(self, physics):
        return {"time": np.zeros(1)}

    def get_reward(self, physics):
        return 0.0


def showroom(samples):
    physics = mujoco.Physics.from_xml_string(SHOWROOM.format(samples=samples))
    envs = [
        envwrap.wrap(control.Environment(physics, Idle()), renderer=renderer)
        for renderer in ("fast", "native")
    ]
    envs[0].reset()
    return [env.unwrapped for env in envs]


@pytest.mark.parametrize("camera", [0, 1])
def test_textured_solids_glass_haze_and_an_endless_floor(gl, camera):
    assert_alike(*(env.draw(camera, (120, 160)) for env in showroom(samples=4)), mean=2.0)


def upload(physics, call, count):
    with physics.contexts.gl.make_current() as context:
        for index in range(count):
            context.call(call, physics.model.ptr, physics.contexts.mujoco.ptr, index)


def paint_textures(physics):
    physics.model.tex_data[:] = np.resize(np.uint8([255, 0, 0]), len(physics.model.tex_data))
    upload(physics, mujoco.mjr_uploadTexture, physics.model.ntex)


def grow_meshes(physics):
    physics.model.mesh_vert[:] *= 2
    upload(physics, mujoco.mjr_uploadMesh, physics.model.nmesh)


def grow_height_fields(physics):
    physics.model.hfield_size[:, :3] *= 2
    upload(physics, mujoco.mjr_uploadHField, physics.model.nhfield)


def turn_the_free_camera(physics):
    physics.model.vis.global_.azimuth += 60


@pytest.mark.parametrize("edit", [paint_textures, grow_meshes, grow_height_fields, turn_the_free_camera])
def test_an_edit_after_the_first_image(gl, edit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (8, 8), "green").save("wall.png")
    xml = """<mujoco><statistic extent="2" center="0 0 0"/><visual><quality shadowsize="2048"/></visual>
        <asset>
        <texture name="t" type="2d" builtin="checker" width="8" height="8"/><material name="t" texture="t"/>
        <texture name="u" type="2d" file="wall.png" embed="false"/><material name="u" texture="u"/>
        <mesh name="m" vertex="0 0 0 .5 0 0 0 .5 0 0 0 .5"/>
        <hfield name="h" nrow="2" ncol="2" size=".3 .3 .3 .1" elevation="0 1 0 0"/></asset><worldbody>
        <geom type="plane" size="2 2 .1" material="t"/>
        <geom type="box" size=".3 .1 .3" pos="0 1 .3" material="u"/>
        <geom type="mesh" mesh="m" pos=".5 0 .2" rgba="1 1 0 1"/>
        <geom type="hfield" hfield="h" pos="-.7 0 .1" rgba="0 0 1 1"/>
        <flexcomp name="f" type="grid" count="3 3 1" spacing=".2 .2 .2" pos="0 0 .8" dim="2" rgba="1 0 1 1">
        <edge equality="true"/></flexcomp></worldbody></mujoco>"""

    def images(renderer):
        physics = mujoco.Physics.from_xml_string(xml)
        with envwrap.wrap(control.Environment(physics, Idle()), renderer=renderer) as env:
            env.reset()
            before = env.unwrapped.draw(-1, 96)
            edit(physics)
            return before, env.unwrapped.draw(-1, 96)

    fast, native = images("fast"), images("native")
    assert_alike(fast[0], native[0])
    assert_alike(fast[1], native[1])
    assert errors(*native)[1] > 0.02


@pytest.mark.parametrize("camera", [0, 1])
def test_depth_and_segmentation(gl, camera):
    fast, native = showroom(samples=0)
    assert np.mean(fast.draw(camera, 96, "segmentation") == native.draw(camera, 96, "segmentation")) > 0.99
    assert (
        np.mean(np.abs(fast.draw(camera, 96, "depth") / native.draw(camera, 96, "depth") - 1) < 0.01) > 0.97
    )


def test_native_frames_are_dm_controls_at_any_size(gl, make):
    env = make("dmc_walker_walk", obs_type="pixels", renderer="native", render_size=(500, 700), seed=0)
    theirs = suite.load("walker", "walk", {"random": 0})
    theirs.reset()
    pixels, _ = env.reset()
    assert pixels.flags.c_contiguous
    assert_same(pixels, theirs.physics.render(64, 64, 0).transpose(2, 0, 1))
    theirs.physics.free()
    assert env.render().shape == (500, 700, 3)


@pytest.mark.slow
def test_native_terrain_follows_resets_and_restores(gl, make):
    env, other = (
        make("dmc_quadruped_escape", obs_type="pixels", cameras=0, renderer="native") for _ in range(2)
    )
    env.reset(seed=0), other.reset(seed=1)
    pixels, _ = env.reset(seed=2)
    assert_same(envwrap.restore(other, envwrap.snapshot(env)), pixels)


@pytest.mark.slow
def test_native_envs_in_workers_after_the_parent_has_rendered(gl, make):
    options = {"obs_type": "pixels", "renderer": "native", "seed": 0}
    pixels, _ = make("dmc_cartpole_swingup", **options).reset()
    assert_same(make("dmc_cartpole_swingup", 2, **options).reset()[0][0], pixels)


DRAW_NATIVELY = """
    import os, envwrap
    print(envwrap.make("dmc_cartpole_swingup", obs_type="pixels", renderer="native").reset()[0].any())
    print(os.environ.get("MUJOCO_GL"), os.environ["PYOPENGL_PLATFORM"])
"""


@pytest.mark.parametrize("chosen", [None, "osmesa", "egl"])
@pytest.mark.slow
def test_the_users_backend_is_respected_and_exit_is_quiet(monkeypatch, chosen):
    monkeypatch.delenv("PYOPENGL_PLATFORM", raising=False)  # left by this process's own frames
    if gl_choice.failure_of.__wrapped__(chosen or "egl"):
        lacking(f"{chosen or 'egl'} does not work here")
    done = run_python(
        DRAW_NATIVELY, MUJOCO_GL=chosen, PYOPENGL_PLATFORM=None, DISPLAY=None, WAYLAND_DISPLAY=None
    )
    assert done.stdout.split() == ["True", str(chosen), chosen or "egl"]
    assert "Traceback" not in done.stderr


HIDE_GL = """
import ctypes, ctypes.util, re
is_gl = re.compile("OSMesa|GL").search
real_open, real_find = ctypes.CDLL.__init__, ctypes.util.find_library
def open_library(self, name, *args, **kwargs):
    real_open(self, "absent.so" if is_gl(str(name)) else name, *args, **kwargs)
ctypes.CDLL.__init__ = open_library
ctypes.util.find_library = lambda name: None if is_gl(name) else real_find(name)
"""


@pytest.mark.parametrize("chosen", [None, "disable", "egl", "osmesa"])
@pytest.mark.slow
def test_a_machine_without_gl(tmp_path, chosen):
    (tmp_path / "sitecustomize.py").write_text(HIDE_GL)
    code = """
        import os, envwrap
        print(envwrap.make("dmc_cartpole_swingup", obs_type="pixels").reset()[0].any())
        print(envwrap.make("dmc_quadruped_escape").reset()[0].any(), os.environ.get("MUJOCO_GL"))
        try:
            envwrap.make("dmc_cartpole_swingup", obs_type="pixels", renderer="native")
        except RuntimeError as error:
            print(error)
    """
    headless = {"PYOPENGL_PLATFORM": None, "DISPLAY": None, "WAYLAND_DISPLAY": None}
    output = run_python(code, PYTHONPATH=tmp_path, MUJOCO_GL=chosen, **headless).stdout
    assert output.split()[:3] == ["True", "True", str(chosen)]
    assert "Tried: " in output and "apt-get install" in output
    assert chosen in output.partition("Tried")[2] if chosen else "egl (" in output and "osmesa (" in output


@pytest.mark.slow
def test_a_context_that_cannot_be_made_is_explained_by_its_own_error(monkeypatch):
    monkeypatch.delenv("PYOPENGL_PLATFORM", raising=False)
    if gl_choice.failure_of.__wrapped__("osmesa"):
        lacking("osmesa does not work here")
    no_context = "import mujoco; from OpenGL import osmesa; osmesa.OSMesaCreateContextExt = lambda *_: None"
    monkeypatch.setattr(gl_choice, "_TRIAL", no_context + gl_choice._TRIAL)
    assert "Failed to create OSMesa" in gl_choice.failure_of.__wrapped__("osmesa")
