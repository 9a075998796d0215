"""What the embedding wrapper costs, and whether a model tells tasks apart: python -m benchmarks.embedding"""

import argparse
import contextlib
import itertools
import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import envwrap
from benchmarks.report import table

ROUNDS = 9
CLIPS = 10
STACKS: dict[str, tuple[int, dict[str, Any]]] = {
    "1 env, the observed 64x64 frames": (1, {}),
    "1 env, its own 224x224 frames": (1, {"embed_size": 224}),
    "2 envs on threads, 224x224": (2, {"embed_size": 224}),
    "2 envs in workers, 224x224": (2, {"embed_size": 224, "wrappers": [lambda env: env]}),
}
# Model-written, before any score was seen.
DESCRIPTIONS = {
    "dmc_walker_walk": "an orange stick figure with two legs falling on a blue checkered floor",
    "kitchen_kettle": "a white robot arm moving in a kitchen with a stove and a microwave",
    "pusht": "a blue dot pushing a grey T-shaped block on a white background",
}


@contextlib.contextmanager
def forward_times(model: Any) -> Iterator[list[float]]:
    """Timing the network inside the very step that it serves leaves the machine's drift out."""
    video, times = model._network.video, []

    def timed(pixels: torch.Tensor) -> torch.Tensor:
        start = time.perf_counter()
        vectors = video(pixels)
        vectors.cpu()  # waits for a GPU
        times.append(time.perf_counter() - start)
        return vectors

    model._network.video = timed
    try:
        yield times
    finally:
        del model._network.video


def overhead(model: Any, count: int, options: dict[str, Any]) -> list[Any]:
    """All of a step but the forward pass counts against the wrapper, the env's own work included."""
    options = {"obs_type": "pixels", "action_repeat": 2, "seed": 0, "embed": model, **options}
    name, steps = "dmc_walker_walk", []
    env = envwrap.make(name, **options) if count == 1 else envwrap.make_vec(name, count, **options)
    with contextlib.closing(env):
        env.reset()
        for _ in range(model.num_frames):
            env.step(env.action_space.sample())
        with forward_times(model) as forwards:
            for _ in range(ROUNDS):
                action, start = env.action_space.sample(), time.perf_counter()
                env.step(action)
                steps.append(time.perf_counter() - start)
    forward = statistics.median(forwards)
    rest = statistics.median(step - inside for step, inside in zip(steps, forwards, strict=True))
    return [1e3 * forward, 1e3 * rest, f"{rest / forward:.1%}"]


def cosines(model: Any, name: str, size: int) -> Any:
    """For each seed: the episode's first clip, under random actions, against each description."""
    vectors = []
    with contextlib.closing(envwrap.make(name, action_repeat=4, embed=model, embed_size=size)) as env:
        for seed in range(CLIPS):
            env.reset(seed=seed)
            env.action_space.seed(seed)
            steps = [env.step(env.action_space.sample()) for _ in range(model.num_frames - 1)]
            vectors.append(steps[-1][0]["clip_video"])
    return np.array(vectors) @ model.embed_texts(list(DESCRIPTIONS.values())).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="xclip")
    parser.add_argument("--weights")
    parser.add_argument("--only", choices=["overhead", "descriptions"])
    arguments = parser.parse_args()
    model = envwrap.embed.load_model(arguments.model, weights=arguments.weights)
    if arguments.only != "descriptions":
        rows = [[label, *overhead(model, *stack)] for label, stack in STACKS.items()]
        print(table("Overhead", ["Stack", "Forward pass, ms", "The rest of the step, ms", "Added"], rows))
    if arguments.only != "overhead":
        rows = []
        for size, (own, name) in itertools.product((224, 64), enumerate(DESCRIPTIONS)):
            scores = cosines(model, name, size)
            means = [f"{mean:.3f}" for mean in scores.mean(0)]
            rows.append([name, size, *means, f"{(scores.argmax(1) == own).sum()} of {CLIPS}"])
        print(table("Descriptions", ["Clips of", "Frames", *DESCRIPTIONS, "Nearest their own"], rows))


if __name__ == "__main__":
    main()
