"""Draws models that have NaN and other odd numbers in them. Run it in a process that may crash."""

import contextlib
import copy
import itertools
import re
import warnings

import numpy as np

from envwrap.render.mujoco.context import RenderContext
from envwrap.render.mujoco.imports import mujoco
from envwrap_tests.support.random_models import random_model

_FLOATS = (np.nan, np.inf, -np.inf, 0, -1, 1e-38, 1e19, -1e38)
_INTEGERS = (0, -1, 1, 2**31 - 1, -(2**31))
_ARRAYS = re.compile(r"(cam|light|geom|site|mat|hfield)_|mesh_(vert|normal)$|flex_(radius|rgba)$")


def scene_of(model):
    data, scene, camera = mujoco.MjData(model), mujoco.MjvScene(model, 500), mujoco.MjvCamera()
    camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight, mujoco.mj_flex):
        stage(model, data)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
    return scene


def _numbers(owner):
    """The names of an object's numbers and arrays of floats."""
    values = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    arrays = [
        name
        for name, value in values.items()
        if np.ndim(value) and np.size(value) and np.asarray(value).dtype.kind == "f"
    ]
    return arrays + [name for name, value in values.items() if type(value) in (int, float)]


def _spoil(owner, name, random):
    """Yield after each odd value has been put in some of a member's places."""
    before = copy.copy(getattr(owner, name))
    for value in _INTEGERS if isinstance(before, int) else _FLOATS:
        chosen = random.random(np.shape(before)) < random.choice([0.3, 1])
        with contextlib.suppress(TypeError):  # a byte cannot hold every integer
            setattr(owner, name, np.where(chosen, value, before) if np.ndim(before) else value)
            yield f"{name} = {value}"
    setattr(owner, name, before)


def _odd_models(model, random):
    owners = [model.stat, model.vis.global_, model.vis.quality, model.vis.map, model.vis.headlight]
    members = [(owner, name) for owner in owners for name in _numbers(owner) if name != "cameraid"]
    arrays = [name for name in dir(model) if _ARRAYS.match(name)]
    members += [
        (model, name)
        for name in arrays
        if getattr(model, name).dtype.kind == "f" and getattr(model, name).size
    ]
    return itertools.chain.from_iterable(_spoil(*member, random) for member in members)


def _odd_scenes(scene, random):
    geoms = scene.geoms[: scene.ngeom]
    owners = [scene.camera[0], scene.lights[0], geoms[0], geoms[-1], geoms[random.integers(len(geoms))]]
    members = [(owner, name) for owner in owners for name in _numbers(owner)]
    members += [(scene, name) for name in ("scale", "translate", "rotate", "framewidth", "framergb")]
    return itertools.chain.from_iterable(_spoil(*member, random) for member in members)


def draw_all(seeds):
    """Return how many images were drawn. Each edit is printed first, so that a crash shows its cause."""
    warnings.simplefilter("ignore")
    mujoco.set_mju_user_warning(lambda _: None)
    count = 0
    for seed in seeds:
        model, random = random_model(seed), np.random.default_rng(seed)
        live, scene = RenderContext(model, live=True), scene_of(model)
        scene.enabletransform, scene.scale, scene.rotate = seed % 2, 1, (1, 0, 0, 0)
        for edit, in_model in itertools.chain(
            zip(_odd_models(model, random), itertools.repeat(True)),
            zip(_odd_scenes(scene, random), itertools.repeat(False)),
        ):
            print(seed, edit, flush=True)
            if model.stat.extent * model.vis.map.znear < mujoco.mjMINVAL:
                continue  # `mjv_updateScene` itself would end the process
            with contextlib.suppress(ValueError, NotImplementedError, mujoco.FatalError):
                shown = scene_of(model) if in_model else scene
                frame = (RenderContext(model) if edit.startswith("mesh") else live).prepare(shown, 18, 22)
                frame.rgb(), frame.depth_and_ids()
                count += 1
    return count
