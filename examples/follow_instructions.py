"""Learn from pixels to open the drawer that an instruction names. Needs the extras `tabletop` and `torch`."""

import argparse
import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

import envwrap
from envwrap.data import Windows

TASK = "tabletop_open_drawer"
CAMERAS, ARM = ["front", "wrist"], ["gripper_pose", "gripper_open"]
OPTIONS: dict[str, Any] = {"cameras": CAMERAS, "img_size": 48, "depth": False, "mask": False, "low_dim": ARM}
OPTIONS |= {"action_mode": "ee_pose_delta", "action_repeat": 2, "time_limit": 100}
PREDICTED, WORDS, BATCH = 8, 256, 64
# A receding horizon: the policy looks again after the first three of its actions.
HORIZON = [("action_chunk", {"obs_steps": 1, "action_steps": 3, "predict_steps": PREDICTED})]


def inputs(observations: dict[str, Any], instructions: Sequence[str]) -> list[Tensor]:
    """Return the images, the gripper's state and a bag of words, for a batch of observations."""
    images = np.stack([observations[f"{camera}_rgb"] for camera in CAMERAS], 1)
    arm = np.concatenate([observations[field] for field in ARM], 1)
    words = np.zeros((len(instructions), WORDS), np.float32)
    for row, text in zip(words, instructions, strict=True):
        row[[zlib.crc32(word.encode()) % WORDS for word in text.split()]] = 1
    return [torch.from_numpy(array) for array in (images, arm, words)]


class Policy(nn.Module):
    """A CNN for each camera, then an MLP. The training data `arm` and `actions` set its units."""

    def __init__(self, arm: Tensor, actions: Tensor, reads_words: bool) -> None:
        super().__init__()
        self.reads_words = reads_words
        for name, values in (("arm", arm), ("action", actions[:, 0])):
            self.register_buffer(f"{name}_mean", values.mean(0))
            self.register_buffer(f"{name}_scale", values.std(0) + 1e-3)
        self.cameras = nn.ModuleList(
            nn.Sequential(
                *(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()),
                *(nn.Flatten(), nn.Linear(32 * 6 * 6, 64), nn.LayerNorm(64)),
            )
            for _ in CAMERAS
        )
        self.arm, self.words = nn.Linear(arm.shape[1], 64), nn.Linear(WORDS, 64)
        self.head = nn.Sequential(
            *(nn.Linear(64 * (len(CAMERAS) + 2), 256), nn.GELU(), nn.Linear(256, 256), nn.GELU()),
            *(nn.Linear(256, actions[0].numel()), nn.Unflatten(-1, actions.shape[1:])),
        )
        nn.init.normal_(self.words.weight, std=0.5)

    def forward(self, images: Tensor, arm: Tensor, words: Tensor) -> Tensor:
        scaled = [image.float().div_(64).sub_(2.5).permute(0, 3, 1, 2) for image in images.unbind(1)]
        features = [camera(image) for camera, image in zip(self.cameras, scaled, strict=True)]
        features += [self.arm((arm - self.arm_mean) / self.arm_scale), self.words(words * self.reads_words)]
        return self.head(torch.cat(features, 1)) * self.action_scale + self.action_mean

    @torch.no_grad()
    def act(self, obs: dict[str, np.ndarray], info: dict[str, Any]) -> np.ndarray:
        return self(*inputs(obs, [info["lang_goal"]]))[0].numpy()  # its history of one serves as the batch


def read(data: Path) -> list[Tensor]:
    """Return the inputs at each step of a dataset, and the actions from there on."""
    batches = []
    for batch in DataLoader(Windows(data, PREDICTED, pad_after=PREDICTED - 1), BATCH):
        first = {key: rows[:, 0] for key, rows in batch["observations"].items()}
        batches.append([*inputs(first, batch["instruction"][0]), batch["actions"]])
    return [torch.cat(parts) for parts in zip(*batches, strict=True)]


def train(data: list[Tensor], reads_words: bool, updates: int) -> Policy:
    policy = Policy(data[1], data[-1], reads_words)
    optimizer = torch.optim.AdamW(policy.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, updates, pct_start=0.1)
    for _ in range(updates):
        rows = torch.randint(len(data[0]), (BATCH,))
        images, arm, words, actions = (part[rows] for part in data)
        loss = ((policy(images, arm, words) - actions) / policy.action_scale).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return policy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/follow_instructions"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="use little data, to check the set-up")
    args = parser.parse_args()
    demonstrations, updates, episodes = (6, 300, 6) if args.quick else (60, 4000, 60)
    torch.set_num_threads(1)

    folder = args.out / "demonstrations"
    envwrap.collect(TASK, folder, episodes=demonstrations, seed=args.seed, **OPTIONS)  # of each drawer
    data, reports = read(folder), {}
    for name in ("with_instruction", "without_instruction"):
        torch.manual_seed(args.seed)
        policy = train(data, name == "with_instruction", updates)
        torch.save(policy.state_dict(), args.out / f"{name}.pt")
        reports[name] = envwrap.evaluate(policy.act, TASK, episodes, wrappers=HORIZON, **OPTIONS)
        print("{}: success {mean:.0%} ({low:.0%} to {high:.0%})".format(name, **reports[name]["success"]))
    (args.out / "reports.json").write_text(json.dumps(reports, indent=2))


if __name__ == "__main__":
    main()
