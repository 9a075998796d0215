"""Whether a tabletop demonstration's keyframes solve its task: `python -m benchmarks.keyframes`."""

import argparse
import statistics

import numpy as np

import envwrap
from envwrap import registry
from envwrap.backends.rlbench.actions import ACTION_MODES, PLANNING, VELOCITY

_FIRST_SEED = 70_000  # no expert was tuned on these
_NO_IMAGES = {"rgb": False, "depth": False, "mask": False}


def peract_keyframes(speeds: np.ndarray, gripper: np.ndarray) -> list[int]:
    """The frames that PerAct's heuristic picks, from each frame's joint speeds and `gripper_open`.

    They are the gripper's changes, the last frame, and stops. A stop counts if it is five frames after the
    one before, not among the last two, and not just before or up to one frame after a gripper's change.
    """
    last, stops = len(gripper) - 1, []
    for frame in np.flatnonzero(abs(speeds[: last - 1]).max(axis=1) <= 0.1).tolist():
        steady = np.ptp(gripper[np.arange(frame - 2, frame + 2)]) == 0  # at the start, this wraps round
        if steady and (not stops or frame - stops[-1] >= 5):
            stops.append(frame)
    changes = (np.flatnonzero(np.diff(gripper)) + 1).tolist()
    return [*sorted({*stops, *changes} - {0, last - 1, last}), last]


def demonstrate(env, seed: int, variation: int) -> tuple[dict[str, np.ndarray], list[dict]]:
    """An expert's episode: its observations, joined along a first axis, and each frame's info."""
    policy, ended = envwrap.expert(env), False
    observation, info = env.reset(seed=seed, options={"variation": variation})
    observations, infos = [observation], [info]
    while not ended:
        observation, _, terminated, truncated, info = env.step(policy())
        observations.append(observation), infos.append(info)
        ended = terminated or truncated
    return {key: np.stack([each[key] for each in observations]) for key in observation}, infos


def visit(env, seed: int, variation: int, observations: dict[str, np.ndarray], frames: list[int]) -> bool:
    """Whether the task is solved by going to the gripper's pose and state in each of these frames."""
    env.reset(seed=seed, options={"variation": variation})
    for action in np.hstack([observations["gripper_pose"], observations["gripper_open"]])[frames]:
        _, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            break
    return info["success"]


def trial(name: str, seeds: range, **options) -> list[tuple[bool, bool, int]]:
    """For each seed: the success of PerAct's keyframes, that of `info["keyframe"]`'s, and PerAct's count."""
    count, results = registry.find_task(name).variation_count({}), []
    with (
        envwrap.make(name, **options, **_NO_IMAGES) as teacher,
        envwrap.make(name, action_mode=PLANNING, **_NO_IMAGES) as visitor,
    ):
        for seed in seeds:
            scene = seed, seed * 7 % count  # 7 divides no count, so the variations spread
            seen, infos = demonstrate(teacher, *scene)
            found = peract_keyframes(seen["joint_velocities"], seen["gripper_open"][:, 0])
            marked = [*np.flatnonzero([info["keyframe"] for info in infos[:-1]]).tolist(), len(infos) - 1]
            solved = visit(visitor, *scene, seen, found)
            results.append(
                (solved, solved if marked == found else visit(visitor, *scene, seen, marked), len(found))
            )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=envwrap.names("tabletop_"))
    parser.add_argument("--episodes", type=int, default=30, help="for each task")
    parser.add_argument("--seed", type=int, default=_FIRST_SEED, help="the first")
    parser.add_argument("--action-mode", default=VELOCITY, choices=ACTION_MODES, help="of the demonstrations")
    arguments = parser.parse_args()
    seeds, totals = range(arguments.seed, arguments.seed + arguments.episodes), np.zeros(2, int)
    print(f"Successes in {len(seeds)} episodes, demonstrated in {arguments.action_mode}\n")
    print('| Task | PerAct\'s rule | `info["keyframe"]` | Median keyframes |\n|---|--:|--:|--:|')
    for name in arguments.tasks:
        found, marked, counts = zip(*trial(name, seeds, action_mode=arguments.action_mode), strict=True)
        totals += sum(found), sum(marked)
        cells = f"{sum(found)} | {sum(marked)} | {statistics.median_low(counts)}"
        print(f"| `{name.removeprefix('tabletop_')}` | {cells} |", flush=True)
    print(f"| All {len(seeds) * len(arguments.tasks)} | {totals[0]} | {totals[1]} | |")


if __name__ == "__main__":
    main()
