"""How far the fast renderer's frames are from OpenGL's, along rollouts."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

import envwrap
from envwrap.backends.dmc.names import SUITE

SIZES = ((64, 64), (60, 96), (84, 84))  # the sheets show the last
MESH_SCENES = (
    "kitchen_kettle",
    "dmc_jaco_reach_top_left",
    "dmc_dog_walk",
    "dmc_quadruped_escape",
    "dmc_manipulation_stack_3_bricks_vision",
    *envwrap.names("dmc_rodent_"),
)
_GEOM, _SITE = 5, 6  # MuJoCo's object types


class Errors(NamedTuple):
    """Mean absolute differences, of 255, and the share of pixels that are over 32 off in any channel."""

    whole: float
    moving: float
    far_off: float


class Comparison(NamedTuple):
    errors: dict[tuple[int, int], Errors]
    sample: np.ndarray  # native, fast and their difference times 8, from the top


def primitive_scenes() -> list[str]:
    """The suite's tasks that have no meshes. The extra tasks share their bodies, but for the stickman."""
    stock = [f"dmc_{domain}_{task}" for domain, tasks in SUITE.items() if domain != "dog" for task in tasks]
    return [name for name in [*stock, "dmc_stickman_walk"] if name not in MESH_SCENES]


def _on_moving_bodies(model: Any, segmentation: np.ndarray) -> np.ndarray:
    ids, kinds = segmentation[..., 0], segmentation[..., 1]
    bodies = np.zeros_like(ids)
    for kind, owners in ((_GEOM, model.geom_bodyid), (_SITE, model.site_bodyid)):
        bodies[kinds == kind] = owners[ids[kinds == kind]]
    return model.body_weldid[bodies] != 0


def compare(name: str, frames: int, sizes: Sequence[tuple[int, int]] = SIZES) -> Comparison:
    """Random actions, with 20 control steps between frames."""
    fast, native = (
        envwrap.make(name, renderer=kind, action_repeat=20, seed=0) for kind in ("fast", "native")
    )
    fast.reset(), native.reset()
    fast.action_space.seed(0)
    whole, moving, far_off = ({size: [] for size in sizes} for _ in Errors._fields)
    for _ in range(frames):
        for size in sizes:
            ours, theirs = fast.unwrapped.draw(size=size), native.unwrapped.draw(size=size)
            difference = np.abs(ours.astype(int) - theirs)
            labels = native.unwrapped.draw(size=size, kind="segmentation")
            whole[size].append(difference.mean())
            far_off[size].append((difference.max(-1) > 32).mean())
            moving[size].extend(difference[_on_moving_bodies(native.physics.model, labels)].ravel())
        sample = np.vstack([theirs, ours, (8 * difference).clip(0, 255).astype(np.uint8)])
        action = fast.action_space.sample()
        for env in (fast, native):
            if any(env.step(action)[2:4]):
                env.reset()
    native.close()
    errors = {
        size: Errors(np.mean(whole[size]), np.mean(moving[size] or np.nan), np.mean(far_off[size]))
        for size in sizes
    }
    return Comparison(errors, sample)


def _contact_sheet(samples: dict[str, np.ndarray], columns: int = 14) -> Image.Image:
    height, width = np.add(next(iter(samples.values())).shape[:2], (26, 2))
    sheet = Image.new("RGB", (columns * width, -(-len(samples) // columns) * height), "white")
    for index, (name, sample) in enumerate(samples.items()):
        x, y = index % columns * width, index // columns * height
        sheet.paste(Image.fromarray(sample), (x, y + 25))
        ImageDraw.Draw(sheet).text(
            (x, y),
            "\n".join(part[:16] for part in name.removeprefix("dmc_").split("_", 1)),
            "black",
            spacing=1,
        )
    return sheet


def _print_summary(comparisons: dict[str, Comparison]) -> None:
    print(
        "| Size | Whole frame: mean | worst task | Moving bodies: mean | worst task |\n|---|---|---|---|---|"
    )
    for size in SIZES:
        cells = []
        for field in ("whole", "moving"):
            errors = {name: getattr(each.errors[size], field) for name, each in comparisons.items()}
            worst = max(errors, key=errors.get)
            cells += (
                f"{np.mean(list(errors.values())):.2f}",
                f"{errors[worst]:.2f} ({worst.removeprefix('dmc_')})",
            )
        print(f"| {size[0]}x{size[1]} | {' | '.join(cells)} |")


def _print_each(comparisons: dict[str, Comparison]) -> None:
    print("| Task |", *(f"{height}x{width} |" for height, width in SIZES))
    print("|---" * (len(SIZES) + 1) + "|")
    for name, each in comparisons.items():
        print(f"| `{name}` |", *(f"{errors.whole:.2f} |" for errors in each.errors.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=25, help="for each task and size")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    samples = {}
    for names, report in [(primitive_scenes(), _print_summary), (MESH_SCENES, _print_each)]:
        comparisons = {name: compare(name, arguments.frames) for name in names}
        report(comparisons)
        samples |= {name: each.sample for name, each in comparisons.items()}
    _contact_sheet(samples).save(arguments.out / "fidelity.png")


if __name__ == "__main__":
    main()
