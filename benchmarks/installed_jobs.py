"""What `benchmarks.installs` runs inside each environment: a real use of the base, and of each extra."""

import ctypes
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import envwrap
from envwrap.core.extras import missing_extra_error

CARTPOLE = "dmc_cartpole_balance"


def read_walker() -> None:
    import imageio_ffmpeg

    episodes = envwrap.load("walker")
    frames = episodes[1].observations["pixels"]
    assert len(episodes) == 2 and frames.shape == (501, 3, 64, 64) and (frames[0] != frames[-1]).any()
    assert imageio_ffmpeg.count_frames_and_secs("walker.mp4")[0] == 1002


def cannot_write() -> None:
    said = _error_of((Path(envwrap.__file__).parent / "trial").touch, OSError)
    assert "Read-only file system" in said, said


def without_gl() -> None:
    import tqdm

    assert sum(tqdm.tqdm(range(4))) == 6
    for name in ("libGL.so.1", "libEGL.so.1", "libOSMesa.so.8"):
        assert _error_of(partial(ctypes.CDLL, name), OSError), f"{name} is not hidden"
    envwrap.make(CARTPOLE, obs_type="pixels").reset()
    mapped = re.findall(r"/lib(?:E?GL|OpenGL|OSMesa)\S*", Path("/proc/self/maps").read_text())
    assert not mapped, mapped
    said = _error_of(
        lambda: envwrap.make(CARTPOLE, obs_type="pixels", renderer="native").reset(), RuntimeError
    )
    assert "apt-get install" in said, said


def gymnasium_id() -> None:
    """Gymnasium's MuJoCo envs import libraries that Gymnasium itself does not ask for."""
    _pictures("gym:HalfCheetah-v5")


def without_extras() -> None:
    said = {extra: _error_of(job, ImportError) for extra, job in JOBS.items()}
    wrong = {extra: text for extra, text in said.items() if str(missing_extra_error("", extra)) not in text}
    assert not wrong, wrong


def without_full_install() -> None:
    statements = [f"import envwrap.{name}" for name in ("compat", "data", "embed", "gym", "wrappers")]
    statements += [f"envwrap.{name}" for name in {*envwrap.__all__} - {"Renderer", "replace_gl"}]
    said = {
        statement: _error_of(partial(exec, statement, globals()), ImportError) for statement in statements
    }
    said["command"] = subprocess.run(["envwrap", "list"], capture_output=True, text=True).stderr
    wrong = {statement: text for statement, text in said.items() if "needs the full install" not in text}
    assert not wrong, wrong


def _error_of(job: Callable[[], Any], kind: type[Exception]) -> str:
    try:
        job()
    except kind as error:
        return str(error)
    return ""


def _recording(name: str = CARTPOLE, **options: Any) -> str:
    folder = tempfile.mkdtemp(dir=".")  # jobs share the current folder
    with envwrap.make(name, time_limit=12, seed=0, record=folder, **options) as env:
        env.reset()
        while not any(env.step(env.action_space.sample())[2:4]):
            pass
    return folder


def _pictures(name: str) -> None:
    frames = envwrap.load(_recording(name, obs_type="pixels"))[0].observations["pixels"]
    assert len(frames) == 13 and frames.std() > 10 and (frames[0] != frames[-1]).any()


def _demonstration(name: str, **options: Any) -> None:
    envwrap.make(name, obs_type="states").close()
    envwrap.collect(name, name, episodes=1, workers=1, **options)
    assert envwrap.load(name)[0].infos["success"][-1]


def _round_trip(*formats: str) -> None:
    source = _recording("dmc_reacher_easy", obs_type="both")
    for name in formats:
        envwrap.convert(source, name, to=name)
        before, after = envwrap.load(source)[0], envwrap.load(name)[0]
        np.testing.assert_array_equal(after.actions, before.actions)
        error = after.observations["pixels"][:12].astype(int) - before.observations["pixels"][:12]
        assert np.abs(error).mean() <= (8 if name == "lerobot-video" else 0)


def _ray() -> None:
    envwrap.collect(CARTPOLE, "ray", episodes=2, policy="random", time_limit=12, workers=1, executor="ray")
    assert [len(episode) for episode in envwrap.load("ray")] == [12, 12]


def _torch() -> None:
    from envwrap.compat.torch import ToTorch
    from envwrap.data import Windows

    with envwrap.make_vec(CARTPOLE, 2) as envs:
        assert ToTorch(envs).reset()[0].numpy().shape == (2, 5)
    assert Windows(_recording(), 4)[0]["actions"].numpy().shape == (4, 1)


def _embed() -> None:
    with envwrap.make(CARTPOLE, obs_type="pixels", embed="xclip") as env:
        env.reset()
        clip = [env.step(env.action_space.sample())[0]["clip_video"] for _ in range(7)][-1]
    text = envwrap.embed.load_model("xclip").embed_texts(["a pole on a cart"])[0]
    np.testing.assert_allclose(np.linalg.norm([clip, text], axis=1), 1, atol=1e-4)


def _torchrl() -> None:
    from envwrap.data import ReplayBuffer

    envwrap.convert(_recording(), "tensordict", to="tensordict")
    assert ReplayBuffer("tensordict", batch_size=8, slice_len=4).sample()["action"].shape == (8, 1)


def _sb3() -> None:
    from envwrap.compat.sb3 import SB3VecEnv

    envs = SB3VecEnv(envwrap.make_vec(CARTPOLE, 2))
    from stable_baselines3 import PPO

    assert PPO("MlpPolicy", envs, n_steps=32, device="cpu").learn(64).num_timesteps == 64
    envs.close()


def _gltf() -> None:
    envwrap.replay(_recording(), gltf="scenes", workers=0)
    (scene,) = Path("scenes").glob("*.glb")
    assert scene.read_bytes().startswith(b"glTF")


JOBS: dict[str, Callable[[], None]] = {
    "pusht": partial(_demonstration, "pusht", obs_type="pixels"),
    "kitchen": partial(_pictures, "kitchen_kettle"),
    "ravens": partial(_demonstration, "ravens_block_insertion"),
    "tabletop": partial(_demonstration, "tabletop_reach_target"),
    "ray": _ray,
    "torch": _torch,
    "embed": _embed,
    "torchrl": _torchrl,
    "zarr": partial(_round_trip, "zarr"),
    "minari": partial(_round_trip, "minari"),
    "lerobot": partial(_round_trip, "lerobot", "lerobot-video"),
    "rlds": partial(_round_trip, "rlds"),
    "gltf": _gltf,
    "sb3": _sb3,
}

if __name__ == "__main__":
    assert Path(envwrap.__file__).is_relative_to(sys.prefix), f"{envwrap.__file__} is not the installed copy"
    for job in sys.argv[1:]:
        (JOBS.get(job) or globals()[job])()
