"""Draw the README's moving picture and the manual's sheets: `python -m benchmarks.gallery [FOLDER]`."""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import envwrap
from envwrap.cli import main as cli

_GAP = 4
_CLIP_FRAMES, _CLIP_SIDE = 40, 160


class _Tile(NamedTuple):
    task: str
    label: str = ""
    seed: int = 3
    distractions: str | None = None


_FAMILIES = {
    "DeepMind Control": "dmc_quadruped_walk --policy random --time-limit 120",
    "Kitchen": "kitchen_kettle --policy random --time-limit 60",
    "PushT": "pusht --policy expert",
    "Ravens, CLIPort": "ravens_block_insertion --policy expert",
    "RLBench-style": "tabletop_open_drawer --policy expert",
}
_DMC = """
acrobot_swingup ball_in_cup_catch cartpole_three_poles cheetah_run dog_fetch finger_turn_easy fish_swim
hopper_hop humanoid_walk humanoid_CMU_walk lqr_lqr_6_2 manipulator_bring_ball pendulum_swingup
point_mass_easy quadruped_escape reacher_easy stacker_stack_4 swimmer_swimmer6 walker_walk stickman_boxing
jaco_reach_top_left manipulation_stack_3_bricks_vision rodent_maze_forage rodent_run_gaps rodent_two_touch
"""
_GALLERY = [
    *(_Tile(f"dmc_{name}", name.removesuffix("_vision")) for name in _DMC.split()),
    _Tile("dmc_rodent_escape_bowl", "rodent_escape_bowl"),
    _Tile("kitchen_kettle", "kitchen_kettle"),
    _Tile("pusht", "pusht"),
]
_DISTRACTED = "walker_walk cheetah_run cartpole_swingup reacher_easy finger_spin ball_in_cup_catch"


def _frame(tile: _Tile, side: int) -> np.ndarray:
    with envwrap.make(tile.task, obs_type="states", render_size=side, distractions=tile.distractions) as env:
        env.reset(seed=tile.seed)
        return env.render()


def _clip(arguments: str) -> np.ndarray:
    """Return evenly spaced frames of one episode of `envwrap rollout`."""
    with tempfile.TemporaryDirectory() as folder:
        video = f"{folder}/episode.mp4"
        flags = [
            "--obs-type",
            "states",
            "--seed",
            "3",
            "--render-size",
            str(_CLIP_SIDE),
            "--video",
            video,
        ]
        cli.main(["--traceback", "rollout", *arguments.split(), *flags])
        _, *frames = imageio_ffmpeg.read_frames(video)
    frames = np.frombuffer(b"".join(frames), np.uint8).reshape(-1, _CLIP_SIDE, _CLIP_SIDE, 3)
    return frames[np.linspace(0, len(frames) - 1, _CLIP_FRAMES).astype(int)]


def _sheet(tiles: list[_Tile], columns: int) -> Image.Image:
    return _labelled([(tile.label, _frame(tile, 140)) for tile in tiles], columns, letters=10)


def _labelled(frames: list[tuple[str, np.ndarray]], columns: int, letters: int) -> Image.Image:
    side = len(frames[0][1])
    width, height = side + _GAP, side + 2 * letters
    sheet = Image.new("RGB", (columns * width - _GAP, -(-len(frames) // columns) * height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(letters)
    for count, (label, frame) in enumerate(frames):
        left, top = count % columns * width, count // columns * height
        sheet.paste(Image.fromarray(frame), (left, top))
        pen.text((left + side / 2, top + side + letters), label, "black", font, anchor="mm")
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("docs/images"))
    folder = parser.parse_args().folder
    moments = zip(*map(_clip, _FAMILIES.values()), strict=True)
    first, *rest = (_labelled(list(zip(_FAMILIES, each, strict=True)), 5, letters=13) for each in moments)
    first.save(folder / "families.webp", append_images=rest, duration=100, loop=0, quality=80)
    _sheet(_GALLERY, 7).save(folder / "tasks.jpg", quality=85, subsampling=0)
    for level in ("easy", "medium", "hard"):
        names = 2 * _DISTRACTED.split()
        tiles = [_Tile(f"dmc_{name}", name, seed, distractions=level) for seed, name in enumerate(names)]
        _sheet(tiles, 6).save(folder / f"distractions-{level}.jpg", quality=85)


if __name__ == "__main__":
    main()
