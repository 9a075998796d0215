"""Envs and policies that fail in chosen ways. Workers import them by name."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from envwrap.core.errors import DemonstrationError, PhysicsError


class Lottery(gymnasium.Env):
    """Its seed settles how long it takes and whether it succeeds. It shows the seed and the last action."""

    def __init__(self, odds=0.5, pause=0.0, breaks=False, key="success"):
        self.key = key
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
        self.render_mode, self.odds, self.pause, self.breaks = "rgb_array", odds, pause, breaks
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = spaces.Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed = seed
        self.wins, self.left = fate(seed, self.odds)
        if self.breaks and not self.wins and self.left == 1:
            raise DemonstrationError("no room on the table")
        return np.array([seed % 1000, 0.0]), {}

    def step(self, action):
        self.left -= 1
        time.sleep(self.pause)
        if self.breaks and not self.wins and not self.left:
            raise PhysicsError("it blew up")
        info = {self.key: self.wins and not self.left}
        return np.array([self.seed % 1000, action[0]]), 1.0, not self.left, False, info

    def render(self):
        return np.full((16, 16, 3), 40 * self.left, np.uint8)


def fate(seed, odds=0.5):
    random = np.random.default_rng(seed)
    return bool(random.random() < odds), int(random.integers(1, 6))


def noisy(observation, info):
    return np.random.uniform(-1, 1, 1)


def mistaken(observation, info):
    return observation["no such key"]


def first_time(name):
    """True once among all processes, if TROUBLE names a folder."""
    try:
        Path(os.environ["TROUBLE"], name).touch(exist_ok=False)
    except (KeyError, FileExistsError):
        return False
    return True


def unlucky(observation, info):
    """Its process is killed once, and hangs once."""
    if first_time("killed"):
        os.kill(os.getpid(), signal.SIGKILL)
    if first_time("hung"):
        time.sleep(600)
    return noisy(observation, info)


def fatal(observation, info):
    if observation[0] == int(os.environ["FATAL_SEED"]) % 1000:
        os._exit(7)
    return noisy(observation, info)


class Jammed(Exception):
    """Plain pickling cannot restore it, since its `__init__` does not take its `args`."""

    def __init__(self, joint, angle):
        super().__init__(f"{joint} jammed at {angle}")
        self.joint = joint


class Raises(Lottery):
    """Its step raises an exception, or the one that a function makes."""

    def __init__(self, error):
        super().__init__()
        self.error = error

    def step(self, action):
        raise self.error() if callable(self.error) else self.error
