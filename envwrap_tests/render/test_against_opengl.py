"""MuJoCo's scenes, drawn by OpenGL and by the fast renderer. These tests suit every MuJoCo from 3.3 on."""

import io
import os

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from envwrap.render.mujoco.imports import mujoco
from envwrap_tests.support.both_ways import BOX, BothWays, assert_alike, errors, small_model
from envwrap_tests.support.random_models import random_model, vary_scene

pytestmark = [pytest.mark.usefixtures("gl"), pytest.mark.filterwarnings("error:.*envwrap's renderer")]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200 if os.environ.get("EXHAUSTIVE") else 30))
def test_a_random_model(seed):
    size = (128, 144) if seed % 3 == 0 else (96, 128)
    with BothWays(random_model(seed), size) as both:
        vary_scene(both, seed)
        assert_alike(*both.images())
        both.set_flags(segment=True, idcolor=True)
        fast, native = both.images()
        assert (fast != native).any(-1).mean() <= 0.01


def png(mode, srgb=False):
    texels = np.random.default_rng(0).integers(0, 256, (4, 4, 4), np.uint8).repeat(16, 0).repeat(16, 1)
    chunks, file = PngImagePlugin.PngInfo(), io.BytesIO()
    if srgb:
        chunks.add(b"sRGB", b"\0")
    Image.fromarray(texels).convert(mode).save(file, "PNG", pnginfo=chunks)
    return file.getvalue()


QUAD = b"""
v -.6 0 0\nv .6 0 0\nv .6 0 1\nv -.6 0 1\nv 0 .5 .5\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1
f 1/1 2/2 3/3\nf 1/1 3/3 4/4\nf 2/2 1/1 5/3\nf 3/3 2/2 5/1\nf 4/4 3/3 5/1\nf 1/1 4/4 5/2
"""
FILES = {"srgb.png": png("RGB", srgb=True), "rgba.png": png("RGBA"), "rgb.png": png("RGB"), "quad.obj": QUAD}
TEXTURED = BOX.replace('rgba=".9 .3 .2 1"', 'material="m"')
HILLS = '<hfield name="h" nrow="4" ncol="4" size=".8 .6 .6 .1" elevation="0 1 0 0 1 2 1 0 0 1 3 0 0 0 1 0"/>'
SKY = '<texture type="skybox" builtin="gradient" rgb1=".3 .5 .9" rgb2=".9 .9 .6" width="32" height="32"/>'
GLASS = '<geom size=".3" pos=".5 -.6 .4" rgba=".2 .9 .9 .4"/>'


def material(file, kind="2d", texture=""):
    layer = '<material name="m" texrepeat="2 3"><layer texture="t" role="rgb"/></material>'
    return f'<texture name="t" type="{kind}" file="{file}" {texture}/>{layer}'


def flex(dim, extra='rgba=".9 .6 .1 1"'):
    count = " ".join("4" if axis < dim else "1" for axis in range(3))
    return f"""<flexcomp name="f" type="grid" dim="{dim}" count="{count}" spacing=".25 .25 .2" radius=".04"
        pos="0 0 .6" euler="30 10 20" {extra}><edge equality="true"/></flexcomp>"""


SKIN = """<skin vertex="-.6 0 .1 .6 0 .1 .6 .2 1 -.6 .2 1" face="0 1 2 0 2 3" texcoord="0 0 1 0 1 1 0 1"
    material="m"><bone body="b" bindpos="0 0 0" bindquat="1 0 0 0"
    vertid="0 1 2 3" vertweight="1 1 1 1"/></skin>"""
ARM = """<site name="a" pos="-.8 0 1"/><body name="b" pos="0 0 .28"><freejoint/>
    <geom size=".3" rgba=".9 .3 .2 1"/><site name="b" pos="0 0 .3"/>
    <body pos=".4 0 .2"><joint name="j"/><geom type="box" size=".2 .1 .1"/></body></body>
    <camera pos=".8 0 .8"/>"""
MODELS = {
    "sRGB on a floor": {"asset": material("srgb.png"), "floor": 'material="m"'},
    "sRGB in a cube map, which is not decoded": {"body": TEXTURED, "asset": material("srgb.png", "cube")},
    "four channels": {"body": TEXTURED, "asset": material("rgba.png", texture='nchannel="4"')},
    "four channels on glass": {
        "body": BOX.replace('2 1"', '2 .7" material="m"'),
        "asset": material("rgba.png", texture='nchannel="4"'),
    },
    "a cube map on a plane and a capsule": {
        "body": '<geom type="capsule" size=".3 .3" pos="0 0 .5" euler="0 70 0" material="m"/>',
        "asset": material("rgb.png", "cube"),
        "floor": 'material="m"',
    },
    "a mesh with uvs": {
        "body": '<geom type="mesh" mesh="quad" material="m"/>',
        "asset": '<mesh file="quad.obj"/>' + material("rgb.png"),
    },
    "a skin": {
        "body": '<body name="b"/>',
        "asset": material("rgb.png"),
        "rest": f"<deformable>{SKIN}</deformable>",
    },
    "alpha below 0": {"body": BOX + '<site size=".3" pos=".8 0 .4" rgba="0 1 0 -.5"/>'},
    "colours above 1": {"body": BOX.replace(".9 .3 .2 1", "3 .3 -1 2")},
    "a spot of over 90 degrees": {"light": 'pos="0 -1 1" cutoff="100" castshadow="false"'},
    "no light": {"light": 'active="false"', "visual": '<headlight active="0"/>'},
    "twelve lights": {
        "body": BOX
        + "".join(f'<light pos="{x / 4} 0 2" diffuse=".05 .1 .2" castshadow="false"/>' for x in range(11))
    },
    "no shadow map": {"visual": '<quality shadowsize="0"/>'},
    "no multisampling": {"visual": '<quality offsamples="0"/>'},
    "few slices": {
        "body": '<geom type="cylinder" size=".4 .3" pos="0 0 .4"/>',
        "visual": '<quality numslices="4" numstacks="4"/>',
    },
    "a mirror on a box": {
        "body": '<geom type="box" size="1 .8 .1" pos="0 0 .1" material="m"/><geom size=".2" pos="0 .3 .5"/>',
        "asset": '<material name="m" reflectance=".6" rgba=".2 .2 .4 1"/>',
    },
    "a plane from behind": {
        "body": BOX + '<geom type="plane" size=".5 .5 .1" pos="0 -.6 .5" zaxis="0 1 0"/>'
    },
    "a camera inside a box": {"body": BOX + '<geom type="box" size=".3 .3 .3" pos="0 -2 1.3"/>'},
    "a rope": {"body": flex(1)},
    "a cloth": {"body": flex(2)},
    "a textured cloth": {"body": flex(2, 'material="m"'), "asset": material("rgb.png")},
    "a soft cube": {"body": flex(3)},
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model(name):
    with BothWays(small_model(files=FILES, **MODELS[name])) as both:
        assert_alike(*both.images())


def test_settings_that_the_classic_renderer_ignores():
    model = small_model()
    with BothWays(model) as both:
        before = both.images()
        for name in ("light_bulbradius", "light_intensity", "light_range", "light_softness", "mat_metallic"):
            getattr(model, name, np.empty(0))[:] = 0.7
        both.update()
        both.scene.flags[mujoco.mjtRndFlag.mjRND_CULL_FACE.value + 1 :] ^= True
        np.testing.assert_array_equal(both.images(), before)


def showroom():
    asset = SKY + '<material name="m" reflectance=".5" rgba=".3 .3 .3 1"/>'
    visual = '<map fogstart=".5" fogend="2"/><rgba fog=".8 .8 .9 1" haze="1 0 0 1"/>'
    wall = '<geom type="box" size="3 3 3"  pos="0 -2 1.3" rgba="1 1 0 .2"/>'  # only its backs face the camera
    model = small_model(BOX + GLASS + wall, asset, visual, floor='material="m"')
    model.geom_size[0, :2], model.cam_fovy[0], model.vis.map.zfar = 0, 75, 6
    model.light_pos[0] *= 0.6
    return model


@pytest.mark.parametrize(
    "flag", ["shadow", "reflection", "additive", "skybox", "fog", "haze", "depth", "segment", "cull_face"]
)
def test_a_flag_of_the_scene(flag):
    index = getattr(mujoco.mjtRndFlag, f"mjRND_{flag.upper()}", None)
    if index is None:
        pytest.skip("this MuJoCo lacks the flag")
    model = showroom()
    if flag == "depth":  # with multisampling, MuJoCo shows memory that it has not filled
        model.vis.quality.offsamples, model.vis.map.znear = 0, 0.5
    with BothWays(model) as both:
        before = both.images()
        both.scene.flags[index] ^= True
        after = both.images()
    assert_alike(*before)
    assert_alike(*after)
    assert errors(after[0], after[1])[0] < errors(before[0], after[1])[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"stereo": mujoco.mjtStereo.mjSTEREO_SIDEBYSIDE},
        {"framewidth": 3, "framergb": (1, 0.5, 0)},
        {"enabletransform": 1, "translate": (0.2, 0.1, 0), "rotate": (0.96, 0, 0, 0.28), "scale": 0.7},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_setting_of_the_scene(settings):
    with BothWays(small_model(BOX + GLASS, SKY, light='pos="1 -1 3" castshadow="false"')) as both:
        before = both.images()[1]
        for name, value in settings.items():
            setattr(both.scene, name, value)
        fast, native = both.images()
    assert_alike(fast, native)
    assert errors(before, native)[1] > 0.02


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        *((kind, (0.1, 0.1, 1.6)) for kind in ("arrow", "arrow1", "arrow2")),
        ("line", (3, 0, 1)),
        ("linebox", (0.4, 0.3, 0.2)),
        ("triangle", (0.8, 0.6, 0)),
        ("disc", (0.5, 0.2, 0)),
        ("plane", (0.4, 0.3, 0)),
        ("capsule", (0.2, 0.2, 0.3)),
    ],
)
def test_a_decoration(kind, size):
    if not hasattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}"):
        pytest.skip("this MuJoCo lacks the shape")
    with BothWays(small_model("")) as both:
        before = both.images()[0]
        both.decorate(kind, size, (-0.1, 0, 0.5), [[0.8, 0, 0.6], [0.36, 0.8, -0.48], [-0.48, 0.6, 0.64]])
        fast, native = both.images()
    assert errors(fast, native)[1] < 0.2 * errors(before, native)[1]
    assert_alike(fast, native)


@pytest.mark.parametrize(
    "option",
    ["JOINT", "CAMERA", "LIGHT", "INERTIA", "COM", "CONTACTPOINT", "CONTACTFORCE", "BODYBVH", "frame"],
)
def test_mujocos_own_decorations(option):
    tendon = '<tendon><spatial width=".02"><site site="a"/><site site="b"/></spatial></tendon>'
    with BothWays(small_model(ARM, rest=tendon)) as both:
        if option == "frame":
            both.option.frame = mujoco.mjtFrame.mjFRAME_BODY
        else:
            both.option.flags[getattr(mujoco.mjtVisFlag, f"mjVIS_{option}")] = True
        both.option.flags[mujoco.mjtVisFlag.mjVIS_TRANSPARENT] = True
        both.update()
        assert (np.array([geom.category for geom in both.scene.geoms[: both.scene.ngeom]]) == 4).any()
        assert_alike(*both.images())


def test_a_scene_from_before_the_first_mj_forward_is_empty_and_gives_no_warning():
    with BothWays(small_model()) as both:
        for geom in both.scene.geoms[: both.scene.ngeom]:
            geom.mat = np.zeros((3, 3))
        assert not np.any(both.images())


def test_a_falling_cloth():
    with BothWays(small_model(BOX.replace("0 0 .45", "0 0 0") + flex(2))) as both:
        for _ in range(4):
            mujoco.mj_step(both.model, both.data, 60)
            both.update()
            assert_alike(*both.images())


def paint(model, random):
    model.tex_data[:] = np.resize(random.integers(0, 256, 3), len(model.tex_data))


def stretch(model, random):
    model.mesh_vert[:] *= random.uniform(0.5, 1.4, 3)


def reshape(model, random):
    model.hfield_data[:], model.hfield_size[0, :3] = random.random(16), random.uniform(0.4, 1, 3)


@pytest.mark.parametrize(
    ("kind", "edit", "parts"),
    [
        ("texture", paint, {"body": TEXTURED, "asset": material("rgb.png")}),
        ("texture", paint, {"asset": SKY + '<material name="m"/>', "floor": 'rgba="0 0 0 0"'}),
        ("mesh", stretch, {"body": '<geom type="mesh" mesh="quad"/>', "asset": '<mesh file="quad.obj"/>'}),
        ("height_field", reshape, {"body": '<geom type="hfield" hfield="h" pos="0 0 .1"/>', "asset": HILLS}),
    ],
    ids=["texture", "sky", "mesh", "height field"],
)
def test_an_edit_shows_after_each_upload_and_not_before(kind, edit, parts):
    random = np.random.default_rng(0)
    with BothWays(small_model(files=FILES, **parts)) as both:
        last = both.images()
        for _ in range(3):
            edit(both.model, random)
            both.update()
            np.testing.assert_array_equal(both.images(), last)
            both.upload(kind, 0)
            before, last = last, both.images()
            assert_alike(*last)
            assert errors(before[1], last[1])[1] > 0.01
