"""A MuJoCo or dm_control that does not fit gives one error, which names both versions."""

import configparser
import importlib.metadata
import re
import types
from pathlib import Path

import numpy as np
import pytest

from envwrap.backends import dm_control_internals as internals
from envwrap.backends.mujoco import batch_api
from envwrap.jit.structs import Pointer, Struct
from envwrap.render.mujoco import c_api
from envwrap.render.mujoco.versions import TESTED_VERSIONS
from envwrap_tests.support.helpers import ROOT, run_python

INSTALLED = " and ".join(f"{name} {importlib.metadata.version(name)}" for name in ("mujoco", "dm_control"))

PRELUDE = """
import ctypes, dataclasses, pathlib, sys, mujoco
from mujoco.introspect import ast_nodes, functions, structs

def edit_member(struct, member, **changes):
    fields = structs.STRUCTS[struct].fields
    fields = [dataclasses.replace(field, **changes) if field.name == member else field for field in fields]
    structs.STRUCTS[struct].fields = tuple(fields)

def hide_symbols(prefix, find=ctypes.CDLL.__getitem__):
    ctypes.CDLL.__getitem__ = lambda self, name: find(self, name + "_gone" * name.startswith(prefix))

def edit_header(old, new, read=pathlib.Path.read_text):
    pathlib.Path.read_text = lambda path, *args, **kwargs: read(path, *args, **kwargs).replace(old, new)
"""
MAKE_TWICE = """
import envwrap
for _ in range(2):
    try:
        envwrap.make("dmc_cartpole_balance")
    except ImportError as error:
        print(error)
"""
MISFITS = {
    "mjvGeom lacks matid": 'edit_member("mjvGeom", "matid", name="material")',
    "the type mjtNew is unknown": 'edit_member("mjModel", "nq", type=ast_nodes.ValueType("mjtNew"))',
    "another place or type": 'edit_member("mjModel", "nq", type=ast_nodes.ValueType("mjOption"))',
    "no mj_Euler(": 'functions.FUNCTIONS["mj_Euler"] = functions.FUNCTIONS["mj_RungeKutta"]',
    "no mj_step1(": 'hide_symbols("mj_step1")',
    "mujoco.introspect": 'sys.modules["mujoco.introspect.functions"] = None',
    "batch interface is missing": 'hide_symbols("mjb_")',
    "lacks `typedef struct mjBatchConfig_": 'edit_header("int nthread;", "int nthread; int pinned;")',
    "made for another MuJoCo": "del mujoco.MjModel.cam_fovy",
    "MuJoCo cannot be imported": 'sys.modules["mujoco"] = None',
    "dm_control cannot be imported": 'sys.modules["dm_control"] = None',
}


@pytest.mark.slow
@pytest.mark.parametrize("reason", MISFITS)
def test_a_misfit_gives_one_import_error_each_time(reason):
    first, second = run_python(PRELUDE + MISFITS[reason] + MAKE_TWICE).stdout.splitlines()
    assert first == second
    assert reason in first and INSTALLED in first
    assert "pip install mujoco==4.2.0 dm_control==1.0.54" in first


@pytest.mark.slow
def test_reading_scenes_needs_mujoco_alone():
    code = """
        hide_symbols("mjb_")
        import envwrap.render.mujoco.scene_conversion
        print({"dm_control", "dm_env", "gymnasium", "envwrap.backends"} & set(sys.modules))
    """
    assert run_python(PRELUDE + re.sub("(?m)^ +", "", code)).stdout == "set()\n"


def test_a_scalar_of_another_size_is_found():
    members = {**c_api.MODEL.members, "body_mass": Pointer(np.float32)}
    with pytest.raises(TypeError, match="body_mass has another place or type"):
        c_api._check_layout(Struct("ModelWithSinglePrecision", **members), c_api.EMPTY_MODEL)


def test_the_batch_header_may_change_its_comments_but_not_its_parameters():
    header = (c_api.PACKAGE / "include/mujoco/mjbatch.h").read_text()
    batch_api._check_header(header.replace("// ", "  // Note: "))
    with pytest.raises(TypeError, match="mjb_apply"):
        batch_api._check_header(header.replace("int save", "int save, int stage"))


def test_every_member_that_kernels_use_is_checked():
    folders = ("render/mujoco", "backends/mujoco", "backends/dmc")
    sources = ["".join(map(Path.read_text, (ROOT / "envwrap" / name).rglob("*.py"))) for name in folders]
    for variable, structs in {
        "m": ["mjModel"],
        "d": ["mjData"],
        "mjv_scene": ["mjvScene"],
        "left": ["mjvGLCamera"],
        r"[^.]source": ["mjvGeom", "mjvLight"],
    }.items():
        # Only the renderer calls a geom or a light `source`.
        text = sources[0] if "source" in variable else "".join(sources)
        used = set(re.findall(rf"(?<!\w){variable}\.(\w+)\b(?!\()", text))
        assert used and used <= {member for name in structs for member in c_api._MEMBERS[name].split()}


def test_the_tested_versions_are_the_least_that_pip_installs():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    for name, version in TESTED_VERSIONS.items():
        assert f"{name}>={version.removesuffix('.0')}" in setup["options"]["install_requires"].split()


@pytest.mark.parametrize(
    ("attribute", "use"),
    [
        ("_reset_next_step", internals.cancel_auto_reset),
        ("_random", lambda task: internals.set_task_random(task, None)),
        ("_maze", lambda arena: internals.set_maze(arena, None)),
        ("_prop_placer", lambda task: internals.set_prop_position(task, None)),
        ("_step_count", lambda env: internals.set_episode_counters(env, {"_step_count": 0})),
        ("_make_rendering_contexts", lambda physics: internals.without_new_gl_context(physics).__enter__()),
        ("_contexts", internals.free_gl_context),
        ("_move_speed", lambda task: internals.task_setting(task, "move_speed")),
        ("_mjcf_element", internals.camera_name),
    ],
)
def test_a_private_attribute_that_is_gone_fails_loudly(attribute, use):
    owner = types.SimpleNamespace()
    with pytest.raises(ImportError, match=f"{INSTALLED}.*has no {attribute}"):
        use(owner)
    assert not vars(owner)


def test_a_locomotion_example_of_another_form_is_refused():
    with pytest.raises(ImportError, match=r"does not call composer\.Environment"):
        internals.task_of_example(lambda random_state: None)
