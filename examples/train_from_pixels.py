"""Teach a small CNN on the fast renderer, then score it on both renderers. Needs the extra `sb3`, and OpenGL.

The teacher is the agent that `train_from_states.py` saved. The method is DAgger: the student acts, and
learns what the teacher would have done there.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from torch import nn

import envwrap

TASK = "dmc_cartpole_swingup"
FRAMES = 3
OPTIONS = {"action_repeat": 4, "frame_stack": FRAMES, "channels_last": True}
NUM_ENVS = 32
STEPS = 100  # of each env in a round: the swing-up, and some balancing


class Student(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3 * FRAMES, 32, 4, stride=4), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Conv2d(32, 32, 4, stride=2, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 8 * 8, 128), nn.ReLU(), nn.Linear(128, 1)),
        )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        frames = pixels / 255
        motion = frames[..., 3:] - frames[..., :-3]  # speeds are hard to learn from the frames themselves
        inputs = torch.cat([frames[..., -3:] - 0.5, 2 * motion], -1)
        return self.layers(inputs.permute(0, 3, 1, 2))  # a CPU convolves this layout fastest

    @torch.no_grad()
    def act(self, pixels: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        return self.eval()(torch.from_numpy(pixels)).numpy()


def train(envs: gymnasium.vector.VectorEnv, teacher: PPO, rounds: int, updates: int) -> Student:
    student = Student()
    optimizer = torch.optim.Adam(student.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, rounds)
    frames, labels = [], []
    for number in range(rounds):
        obs, info = envs.reset()
        for _ in range(STEPS):
            state = np.split(obs["state"], FRAMES, axis=1)[-1]  # states are stacked too, oldest first
            advice = teacher.predict(state, deterministic=True)[0]
            frames.extend(torch.from_numpy(obs["pixels"]))
            labels.extend(torch.from_numpy(advice))
            obs, *_, info = envs.step(student.act(obs["pixels"], info) if number else advice)
        student.train()
        for rows in torch.randint(len(frames), (updates, 64)).tolist():
            actions = student(torch.stack([frames[row] for row in rows]))
            loss = nn.functional.mse_loss(actions, torch.stack([labels[row] for row in rows]))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        schedule.step()
        print(f"round {number + 1}: {len(frames)} samples, loss {loss.item():.4f}")
    return student


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher", type=Path, default=Path("runs/train_from_states/agent.zip"))
    parser.add_argument("--out", type=Path, default=Path("runs/train_from_pixels"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="train briefly, and score on short episodes")
    args = parser.parse_args()
    if not args.teacher.is_file():
        parser.error(f"There is no teacher at {args.teacher}. Run train_from_states.py first.")
    rounds, updates, episodes, time_limit = (2, 30, 2, 60) if args.quick else (16, 300, 30, 1000)
    args.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)

    teacher = PPO.load(args.teacher, device="cpu")
    torch.manual_seed(args.seed)
    with envwrap.make_vec(TASK, NUM_ENVS, obs_type="both", seed=args.seed, **OPTIONS) as envs:
        student = train(envs, teacher, rounds, updates)
    torch.save(student.state_dict(), args.out / "student.pt")

    # These seeds are far from any that the teacher or the student trained on.
    test = {"episodes": episodes, "seed": args.seed + 1000, "time_limit": time_limit, **OPTIONS}
    reports = {"random": envwrap.evaluate("random", TASK, **test)}
    for renderer in ("fast", "native"):
        reports[renderer] = envwrap.evaluate(
            student.act, TASK, batched=True, obs_type="pixels", renderer=renderer, **test
        )
    for name, report in reports.items():
        print("{}: return {mean:.1f} ({low:.1f} to {high:.1f})".format(name, **report["return"]))
    (args.out / "reports.json").write_text(json.dumps(reports, indent=2))


if __name__ == "__main__":
    main()
