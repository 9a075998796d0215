"""The figures of docs/tasks/ravens.md: `python -m benchmarks.ravens --oracle --speed --sheet FILE`."""

import argparse
import itertools
import json
import math
import statistics
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import envwrap
from envwrap.backends.ravens.workspace import HIGH, LOW

NAMES = envwrap.names("ravens_")
_SEEDS = 20
_TIMED = {
    "ravens_block_insertion": 30,
    "ravens_stack_block_pyramid_seq_seen_colors": 8,
}  # with their episodes


def _play(env: Any, policy: Callable[[], Any], seed: int) -> tuple[bool, int]:
    env.reset(seed=seed)
    steps, ended = 0, False
    while not ended:
        _, _, terminated, truncated, info = env.step(policy())
        steps, ended = steps + 1, terminated or truncated
    return info["success"], steps


def _random_policy(seed: int) -> Callable[[], Any]:
    """Upright poses on the table. Most of `action_space.sample()` is out of reach, which would flatter us."""
    random = np.random.default_rng(seed)

    def pose() -> list[float]:
        half = random.uniform(0, math.pi)
        return [*random.uniform(LOW[:2], HIGH[:2]), 0, 0, 0, math.sin(half), math.cos(half)]

    return lambda: {"pose0": pose(), "pose1": pose()}


def _episodes(name: str, policy: str, numbers: range) -> list[tuple[bool, int]]:
    """On test seeds. Each name has its own, or the colour variants would repeat one another's scenes."""
    seeds = [10001 + 2 * (_SEEDS * NAMES.index(name) + number) for number in numbers]
    with envwrap.make(name, obs_type="states", mode="test") as env:
        return [
            _play(env, envwrap.expert(env) if policy == "oracle" else _random_policy(seed), seed)
            for seed in seeds
        ]


def oracle_table(names: list[str], saved: Path | None) -> None:
    """A few seeds of every task at a time, so that a run which is cut short still covers them all."""
    results = json.loads(saved.read_text()) if saved and saved.exists() else {}
    for policy, count, name in itertools.product(("oracle", "random"), range(2, _SEEDS + 1, 2), names):
        episodes = results.setdefault(name, {}).setdefault(policy, [])
        if len(episodes) < count:
            episodes += _episodes(name, policy, range(len(episodes), count))
            if saved:
                saved.write_text(json.dumps(results))
    print("| Task | Oracle | Its mean steps | Random |\n|---|---|---|---|")
    for name in names:
        oracle, random = (np.array(results[name][policy]) for policy in ("oracle", "random"))
        cells = (
            f"{oracle[:, 0].sum()}/{_SEEDS}",
            f"{oracle[:, 1].mean():.1f}",
            f"{random[:, 0].sum()}/{_SEEDS}",
        )
        print(f"| `{name.removeprefix('ravens_')}` | {' | '.join(cells)} |")


def _demonstration_cost(name: str, episodes: int, obs_type: str) -> tuple[float, float]:
    """CPU seconds of a whole demonstration and of its `stepSimulation` calls, less those of the timing."""
    clock, calls = time.process_time, []
    reading = statistics.fmean(-clock() + clock() for _ in range(20000))
    with envwrap.make(name, obs_type=obs_type) as env:
        policy = envwrap.expert(env)
        _play(env, policy, seed=1)  # loads the renderer
        client = env.unwrapped.episode.world.client
        step = client.stepSimulation

        def timed_step() -> None:
            start = clock()
            step()
            calls.append(clock() - start)

        client.stepSimulation = timed_step
        start = clock()
        for seed in range(0, 2 * episodes, 2):
            _play(env, policy, seed)
        total = clock() - start
    return (total - 2 * reading * len(calls)) / episodes, (sum(calls) - reading * len(calls)) / episodes


def speed() -> None:
    print("| Task | `obs_type` | Demonstration | Its `stepSimulation` | Ratio |\n|---|---|---|---|---|")
    for name, episodes in _TIMED.items():
        for obs_type in ("dict", "states"):
            total, physics = _demonstration_cost(name, episodes, obs_type)
            cells = f"{total:.2f} s | {physics:.2f} s | {total / physics:.1f}"
            print(f"| `{name.removeprefix('ravens_')}` | {obs_type} | {cells} |")


def sheet(path: Path) -> None:
    """Each task from the front camera at its start, with its first instruction."""
    columns, width, height = 5, 320, 190
    image = Image.new("RGB", (columns * width, -(-len(NAMES) // columns) * height), "white")
    pen = ImageDraw.Draw(image)
    for count, name in enumerate(NAMES):
        with envwrap.make(name, obs_type="states", mode="test", render_size=(240, width)) as env:
            _, info = env.reset(seed=10001 + 2 * count)
            left, top = count % columns * width, count // columns * height
            image.paste(Image.fromarray(env.render()[90:]), (left, top))
        lines = [name.removeprefix("ravens_"), *textwrap.wrap(info["lang_goal"], 64)]
        for row, line in enumerate(lines):
            pen.text((left + 6, top + 151 + 12 * row), line, fill="dimgray" if row else "black")
    image.quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--oracle", nargs="*", metavar="NAME", help="success rates, of all tasks by default")
    parser.add_argument(
        "--results", type=Path, help="a JSON file that lets --oracle carry on where it stopped"
    )
    parser.add_argument("--speed", action="store_true", help="the cost of a demonstration")
    parser.add_argument("--sheet", type=Path, metavar="FILE", help="render every task")
    flags = parser.parse_args()
    if flags.oracle is None and not flags.speed and not flags.sheet:
        parser.error("choose --oracle, --speed or --sheet")
    if flags.speed:
        speed()
    if flags.sheet:
        sheet(flags.sheet)
    if flags.oracle is not None:
        oracle_table(flags.oracle or NAMES, flags.results)


if __name__ == "__main__":
    main()
