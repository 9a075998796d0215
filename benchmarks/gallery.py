"""Draw the README's picture: `python -m benchmarks.gallery docs/images/gallery.png`."""

import sys

import numpy as np
from PIL import Image

import envwrap

_TASKS = (
    "walker_walk",
    "cheetah_run",
    "quadruped_walk",
    "humanoid_walk",
    "finger_turn_easy",
    "swimmer_swimmer6",
)


def _frame(task: str) -> np.ndarray:
    env = envwrap.make(f"dmc_{task}", seed=3, action_repeat=4, render_size=(180, 160))
    env.reset()
    env.step(env.action_space.sample())
    return env.render()


if __name__ == "__main__":
    Image.fromarray(np.hstack([_frame(task) for task in _TASKS])).save(sys.argv[1], optimize=True)
