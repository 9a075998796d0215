"""Other projects' envs, used as their own users do. `benchmarks.suites` runs this with and without OpenGL.

It does not import envwrap. Each loop yields a step's images, or None after a reset, which is not timed.
"""

import itertools
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Loop = Iterator[list[np.ndarray] | None]
COMPARED_STEPS = 10
# libGL and libGLX only pass calls on to a driver. OpenCV, which robosuite imports, links them.
_GL_DRIVERS = r"/(lib(?:EGL|GLX_|GLES|OpenGL|OSMesa|gallium)[^/\s]*|\w+_dri\.so)"


def _gymnasium_loop(env: Any, images: Callable[[Any], list[np.ndarray]] | None = None) -> Loop:
    random = np.random.default_rng(0)
    for episode in itertools.count():
        env.reset(seed=episode)
        yield None
        ended = False
        while not ended:
            action = random.uniform(-1, 1, env.action_space.shape).astype(np.float32)
            observation, _, terminated, truncated, _ = env.step(action)
            ended = terminated or truncated
            yield images(observation) if images else [env.render()]


def _dm_env_loop(env: Any, image: Callable[[Any], np.ndarray]) -> Loop:
    random = np.random.default_rng(0)
    while True:
        step = env.reset()
        yield None
        while not step.last():
            step = env.step(random.uniform(-1, 1, env.action_spec().shape).astype(np.float32))
            yield [image(step.observation)]


def _robosuite_loop(env: Any) -> Loop:
    random = np.random.default_rng(0)
    while True:
        env.reset()
        yield None
        for _ in range(400):
            observation = env.step(random.uniform(-1, 1, 7))[0]
            yield [observation[f"{camera}_image"][::-1] for camera in ("agentview", "robot0_eye_in_hand")]


def half_cheetah() -> Loop:
    import gymnasium

    return _gymnasium_loop(gymnasium.make("HalfCheetah-v5", render_mode="rgb_array", width=64, height=64))


def pick_place(size: int = 64) -> Loop:
    import gymnasium
    import metaworld  # noqa: F401

    view = {"render_mode": "rgb_array", "camera_name": "corner2", "width": size, "height": size}
    return _gymnasium_loop(gymnasium.make("Meta-World/MT1", env_name="pick-place-v3", seed=0, **view))


def walker() -> Loop:
    from dm_control import suite

    env = suite.load("walker", "walk", task_kwargs={"random": 0})
    return _dm_env_loop(env, lambda _: env.physics.render(84, 84, camera_id=0))


def cube_double() -> Loop:
    import gymnasium
    import ogbench  # noqa: F401

    env = gymnasium.make("visual-cube-double-v0")
    env.action_space.seed(0)
    return _gymnasium_loop(env, lambda observation: [observation])


def adroit_door() -> Loop:
    import gymnasium
    import gymnasium_robotics  # noqa: F401

    return _gymnasium_loop(gymnasium.make("AdroitHandDoor-v1", render_mode="rgb_array", width=84, height=84))


def lift() -> Loop:
    import robosuite

    cameras = {"camera_names": ["agentview", "robot0_eye_in_hand"], "camera_heights": 84, "camera_widths": 84}
    return _robosuite_loop(robosuite.make("Lift", robots="Panda", seed=0, **cameras))


def transfer_cube() -> Loop:
    import gym_aloha  # noqa: F401
    import gymnasium

    env = gymnasium.make("gym_aloha/AlohaTransferCube-v0")
    return _gymnasium_loop(env, lambda observation: [observation["top"]])


def libero_object() -> Loop:
    from libero.libero import get_libero_path
    from libero.libero.envs import OffScreenRenderEnv

    name = "libero_object/pick_up_the_alphabet_soup_and_place_it_in_the_basket.bddl"
    task = f"{get_libero_path('bddl_files')}/{name}"
    env = OffScreenRenderEnv(bddl_file_name=task, camera_heights=256, camera_widths=256)
    env.seed(0)
    return _robosuite_loop(env)


def drqv2() -> Loop:
    import dmc

    env = dmc.make("walker_walk", frame_stack=3, action_repeat=2, seed=0)
    return _dm_env_loop(env, lambda stack: stack[-3:].transpose(1, 2, 0))


def distracting() -> Loop:
    """A moving pattern stands for the DAVIS videos, which are a download of their own."""
    from distracting_control import suite
    from dm_control.mujoco import wrapper
    from PIL import Image

    wrapper.MjModel.tex_rgb = property(lambda model: model.tex_data)  # MuJoCo 3.2.1 renamed it
    texels = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
    picture = np.asarray(Image.fromarray(texels).resize((854, 480), Image.Resampling.BICUBIC))
    with tempfile.TemporaryDirectory() as videos:
        for video in "abcd":
            Path(videos, video).mkdir()
            for index in range(20):
                Image.fromarray(np.roll(picture, 20 * index, 1)).save(Path(videos, video, f"{index:02}.jpg"))
        env = suite.load(
            "walker",
            "walk",
            difficulty="easy",
            dynamic=True,
            distraction_types=("background", "camera", "color"),
            distraction_seed=0,
            background_dataset_path=videos,
            background_dataset_videos=list("abcd"),
            task_kwargs={"random": 0},
            render_kwargs={"height": 84, "width": 84},
        )
        yield from _dm_env_loop(env, lambda observation: observation["pixels"])


class Suite(NamedTuple):
    module: str
    title: str
    loop: Callable[[], Loop]
    least_ratio: float = 1


SUITES = {
    "gymnasium": Suite("gymnasium", "Gymnasium's HalfCheetah, 64x64", half_cheetah, 50),
    "metaworld": Suite("metaworld", "Meta-World's pick-place, 64x64", pick_place, 50),
    "dm_control": Suite("dm_control", "dm_control's walker, 84x84", walker, 30),
    "ogbench": Suite("ogbench", "OGBench's cube-double, 64x64", cube_double, 30),
    "adroit": Suite("gymnasium_robotics", "Adroit's door, 84x84", adroit_door, 30),
    "robosuite": Suite("robosuite", "robosuite's Lift, two cameras at 84x84", lift, 8),
    "aloha": Suite("gym_aloha", "gym-aloha's TransferCube, three cameras at 480x640", transfer_cube),
    "libero": Suite("libero", "LIBERO's first object task, two cameras at 256x256", libero_object),
    "drqv2": Suite("dmc", "DrQ-v2's `dmc.py`, walker, 84x84, repeat 2", drqv2),
    "distracting": Suite(
        "distracting_control", "Distracting Control's walker with video, 84x84", distracting
    ),
}


def _timed_steps(loop: Loop) -> Iterator[tuple[float, list[np.ndarray]]]:
    while True:
        start = time.process_time()
        if images := next(loop):
            yield time.process_time() - start, images


def _answer(value: object) -> None:
    print("answer", json.dumps(value), flush=True)


def main(name: str, images_path: str) -> None:
    """Save the first images. Then, for each line of input, step for that many CPU seconds."""
    np.random.seed(0)
    steps = _timed_steps(SUITES[name].loop())
    np.save(images_path, [np.array(images) for _, images in itertools.islice(steps, COMPARED_STEPS)])
    drivers = sorted(set(re.findall(_GL_DRIVERS, Path("/proc/self/maps").read_text())))
    _answer({"mujoco": sys.modules["mujoco"].__version__, "drivers": drivers})
    for line in sys.stdin:
        spent = count = 0
        while spent < float(line):
            spent, count = spent + next(steps)[0], count + 1
        _answer(spent / count)


if __name__ == "__main__":
    main(*sys.argv[1:])
