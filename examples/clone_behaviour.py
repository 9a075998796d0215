"""Collect demonstrations, convert them, clone them, and evaluate. Needs the extras `tabletop` and `torch`."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

import envwrap
from envwrap.data import Windows

TASK = "tabletop_open_drawer"
CHUNK = 8  # actions that the policy takes for each look at the state


def loss_of(network: nn.Module, batch: dict[str, Any]) -> torch.Tensor:
    errors = (network(batch["observations"]["state"][:, 0]) - batch["actions"]).abs()
    return errors[batch["mask"]].mean()


def train(data: Path, epochs: int) -> nn.Module:
    dataset = envwrap.load(data)
    training, validation = (
        DataLoader(Windows(dataset.masked(split), CHUNK, pad_after=CHUNK - 1), batch_size=128, shuffle=True)
        for split in ("train", "valid")
    )
    states, actions = dataset[0].observations["state"].shape[1], dataset[0].actions.shape[1]
    network = nn.Sequential(
        *(nn.Linear(states, 256), nn.GELU(), nn.Linear(256, 256), nn.GELU()),
        *(nn.Linear(256, CHUNK * actions), nn.Unflatten(-1, (CHUNK, actions))),
    )
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for epoch in range(epochs):
        for batch in training:
            optimizer.zero_grad()
            loss_of(network, batch).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            error = np.mean([loss_of(network, batch) for batch in validation])
        print(f"epoch {epoch + 1}: validation error {error:.4f}")
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/clone_behaviour"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="use little data, to check the set-up")
    args = parser.parse_args()
    demonstrations, epochs, episodes = (50, 30, 12) if args.quick else (300, 40, 100)
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)

    raw, data = args.out / "demonstrations", args.out / "normalized"
    envwrap.collect(
        TASK, raw, episodes=demonstrations, seed=args.seed, obs_type="states", variations="random"
    )
    envwrap.convert(raw, data, normalize=True, val_split=0.1, seed=args.seed, overwrite=True)
    network = train(data, epochs)
    torch.save(network.state_dict(), args.out / "policy.pt")

    @torch.no_grad()
    def policy(obs: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        return network(torch.from_numpy(obs[-1])).numpy()

    # With the dataset's ranges, the env gives and takes the units that the network was trained in.
    ranges = data / "normalization.npz"
    chunks = [("action_chunk", {"obs_steps": 1, "action_steps": CHUNK})]
    test = {"episodes": episodes, "obs_type": "states"}
    reports = {
        "cloned": envwrap.evaluate(
            policy, TASK, normalize_obs=ranges, normalize_actions=ranges, wrappers=chunks, **test
        ),
        "random": envwrap.evaluate("random", TASK, **test),
    }
    collected = {episode.meta["seed"] for episode in envwrap.load(raw)}
    seen = collected & {episode["seed"] for episode in reports["cloned"]["episodes"]}
    print(f"{len(seen)} of the {episodes} test seeds are among the {len(collected)} collected")
    for name, report in reports.items():
        print("{}: success {mean:.0%} ({low:.0%} to {high:.0%})".format(name, **report["success"]))
    (args.out / "reports.json").write_text(json.dumps(reports, indent=2))


if __name__ == "__main__":
    main()
