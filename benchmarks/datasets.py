"""Converting and sampling datasets. Run: python -m benchmarks.datasets [--memory [CHAIN]]

Times are CPU seconds of this process and its threads, the least of several turns, with files in the cache.
"""

import argparse
import contextlib
import functools
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import envwrap

CAN_MH = 300, 62_756  # episodes and steps
STATE = {"robot0_eef_pos": 3, "robot0_eef_quat": 4, "robot0_gripper_qpos": 2, "object": 14}
UNUSED = {"robot0_gripper_qvel": 2, "robot0_joint_pos": 7, "robot0_joint_vel": 7, "robot0_eef_vel_lin": 3}
WINDOWS = 200
MEMORY_CHAINS = {
    "robomimic": "robomimic npz tensordict ravens minari rlbench lerobot zarr dppo dppo-padded envwrap",
    "dreamerv3": "rlds d4rl aloha lerobot-v2 envwrap",
}
"""For each format that is generated, the formats that it is converted through."""
FRAME, EPISODES, ROWS = (512, 512, 3), 5, 1300


def least_seconds(jobs: dict[str, Callable[[], Any]], turns: int) -> dict[str, float]:
    """Return each job's least CPU time. The jobs take turns, so that a busy spell falls on all of them."""
    seconds = dict.fromkeys(jobs, float("inf"))
    for _, (name, job) in itertools.product(range(turns), jobs.items()):
        start = time.process_time()
        job()
        seconds[name] = min(seconds[name], time.process_time() - start)
    return seconds


def write_robomimic(path: Path, episodes: int, steps: int) -> None:
    """Write a robomimic file of random numbers, with the keys of its low-dimensional datasets."""
    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for index, length in enumerate(random.multinomial(steps, random.dirichlet([9] * episodes))):
            demo = file.create_group(f"data/demo_{index}")
            for name, width in (STATE | UNUSED).items():
                values = random.random((length + 1, width))
                demo[f"obs/{name}"], demo[f"next_obs/{name}"] = values[:-1], values[1:]
            demo.update(actions=random.random((length, 7)), rewards=random.random(length))
            demo.update(states=random.random((length, 71)), dones=np.zeros(length, int))
            demo.attrs.update(num_samples=length, model_file="<mujoco/>" * 5000)


def read_with_h5py(path: Path) -> None:
    """Read the arrays that a conversion to DPPO needs, as the least that any converter must do."""
    with h5py.File(path) as file:
        for demo in file["data"].values():
            for name in (*(f"obs/{name}" for name in STATE), "actions", "rewards"):
                demo[name][()]


def conversion(folder: Path) -> None:
    """Print the time to convert robomimic files to DPPO, beside the time to read them."""
    print("| Episodes | Steps | h5py reads | convert | with --normalize |\n|---|---|---|---|---|")
    for scale, turns in ((1, 5), (10, 1)):
        episodes, steps = (scale * count for count in CAN_MH)
        write_robomimic(source := folder / "demo.hdf5", episodes, steps)
        convert = functools.partial(envwrap.convert, source, folder / "dppo", "dppo", overwrite=True)
        jobs = {
            "h5py": functools.partial(read_with_h5py, source),
            "plain": convert,
            "normalized": functools.partial(convert, normalize=True, val_split=0.2),
        }
        floor, *ours = least_seconds(jobs, turns).values()
        cells = " | ".join(f"{seconds:.2f} s ({seconds / floor:.1f}x)" for seconds in ours)
        print(f"| {episodes:,} | {steps:,} | {floor:.2f} s | {cells} |", flush=True)


def record_frames(folder: Path, task: str) -> None:
    """Record ten episodes of pixels with random actions."""
    env = envwrap.make(task, obs_type="pixels", channels_last=True, time_limit=300, seed=0, record=folder)
    env.action_space.seed(0)
    for _ in range(10):
        env.reset()
        while not any(env.step(env.action_space.sample())[2:4]):
            pass
    env.close()


def samplers(folder: Path, length: int, stack: contextlib.ExitStack) -> dict[str, Callable[[int], Any]]:
    """Return for each format a function that reads one window's frames and actions with its own library."""
    import minari
    import zarr

    windows = envwrap.data.Windows(folder / "envwrap", length)
    lengths = [len(episode) for episode in envwrap.load(folder / "envwrap")]
    firsts = np.cumsum([0, *lengths]).tolist()
    places = [(index, step) for index, steps in enumerate(lengths) for step in range(steps - length + 1)]
    buffer = [zarr.open_array(folder / "zarr/data" / name, mode="r") for name in ("img", "action")]
    dataset = minari.MinariDataset(folder / "minari/data")
    file = stack.enter_context(h5py.File(folder / "minari/data/main_data.hdf5"))
    held = [
        [file[f"episode_{index}/{name}"] for name in ("observations", "actions")]
        for index in range(len(lengths))
    ]

    def cut(arrays: Any, start: int) -> list[Any]:
        return [array[start : start + length] for array in arrays]

    def from_envwrap(at: int) -> list[Any]:
        window = windows[at]
        return [window["observations"]["pixels"], window["actions"]]

    def from_minari(at: int) -> list[Any]:
        episode = dataset[places[at][0]]
        return cut([episode.observations, episode.actions], places[at][1])

    return {
        "envwrap": from_envwrap,
        "zarr": lambda at: cut(buffer, firsts[places[at][0]] + places[at][1]),
        "minari": from_minari,
        "minari's file": lambda at: cut(held[places[at][0]], places[at][1]),
    }


def sampling(scratch: Path) -> None:
    """Print the windows sampled in a second from each format, and each format's size on disk."""
    print("\nWindows a second")
    print("| Frames | Window | envwrap | Zarr | Minari | Minari's file, by h5py |\n|---|---|---|---|---|---|")
    for task in ("pusht", "dmc_walker_walk"):
        record_frames((folder := scratch / task) / "envwrap", task)
        for to in ("zarr", "minari"):
            envwrap.convert(folder / "envwrap", folder / to, to)
        for length in (2, 16):
            with contextlib.ExitStack() as stack:
                sources = samplers(folder, length, stack)
                order = np.random.default_rng(0).integers(0, 2000, WINDOWS).tolist()
                for sample in sources.values():
                    assert all(map(np.array_equal, sample(order[0]), sources["envwrap"](order[0])))
                # Minari reads a whole episode each time, so it gets fewer.
                orders = {name: order[:: 10 if name == "minari" else 1] for name in sources}
                jobs = {name: functools.partial(_sample_all, sources[name], orders[name]) for name in sources}
                rates = [len(orders[name]) / seconds for name, seconds in least_seconds(jobs, 3).items()]
            print(f"| {task} | {length} | {' | '.join(f'{rate:,.0f}' for rate in rates)} |", flush=True)
        sizes = [
            sum(path.stat().st_size for path in (folder / to).rglob("*"))
            for to in ("envwrap", "zarr", "minari")
        ]
        print(f"| {task} | MB on disk | {' | '.join(f'{size / 1e6:.1f}' for size in sizes)} | |")


def _sample_all(sample: Callable[[int], Any], order: list[int]) -> None:
    for at in order:
        sample(at)


def _frames(start: int, stop: int) -> np.ndarray:
    """Return frames of one grey each. They take no memory until they are written."""
    greys = (np.arange(start, stop) % 100).astype(np.uint8)
    return np.broadcast_to(greys[:, None, None, None], (len(greys), *FRAME))


def write_large_robomimic(path: Path) -> None:
    with h5py.File(path, "w") as file:
        for index in range(EPISODES):
            demo = file.create_group(f"data/demo_{index}")
            demo.update(actions=np.zeros((ROWS, 2)), rewards=np.zeros(ROWS))
            images = demo.create_dataset("obs/front_image", (ROWS, *FRAME), np.uint8)
            for start in range(0, ROWS, 50):
                images[start : start + 50] = _frames(start, start + 50)


def write_large_dreamerv3(folder: Path) -> None:
    """Write one env's steps in chunks of DreamerV3's own size, so that each episode lies in several."""
    folder.mkdir()
    for index, start in enumerate(range(0, EPISODES * ROWS, 1024)):
        stop = min(start + 1024, EPISODES * ROWS)
        step = np.arange(start, stop) % ROWS
        flags = {"is_first": step == 0, "is_last": step == ROWS - 1, "is_terminal": step < 0}
        numbers = {"action": np.zeros((len(step), 2), np.float32), "reward": np.zeros(len(step), np.float32)}
        name = f"20260101T{index:06}-{index + 1:022}-{index + 2:022}-{len(step)}.npz"
        np.savez_compressed(folder / name, image=_frames(start, stop), **flags, **numbers)


def memory(first: str, folder: Path) -> None:
    """Print the peak memory of converting 5 GB of frames along a chain of formats, each in a new process."""
    write = write_large_robomimic if first == "robomimic" else write_large_dreamerv3
    write(source := folder / "source")
    print("| From | To | Peak memory |\n|---|---|---|")
    for earlier, to in itertools.pairwise([first, *MEMORY_CHAINS[first].split()]):
        command = [sys.executable, "-m", "envwrap", "convert", str(source), str(folder / to), "--to", to]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        print(f"| {earlier} | {to} | {usage.ru_maxrss * 1024 / 1e6:.0f} MB |", flush=True)
        shutil.rmtree(source) if source.is_dir() else source.unlink()
        source = folder / to


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--memory",
        nargs="?",
        const="all",
        choices=["all", *MEMORY_CHAINS],
        help="instead, peak memory on 5 GB, from one generated format or from all; needs 16 GB of disk",
    )
    chain = parser.parse_args().memory
    chains = [functools.partial(memory, first) for first in MEMORY_CHAINS if chain in ("all", first)]
    for measure in chains or [conversion, sampling]:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))


if __name__ == "__main__":
    main()
