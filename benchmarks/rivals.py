"""One frame from envwrap and from its strongest rivals, each with its error. Run nothing else meanwhile.

All draw the same states, by turns, on one thread. The error is the mean difference, of 255, from OpenGL as it
comes. With MUJOCO_GL=egl on a machine that has a GPU, OpenGL's rows are that GPU's.
"""

import copy
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("MUJOCO_GL", "osmesa")
os.environ["LP_NUM_THREADS"] = "1"

import mujoco
import mujoco_warp
import numpy as np
import warp
from PIL import Image

import envwrap
from benchmarks import report

_SCENES = [
    ("dmc_walker_walk", "side"),
    ("dmc_jaco_reach_top_left", "front_close"),
    ("kitchen_kettle", "overview"),
]
_SIZES, _FRAMES = (64, 224), 12
_OUT = Path("runs/benchmarks")  # gets each scene's last frames, side by side

Draw = Callable[[Any], np.ndarray]


def _drawer(renderer: Any, camera: str) -> Draw:
    def draw(data: Any) -> np.ndarray:
        renderer.update_scene(data, camera)
        return renderer.render()

    return draw


def _opengl(model: Any, camera: str, size: int, plain: bool = False, **quality: int) -> Draw:
    model = copy.copy(model)
    model.vis.global_.offwidth = model.vis.global_.offheight = size
    for name, value in quality.items():
        setattr(model.vis.quality, name, value)
    renderer = mujoco.Renderer(model, size, size)
    if plain:
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            renderer.scene.flags[flag] = False
    return _drawer(renderer, camera)


def _warp(model: Any, camera: str, size: int, samples_a_side: int) -> Draw:
    """Warp only draws here. It is given the poses, and no setting of the physics that it might refuse."""
    model = copy.copy(model)
    model.opt = copy.copy(mujoco.MjModel.from_xml_string("<mujoco/>").opt)
    model.geom_contype[:] = model.geom_conaffinity[:] = 0
    own_model, own_data = mujoco_warp.put_model(model), mujoco_warp.make_data(model)
    context = mujoco_warp.create_render_context(
        model,
        cam_res=(size, size),
        cam_active=[camera],
        render_rgb=True,
        use_shadows=True,
        shadow_light_fraction=0.0,
        render_skybox=bool((model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX.value).any()),
        samples_per_pixel=samples_a_side,
    )
    image = warp.zeros((1, size, size), dtype=warp.vec3)

    def draw(data: Any) -> np.ndarray:
        for name in ("geom_xpos", "geom_xquat", "cam_xpos", "cam_xmat", "light_xpos", "light_xdir"):
            poses = getattr(own_data, name).numpy()  # on a CPU, a view
            poses[:] = getattr(data, name).reshape(poses.shape)
        mujoco_warp.refit_bvh(own_model, own_data, context)
        mujoco_warp.render(own_model, own_data, context)
        mujoco_warp.get_rgb(context, 0, image)
        return np.rint(255 * image.numpy()[0])

    return draw


def _column(name: str, camera: str, size: int) -> dict[str, str]:
    env = envwrap.make(name, action_repeat=2, seed=0)
    env.reset()
    env.action_space.seed(0)
    model = env.physics.model.ptr
    contenders = {
        "OpenGL as it comes": _opengl(model, camera, size),
        "OpenGL, a shadow map of 512": _opengl(model, camera, size, shadowsize=512),
        "OpenGL, no shadows, mirror or multisampling": _opengl(model, camera, size, plain=True, offsamples=0),
        "MuJoCo Warp on the CPU, 1 sample": _warp(model, camera, size, 1),
        "MuJoCo Warp on the CPU, 4 samples": _warp(model, camera, size, 2),
        "envwrap": _drawer(envwrap.Renderer(model, size, size), camera),
    }
    times, errors = ({label: [] for label in contenders} for _ in range(2))
    for _ in range(_FRAMES):
        env.step(env.action_space.sample())
        images = []
        for label, draw in contenders.items():
            start = time.perf_counter()
            images.append(draw(env.physics.data.ptr))
            times[label].append((time.perf_counter() - start) * 1e3)
            errors[label].append(np.abs(images[-1].astype(float) - images[0]).mean())
    Image.fromarray(np.hstack(images).astype(np.uint8)).save(_OUT / f"rivals_{name}_{size}.png")
    return {
        label: f"{statistics.median(times[label]):.3g} ({np.mean(errors[label]):.1f})" for label in contenders
    }


def main() -> None:
    warp.set_device("cpu")
    _OUT.mkdir(parents=True, exist_ok=True)
    columns = {f"{name}, {size}": _column(name, camera, size) for name, camera in _SCENES for size in _SIZES}
    rows = [
        [label, *(column[label] for column in columns.values())] for label in next(iter(columns.values()))
    ]
    print(report.table("A frame: milliseconds (error)", ["", *columns], rows), flush=True)


if __name__ == "__main__":
    main()
