"""Taking an env's scene at each frame of a replay."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from envwrap.core.simulator import Env, Simulator, simulator_of
from envwrap.run.replay.gltf.animation import Animation


def _scene_reader(env: Env, animation: Animation) -> Callable[[], None]:
    """Return a function that adds the env's present scene to the animation. Call it after the reset."""
    # Each simulator is imported only if the env runs on it.
    simulator = simulator_of(env)
    if simulator and hasattr(simulator, "mj_model"):
        from envwrap.run.replay.gltf.mujoco_scene import MujocoScene

        return MujocoScene(simulator, animation).add_frame
    if simulator and type(simulator).__name__ == "Ravens":
        from envwrap.run.replay.gltf.ravens_scene import RavensScene

        return RavensScene(simulator, animation).add_frame
    raise ValueError(f"glTF files can be made of Ravens and of tasks on MuJoCo, but not of {env.unwrapped}.")


@contextlib.contextmanager
def record_gltf(env: Env, path: Path | None, also: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Give a `with` block a function that adds a frame and calls `also`, and write the file afterwards.

    It takes the frames that a video would have. Without a path, the function is `also` itself.
    """
    if path is None:
        yield also
        return
    from envwrap.run.replay.gltf.writer import write_glb

    if not (fps := env.metadata.get("render_fps")):
        raise ValueError(
            f'A glTF file needs to know how long a step is: set metadata["render_fps"] in {env}.'
        )
    animation, add_frame = Animation(fps), None

    def capture_frame() -> None:
        nonlocal add_frame
        add_frame = add_frame or _scene_reader(env, animation)  # a reset may replace the model
        add_frame()
        also()

    with contextlib.ExitStack() as closing:
        if isinstance(env.unwrapped, Simulator):
            env.unwrapped.set_frame_callback(capture_frame, fps)
            closing.callback(env.unwrapped.set_frame_callback, None)
        yield capture_frame
    write_glb(animation, path)
