"""Draw the README's strip and the manual's sheets: `python -m benchmarks.gallery [FOLDER]`."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, ImageFont

import envwrap

_GAP = 4


class _Tile(NamedTuple):
    task: str
    label: str = ""
    seed: int = 3
    steps: int = 0  # of the task's expert
    distractions: str | None = None


_FAMILIES = [
    _Tile("dmc_quadruped_walk", "DeepMind Control"),
    _Tile("kitchen_kettle", "Kitchen"),
    _Tile("pusht", "PushT", steps=20),
    _Tile("ravens_put_block_in_bowl_full", "Ravens, CLIPort"),
    _Tile("tabletop_open_drawer", "RLBench-style", steps=70),
]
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


def _frame(tile: _Tile, side: int) -> Any:
    with envwrap.make(tile.task, obs_type="states", render_size=side, distractions=tile.distractions) as env:
        env.reset(seed=tile.seed)
        if tile.steps:
            policy = envwrap.expert(env)
            for _ in range(tile.steps):
                env.step(policy())
        return env.render()


def _sheet(tiles: list[_Tile], columns: int, side: int, letters: int) -> Image.Image:
    width, height = side + _GAP, side + 2 * letters
    sheet = Image.new("RGB", (columns * width - _GAP, -(-len(tiles) // columns) * height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(letters)
    for count, tile in enumerate(tiles):
        left, top = count % columns * width, count // columns * height
        sheet.paste(Image.fromarray(_frame(tile, side)), (left, top))
        pen.text((left + side / 2, top + side + letters), tile.label, "black", font, anchor="mm")
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("docs/images"))
    folder = parser.parse_args().folder
    _sheet(_FAMILIES, 5, side=192, letters=15).save(folder / "families.png", optimize=True)
    _sheet(_GALLERY, 7, side=140, letters=10).save(folder / "tasks.jpg", quality=85, subsampling=0)
    for level in ("easy", "medium", "hard"):
        names = 2 * _DISTRACTED.split()
        tiles = [_Tile(f"dmc_{name}", name, seed, distractions=level) for seed, name in enumerate(names)]
        _sheet(tiles, 6, side=140, letters=10).save(folder / f"distractions-{level}.jpg", quality=85)


if __name__ == "__main__":
    main()
