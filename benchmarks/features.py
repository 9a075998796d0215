"""How far the two renderers' frames lie apart in DINOv2's features, beside how far consecutive frames do.

Other projects' scenes run in the first `--python` that has them, as in `benchmarks.suites`.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from transformers import AutoModel

import envwrap
from benchmarks import report, suites
from benchmarks.suite_loops import COMPARED_STEPS, SUITES
from envwrap.backends.dmc.names import SUITE

_ENCODER, _SIDE = "facebook/dinov2-small", 224
_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])  # ImageNet's
_TASKS = [
    *(f"dmc_{domain}_{next(iter(tasks))}" for domain, tasks in SUITE.items()),
    *("dmc_quadruped_escape", "dmc_stickman_walk", "dmc_jaco_reach_top_left", "dmc_rodent_two_touch"),
    *("dmc_manipulation_stack_3_bricks_vision", "kitchen_kettle", "tabletop_stack_blocks"),
    "ravens_block_insertion",
]

Frames = tuple[str, np.ndarray, np.ndarray]
"""A scene's name, OpenGL's frames and envwrap's."""


def _task_frames(name: str, size: int) -> Frames:
    sides, options = [], {"obs_type": "states", "render_size": size, "action_repeat": 2, "seed": 0}
    for renderer in ("native", "fast"):
        with envwrap.make(name, renderer=renderer, **options) as env:
            env.reset()
            env.action_space.seed(0)
            frames = []
            for _ in range(COMPARED_STEPS):
                if any(env.step(env.action_space.sample())[2:4]):
                    env.reset()
                frames.append(env.render())
        sides.append(np.array(frames))
    return f"`{name}`", *sides


def _suite_frames(pythons: list[str]) -> Iterator[Frames]:
    search_path = os.pathsep.join(filter(None, [str(suites.ROOT), os.environ.get("PYTHONPATH")]))
    variables = {"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa", "PYTHONPATH": search_path}
    for name, suite in SUITES.items():
        if python := next((each for each in pythons if suites.has_module(each, suite.module)), None):
            with (
                suites.started([python], name, variables) as gl,
                suites.started([python, "-m", "envwrap", "run"], name, variables) as ours,
            ):
                yield suite.title, gl.images[:, 0], ours.images[:, 0]
        else:
            print(f"{name} is not installed", file=sys.stderr)


@torch.no_grad()
def _tokens(encoder: torch.nn.Module, frames: np.ndarray) -> torch.Tensor:
    """Return each frame's class token and then its patches' tokens, at unit length."""
    pixels = ((torch.from_numpy(frames) / 255 - _MEAN) / _STD).permute(0, 3, 1, 2)
    pixels = torch.nn.functional.interpolate(pixels, (_SIDE, _SIDE), mode="bicubic", antialias=True)
    return torch.nn.functional.normalize(encoder(pixels).last_hidden_state, dim=-1)


def _row(encoder: torch.nn.Module, name: str, gl: np.ndarray, ours: np.ndarray) -> list[str]:
    theirs, own = _tokens(encoder, gl), _tokens(encoder, ours)
    between, consecutive = 1 - (theirs * own).sum(-1), 1 - (theirs[1:] * theirs[:-1]).sum(-1)
    means = [each[:, tokens].mean() for tokens in (0, slice(1, None)) for each in (between, consecutive)]
    return [name, *(f"{mean:.4f}" for mean in means)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--python", action="append", help="an environment's interpreter; by default this one")
    pythons = list(map(os.path.abspath, parser.parse_args().python or [sys.executable]))
    encoder = AutoModel.from_pretrained(_ENCODER).eval()
    header = ["Scene", "Class token: renderers", "next frame", "Patches: renderers", "next frame"]
    tables = {f"Tasks at {size}": map(partial(_task_frames, size=size), _TASKS) for size in (64, _SIDE)}
    for title, scenes in (tables | {"Other projects": _suite_frames(pythons)}).items():
        print(report.table(title, header, (_row(encoder, *scene) for scene in scenes)), flush=True)


if __name__ == "__main__":
    main()
