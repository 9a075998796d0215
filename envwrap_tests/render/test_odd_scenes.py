"""Scenes that the fast renderer cannot draw as OpenGL does. It warns or refuses, and never crashes."""

import weakref

import numpy as np
import pytest

from envwrap.render.mujoco import limits
from envwrap.render.mujoco.context import RenderContext
from envwrap.render.mujoco.imports import mujoco
from envwrap_tests.support.both_ways import BOX, small_model
from envwrap_tests.support.helpers import run_python
from envwrap_tests.support.odd_numbers import scene_of

CUBE = """<texture name="t" type="cube" builtin="checker" width="8" height="8"/>
    <material name="m" texture="t" texuniform="true"/>"""
MAPPED = """<mesh name="m" vertex="0 0 0 1 0 0 0 1 0 0 0 1" texcoord="0 0 1 0 0 1 1 1"
    face="0 2 1 0 1 3 0 3 2 1 2 3"/>"""


@pytest.fixture(autouse=True)
def no_earlier_warnings(monkeypatch):
    monkeypatch.setattr(limits, "_warned", set())


def edited(model, **values):
    for name, value in values.items():
        getattr(model, name)[:] = value
    return model


def box_with(**members):
    def edit(scene):
        for name, value in members.items():
            setattr(scene.geoms[1], name, value)

    return edit


def show_wireframe(scene):
    scene.flags[mujoco.mjtRndFlag.mjRND_WIREFRAME] = True


WARNINGS = {
    "text": (small_model, box_with(label="box")),
    "mjRND_WIREFRAME": (small_model, show_wireframe),
    "shadowsize": (lambda: small_model(visual='<quality shadowsize="64"/>'), None),
    "not a rotation": (small_model, box_with(mat=2 * np.eye(3))),
    "mirrored": (small_model, box_with(mat=-np.eye(3))),
    "negative size": (small_model, box_with(size=(0.2, -0.2, 0.2))),
    "texture coordinates": (
        lambda: small_model('<geom type="mesh" mesh="m" material="m"/>', CUBE + MAPPED),
        None,
    ),
    "endless plane": (lambda: edited(small_model("", CUBE, floor='material="m"'), geom_size=(0, 0, 1)), None),
    "nchannel is 1": (lambda: edited(small_model(BOX, CUBE), tex_nchannel=1), None),
}


@pytest.mark.parametrize("words", WARNINGS)
def test_each_limit_gives_one_warning(words):
    make_model, edit = WARNINGS[words]
    model = make_model()
    scene = scene_of(model)
    if edit:
        edit(scene)
    with pytest.warns(UserWarning, match=words) as caught:
        for _ in range(2):
            RenderContext(model).render(scene, 16, 16)
    assert len(caught) == 1


def test_an_unknown_geom_is_refused_and_the_context_lives_on():
    model = small_model()
    context, scene = RenderContext(model), scene_of(model)
    before, kind = context.render(scene, 16, 16), scene.geoms[1].type
    scene.geoms[1].type = 77
    with pytest.raises(NotImplementedError, match="type 77"):
        context.render(scene, 16, 16)
    scene.geoms[1].type = kind
    np.testing.assert_array_equal(context.render(scene, 16, 16), before)


def test_a_mesh_with_a_face_out_of_range_is_refused():
    model = edited(small_model('<geom type="mesh" mesh="m"/>', MAPPED), mesh_face=99)
    with pytest.raises(ValueError, match="face of a mesh"):
        RenderContext(model).render(scene_of(model), 16, 16)


def test_a_frame_outlives_its_context():
    model = small_model('<geom type="mesh" mesh="m"/><geom size=".3" material="m"/>', CUBE + MAPPED)
    context = RenderContext(model)
    image, uploads = context.render(scene_of(model), 16, 16), weakref.ref(context._uploads)
    frame = context.prepare(scene_of(model), 16, 16)
    del context
    assert uploads()  # the frame holds only the addresses of its meshes and textures
    np.testing.assert_array_equal(frame.rgb(), image)


@pytest.mark.slow
def test_no_number_hangs_or_crashes_it():
    done = run_python("from envwrap_tests.support.odd_numbers import draw_all; print(draw_all(range(4)))")
    assert int(done.stdout.split()[-1]) > 1000
