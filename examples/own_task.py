"""Register your own task and wrapper, run them in a vector env, and record the episodes."""

import argparse
import json
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import envwrap

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class Homing(gymnasium.Env):
    """Steer a point to the origin. Each step costs 1."""

    def __init__(self, radius: float = 0.1) -> None:
        self.radius = radius
        self.observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float64)
        self.action_space = gymnasium.spaces.Box(-0.05, 0.05, (2,), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2)
        return self.position, {}

    def step(self, action: np.ndarray) -> Step:
        self.position = np.clip(self.position + action, -1, 1)
        home = bool(np.linalg.norm(self.position) < self.radius)
        return self.position, -1.0, home, False, {"success": home}


class NoisySensor(gymnasium.ObservationWrapper):
    def __init__(self, env: gymnasium.Env, scale: float) -> None:
        super().__init__(env)
        self.scale = scale

    def observation(self, observation: np.ndarray) -> np.ndarray:
        noise = self.np_random.normal(0, self.scale, observation.shape)  # seeded along with the env
        return np.clip(observation + noise, -1, 1).astype(observation.dtype)


envwrap.register("homing", Homing, time_limit=100, normalize_actions=True)
envwrap.register_wrapper("noisy_sensor", NoisySensor)


def steer(obs: np.ndarray, info: dict[str, Any]) -> np.ndarray:
    return np.clip(-10 * obs, -1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/own_task"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="take fewer steps")
    args = parser.parse_args()
    steps, episodes = (40, 10) if args.quick else (400, 100)

    # `radius` goes to the task, and the rest are envwrap's options.
    options = {"radius": 0.05, "wrappers": [("noisy_sensor", {"scale": 0.05})]}
    with envwrap.make_vec("homing", 8, seed=args.seed, record=args.out / "episodes", **options) as envs:
        obs, info = envs.reset()
        for _ in range(steps):
            obs, _rewards, _terminated, _truncated, info = envs.step(steer(obs, info))

    # The recorder is inside `wrappers`, so it saved the true positions. Unfinished episodes are saved too.
    recorded = envwrap.load(args.out / "episodes")
    print(f"{len(recorded)} episodes on disk, of which {sum(e.terminated for e in recorded)} reached home")

    reports = {
        name: envwrap.evaluate(policy, "homing", episodes, seed=args.seed, **options)
        for name, policy in {"steering": steer, "random": "random"}.items()
    }
    for name, report in reports.items():
        print("{}: success {mean:.0%} ({low:.0%} to {high:.0%})".format(name, **report["success"]))
    (args.out / "reports.json").write_text(json.dumps(reports, indent=2))


if __name__ == "__main__":
    main()
