"""Register Meta-World's 50 tasks with its scripted policies as experts, and collect pixel demonstrations."""

import argparse
import functools
import json
from pathlib import Path

import gymnasium
from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE
from metaworld.policies import ENV_POLICY_MAP

import envwrap


class MetaWorld(gymnasium.Wrapper):
    """One task, with a new layout at each reset. An episode ends at its first success."""

    def __init__(self, task: str) -> None:
        super().__init__(ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE[f"{task}-goal-observable"](seed=0))
        self.task, self.env._freeze_rand_vec, self.env.seeded_rand_vec = task, False, True
        camera = self.env.model.camera("corner2")
        w, x, y, z = camera.quat
        camera.pos, camera.quat = (0.75, 0.075, 0.7), (-z, y, -x, w)  # nearer, and no longer upside down

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.env.seed(seed)  # its reset ignores the seed
        return self.env.reset()

    def step(self, action):
        obs, reward, _, truncated, info = self.env.step(action)
        return obs, reward, bool(info["success"]), truncated, info


def scripted(env: MetaWorld):
    policy = ENV_POLICY_MAP[env.task]()
    return lambda obs, info: policy.get_action(obs).clip(-1, 1)


for task in ENV_POLICY_MAP:
    envwrap.register(f"metaworld_{task}", functools.partial(MetaWorld, task), time_limit=500, expert=scripted)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/metaworld_demonstrations"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=2, help="for each task")
    parser.add_argument("--quick", action="store_true", help="only the two drawer tasks")
    args = parser.parse_args()
    tasks = "metaworld_drawer-*" if args.quick else "metaworld_*"
    options = {"obs_type": "both", "cameras": "corner2", "img_size": 84}
    reports = envwrap.collect(
        tasks, args.out / "episodes", args.episodes, seed=args.seed, attempts=10, **options
    )
    kept, failed = (sum(len(report[key]) for report in reports) for key in ("kept", "failed"))
    print(f"{kept} demonstrations of {len(reports)} tasks; {failed} attempts failed")
    (args.out / "reports.json").write_text(json.dumps(reports, indent=2))
