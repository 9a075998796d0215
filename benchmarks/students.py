"""Teachers that act on states, and students that learn from them to act on pixels."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from torch import nn

import envwrap
from envwrap.compat.sb3 import SB3VecEnv

_FRAMES, _REPEAT, _ROUNDS, _BATCH = 3, 4, 10, 64

Teacher = Callable[[np.ndarray], np.ndarray]
"""From a batch of states to their actions."""


class Lesson(NamedTuple):
    """How one task is learnt and scored."""

    teacher_steps: int  # of PPO, or 0 for Meta-World's scripted policy
    envs: int
    steps: int  # of each env in a round
    updates: int  # in a round
    episodes: int  # to score each student


def metaworld(task: str) -> gymnasium.Env:
    """Return a Meta-World task that goes on after a success, so that returns can be compared."""
    from examples.metaworld_demonstrations import MetaWorld

    class GoingOn(MetaWorld):
        def step(self, action: np.ndarray) -> Any:
            return self.env.step(action)

    return GoingOn(task)


for _task in ("drawer-open-v3", "door-open-v3"):
    envwrap.register(f"mw_{_task}", functools.partial(metaworld, _task), time_limit=120)


def env_options(task: str) -> dict[str, Any]:
    """Return the options that a task's students are trained and scored with."""
    images = {"img_size": 64, "frame_stack": _FRAMES, "channels_last": True}
    camera = {"cameras": "corner2"} if task.startswith("mw_") else {}
    return {"action_repeat": _REPEAT, "workers": 0, **images, **camera}


def train_teacher(task: str, steps: int, path: Path) -> None:
    wrappers = ["normalize_reward"]
    settings = {"n_steps": 125, "batch_size": 500, "learning_rate": lambda remaining: 1.5e-3 * remaining}
    with envwrap.make_vec(task, 32, action_repeat=_REPEAT, wrappers=wrappers, workers=0) as envs:
        agent = PPO("MlpPolicy", SB3VecEnv(envs), seed=0, policy_kwargs={"log_std_init": -0.5}, **settings)
        agent.learn(steps).save(path)


def load_teacher(task: str, path: Path) -> Teacher:
    if task.startswith("mw_"):
        from metaworld.policies import ENV_POLICY_MAP

        policy = ENV_POLICY_MAP[task.removeprefix("mw_")]()
        return lambda states: np.array([policy.get_action(state.copy()) for state in states]).clip(-1, 1)
    agent = PPO.load(path, device="cpu")
    return lambda states: agent.predict(states, deterministic=True)[0]


class Student(nn.Module):
    """A small CNN. It is trained with no augmentation, which might hide a gap between renderers."""

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3 * _FRAMES, 32, 4, stride=4), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Conv2d(32, 32, 4, stride=2, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 8 * 8, 256), nn.ReLU(), nn.Linear(256, actions)),
        )
        # The newest frame, and twice the changes between frames, from which speeds are easier to learn.
        mix = torch.tensor([[0.0, 0, 1], [-2, 2, 0], [0, -2, 2]])
        self.register_buffer("mix", torch.kron(mix, torch.eye(3)).T / 255)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.layers((pixels.float().sub_(128) @ self.mix).permute(0, 3, 1, 2))

    @torch.no_grad()
    def act(self, pixels: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        return self.eval()(torch.from_numpy(pixels)).clamp(-1, 1).numpy()


def train_student(task: str, lesson: Lesson, teacher: Teacher, seed: int, **options: Any) -> Student:
    """Train by DAgger: the student acts, and learns what the teacher would have done there."""
    torch.manual_seed(seed)
    options |= env_options(task)
    with envwrap.make_vec(task, lesson.envs, obs_type="both", seed=1000 * seed, **options) as envs:
        student, frames, labels = Student(envs.single_action_space.shape[0]), [], []
        optimizer = torch.optim.Adam(student.parameters(), lr=1e-3, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _ROUNDS)
        for number in range(_ROUNDS):
            obs, info = envs.reset()
            for _ in range(lesson.steps):
                advice = teacher(np.split(obs["state"], _FRAMES, axis=1)[-1]).astype(np.float32)
                frames.extend(torch.from_numpy(obs["pixels"]))
                labels.extend(torch.from_numpy(advice))
                obs, *_, info = envs.step(student.act(obs["pixels"], info) if number else advice)
            student.train()
            for rows in torch.randint(len(frames), (lesson.updates, _BATCH)).tolist():
                actions = student(torch.stack([frames[row] for row in rows]))
                loss = nn.functional.mse_loss(actions, torch.stack([labels[row] for row in rows]))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            schedule.step()
    return student
