"""Train Stable-Baselines3's PPO to swing up the cartpole from states. Needs the extra `sb3`."""

import argparse
import json
from pathlib import Path

import torch
from stable_baselines3 import PPO

import envwrap
from envwrap.compat.sb3 import SB3VecEnv

TASK = "dmc_cartpole_swingup"
ACTION_REPEAT = 4
NUM_ENVS = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/train_from_states"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="train briefly, to check the set-up")
    args = parser.parse_args()
    steps, episodes = (24_000, 5) if args.quick else (240_000, 50)
    args.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)  # a network this small gains nothing from more

    wrappers = ["normalize_reward", "episode_statistics"]  # SB3's log still shows the task's own returns
    settings = {"n_steps": 125, "batch_size": 250, "learning_rate": lambda remaining: 1.5e-3 * remaining}
    with envwrap.make_vec(TASK, NUM_ENVS, action_repeat=ACTION_REPEAT, wrappers=wrappers) as envs:
        agent = PPO("MlpPolicy", SB3VecEnv(envs), seed=args.seed, verbose=1, **settings)
        agent.learn(steps, log_interval=10)
    agent.save(args.out / "agent.zip")

    # SB3 gave training env i the seed `args.seed + i`, so the seeds after those are fresh.
    test = {"episodes": episodes, "seed": args.seed + NUM_ENVS, "action_repeat": ACTION_REPEAT}
    reports = {
        "ppo": envwrap.evaluate(lambda obs, info: agent.predict(obs, deterministic=True)[0], TASK, **test),
        "random": envwrap.evaluate("random", TASK, **test),
    }
    for name, report in reports.items():
        print("{}: return {mean:.1f} ({low:.1f} to {high:.1f})".format(name, **report["return"]))
    (args.out / "reports.json").write_text(json.dumps(reports, indent=2))


if __name__ == "__main__":
    main()
