"""Make the cheetah run with no training: try out actions from a snapshot, and take those that did best."""

import argparse
import json
from pathlib import Path

import gymnasium
import numpy as np

import envwrap

TASK = "dmc_cheetah_run"
ACTION_REPEAT = 4
CANDIDATES, ELITES = 64, 6
HORIZON = 12  # agent steps, about half a second
NOISE = 0.6


def run_episode(env: gymnasium.Env, model: gymnasium.vector.VectorEnv, seed: int) -> float:
    generator = np.random.default_rng(seed)
    env.reset(seed=seed)
    plan = np.zeros((HORIZON, *env.action_space.shape))
    total, ended = 0.0, False
    while not ended:
        envwrap.restore(model, envwrap.snapshot(env))  # every env of the model is now a copy of `env`
        candidates = np.clip(generator.normal(plan, NOISE, (CANDIDATES, *plan.shape)), -1, 1)
        returns = np.zeros(CANDIDATES)
        for step in range(HORIZON):
            _, rewards, _, truncated, _ = model.step(candidates[:, step])
            returns += rewards
            if truncated.all():  # the snapshot holds the clock too; the cheetah has no other ending
                break
        plan = candidates[np.argsort(returns)[-ELITES:]].mean(axis=0)
        _, reward, terminated, truncated, _ = env.step(plan[0])
        total, ended = total + reward, terminated or truncated
        plan = np.concatenate([plan[1:], plan[-1:]])  # the next search starts from what is left
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/plan"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="play one short episode")
    args = parser.parse_args()
    episodes, time_limit = (1, 160) if args.quick else (5, 1000)

    options = {"action_repeat": ACTION_REPEAT, "time_limit": time_limit}
    returns = []
    with (
        envwrap.make(TASK, record=args.out / "episodes", **options) as env,
        envwrap.make_vec(TASK, CANDIDATES, autoreset_mode="disabled", **options) as model,
    ):
        for seed in range(args.seed, args.seed + episodes):
            returns.append(run_episode(env, model, seed))
            print(f"seed {seed}: return {returns[-1]:.1f}")

    random = envwrap.evaluate("random", TASK, episodes, seed=args.seed, **options)
    print(f"planner: return {np.mean(returns):.1f}\nrandom: return {random['return']['mean']:.1f}")
    (args.out / "reports.json").write_text(json.dumps({"planner": returns, "random": random}, indent=2))


if __name__ == "__main__":
    main()
