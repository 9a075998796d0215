"""How far the fast renderer's frames are from OpenGL's, along rollouts."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

import envwrap

SIZES = ((64, 64), (84, 84), (60, 96))
_NOT_PRIMITIVE = ("dmc_dog_", "dmc_quadruped_escape", "dmc_jaco_")
_GEOM, _SITE = 5, 6  # MuJoCo's object types


class Errors(NamedTuple):
    """Mean absolute differences, of 255."""

    whole: float
    moving: float


class Comparison(NamedTuple):
    errors: dict[tuple[int, int], Errors]
    sample: np.ndarray  # native, fast and their difference times 8, from the top


def task_names() -> list[str]:
    return [name for name in envwrap.names("dmc_") if not name.startswith(_NOT_PRIMITIVE)]


def _on_moving_bodies(model: Any, segmentation: np.ndarray) -> np.ndarray:
    ids, kinds = segmentation[..., 0], segmentation[..., 1]
    bodies = np.zeros_like(ids)
    for kind, owners in ((_GEOM, model.geom_bodyid), (_SITE, model.site_bodyid)):
        bodies[kinds == kind] = owners[ids[kinds == kind]]
    return model.body_weldid[bodies] != 0


def compare(name: str, frames: int) -> Comparison:
    """Random actions, with 20 control steps between frames."""
    fast, native = (
        envwrap.make(name, renderer=kind, action_repeat=20, seed=0) for kind in ("fast", "native")
    )
    fast.reset(), native.reset()
    whole, moving = {size: [] for size in SIZES}, {size: [] for size in SIZES}
    for _ in range(frames):
        for size in SIZES:
            ours, theirs = fast.unwrapped.draw(size=size), native.unwrapped.draw(size=size)
            difference = np.abs(ours.astype(int) - theirs)
            bodies = _on_moving_bodies(
                native.physics.model, native.physics.render(*size, _camera(name), segmentation=True)
            )
            whole[size].append(difference.mean())
            moving[size].extend(difference[bodies].ravel())
            if size == SIZES[1]:
                sample = np.vstack([theirs, ours, (8 * difference).clip(0, 255).astype(np.uint8)])
        action = fast.action_space.sample()
        fast.step(action), native.step(action)
    native.close()
    return Comparison({size: Errors(np.mean(whole[size]), np.mean(moving[size])) for size in SIZES}, sample)


def _camera(name: str) -> int:
    return 2 if "quadruped" in name else 0


def _contact_sheet(samples: dict[str, np.ndarray], columns: int = 15) -> Image.Image:
    height, width = np.add(next(iter(samples.values())).shape[:2], (26, 2))
    sheet = Image.new("RGB", (columns * width, -(-len(samples) // columns) * height), "white")
    for index, (name, sample) in enumerate(samples.items()):
        x, y = index % columns * width, index // columns * height
        sheet.paste(Image.fromarray(sample), (x, y + 25))
        ImageDraw.Draw(sheet).text(
            (x, y), name.removeprefix("dmc_").replace("_", "\n", 1), "black", spacing=1
        )
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=25, help="for each task and size, up to 50")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args()
    comparisons = {name: compare(name, arguments.frames) for name in task_names()}
    print(
        "| Size | Whole frame: mean | worst task | Moving bodies: mean | worst task |\n|---|---|---|---|---|"
    )
    for size in SIZES:
        cells = []
        for field in Errors._fields:
            errors = {name: getattr(each.errors[size], field) for name, each in comparisons.items()}
            worst = max(errors, key=errors.get)
            cells += (
                f"{np.mean(list(errors.values())):.2f}",
                f"{errors[worst]:.2f} ({worst.removeprefix('dmc_')})",
            )
        print(f"| {size[0]}x{size[1]} | {' | '.join(cells)} |")
    arguments.out.mkdir(parents=True, exist_ok=True)
    _contact_sheet({name: each.sample for name, each in comparisons.items()}).save(
        arguments.out / "fidelity.png"
    )


if __name__ == "__main__":
    main()
