"""The figures of `docs/tasks/rlbench.md`: `python -m benchmarks.tabletop --experts --speed --sheet FILE`."""

import argparse
import statistics
import time

import numpy as np
from PIL import Image, ImageDraw

import envwrap
from envwrap import registry
from envwrap.backends.rlbench.actions import ACTION_MODES, VELOCITY

NAMES = envwrap.names("tabletop_")
_FIRST_SEED = 50_000  # no expert was tuned on these
_TIMED_TASK = "tabletop_pick_and_lift"
_ROUNDS, _STEPS_A_ROUND = 7, 10  # together, about one episode


def _play(env, policy, seed: int, variation: int | None = None) -> tuple[bool, int]:
    env.reset(seed=seed, options={"variation": variation})
    steps, ended = 0, False
    while not ended:
        _, _, terminated, truncated, info = env.step(policy())
        steps, ended = steps + 1, terminated or truncated
    return info["success"], steps


def _trial(name: str, mode: str, expert: bool, episodes: int) -> list[tuple[bool, int]]:
    count = registry.find_task(name).variation_count({})
    variations = [index * 7 % count for index in range(episodes)]  # 7 divides no count, so these spread
    with envwrap.make(name, obs_type="states", action_mode=mode, seed=_FIRST_SEED) as env:
        policy = envwrap.expert(env) if expert else env.action_space.sample
        return [_play(env, policy, *episode) for episode in enumerate(variations, _FIRST_SEED)]


def expert_table(episodes: int, random_modes: list[str]) -> None:
    columns = [*ACTION_MODES, "Median steps", *(f"Random {mode}" for mode in random_modes)]
    print(f"Successes in {episodes} episodes\n")
    print(f"| Task | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in NAMES:
        experts = [_trial(name, mode, True, episodes) for mode in ACTION_MODES]
        randoms = [_trial(name, mode, False, episodes) for mode in random_modes]
        cells = [sum(success for success, _ in trial) for trial in experts + randoms]
        cells.insert(len(experts), round(statistics.median(steps for _, steps in experts[0])))
        print(f"| `{name.removeprefix('tabletop_')}` | {' | '.join(map(str, cells))} |", flush=True)


def _timed(work) -> np.ndarray:
    start = np.array([time.process_time(), time.perf_counter()])
    work()
    return np.array([time.process_time(), time.perf_counter()]) - start


def _rendering_times(shading: str) -> tuple[np.ndarray, np.ndarray]:
    """CPU and wall milliseconds of each renderer, taking turns along one expert episode."""
    options = {"obs_type": "states", "shading": shading, "seed": 0}
    with (
        envwrap.make(_TIMED_TASK, **options) as fast,
        envwrap.make(_TIMED_TASK, renderer="native", **options) as native,
    ):
        envs, policy, times = (fast, native), envwrap.expert(fast), []
        reads = [env.unwrapped.sensors(None, (128, 128)).read for env in envs]
        for env, read in zip(envs, reads, strict=True):
            env.reset(), read()
        for _ in range(_ROUNDS):
            ours = []
            for _ in range(_STEPS_A_ROUND):
                action = policy()
                for env in envs:
                    env.unwrapped.step(action)
                ours.append(_timed(reads[0]))
            times.append((np.mean(ours, axis=0), _timed(reads[1])))
    return tuple(1e3 * np.mean(times, axis=0))


def speed() -> None:
    print("Five 128x128 cameras with RGB, depth and mask, in ms\n")
    print("| `shading` | Clock | fast | native | Ratio |\n|---|---|---|---|---|")
    for shading in ("opengl3", "opengl"):
        for clock, fast, native in zip(("CPU", "wall"), *_rendering_times(shading), strict=True):
            print(f"| `{shading}` | {clock} | {fast:.1f} | {native:.0f} | {native / fast:.1f} |", flush=True)
    with envwrap.make(_TIMED_TASK, obs_type="states", seed=0) as env:
        env.reset()
        actions = np.random.default_rng(0).uniform(-1, 1, (250, 8)).clip([-1] * 7 + [1], 1)
        seconds = _timed(lambda: [env.step(action) for action in actions])[0]
    print(f"\nA step with states alone takes {1e3 * seconds / len(actions):.2f} ms of CPU.")


def _tile(name: str) -> Image.Image:
    with envwrap.make(name, obs_type="states", render_size=200) as env:
        policy = envwrap.expert(env)
        _, steps = _play(env, policy, seed=3)
        env.reset(seed=3)
        for _ in range(steps - 4):
            env.step(policy())
        tile = Image.fromarray(env.render())
    ImageDraw.Draw(tile).text((4, 186), name.removeprefix("tabletop_"), fill="black")
    return tile


def sheet(path: str) -> None:
    tiles = [np.asarray(_tile(name)) for name in NAMES]
    image = Image.fromarray(np.vstack([np.hstack(tiles[start : start + 4]) for start in range(0, 12, 4)]))
    image.save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--experts", action="store_true", help="success of the experts and of a random policy"
    )
    parser.add_argument("--episodes", type=int, default=30, help="for each cell of that table")
    parser.add_argument("--random-modes", nargs="*", default=[VELOCITY], choices=ACTION_MODES)
    parser.add_argument("--speed", action="store_true", help="the fast renderer against OpenGL")
    parser.add_argument("--sheet", metavar="FILE", help="an image of each task")
    arguments = parser.parse_args()
    if not (arguments.experts or arguments.speed or arguments.sheet):
        parser.error("choose --experts, --speed or --sheet")
    if arguments.experts:
        expert_table(arguments.episodes, arguments.random_modes)
    if arguments.speed:
        speed()
    if arguments.sheet:
        sheet(arguments.sheet)


if __name__ == "__main__":
    main()
