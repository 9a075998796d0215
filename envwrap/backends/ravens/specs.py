"""The table of tasks."""

import functools
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from envwrap.backends.ravens.layout import Layout
from envwrap.backends.ravens.scenes import bowls, fitting, kits, packing, piles, ropes, stacking


class Spec(NamedTuple):
    scene: Callable[[Layout], None]
    max_steps: int  # or the most that a scene may set
    slots: int  # the most objects in a scene
    instruction: str
    motion: Literal["pick", "drag", "push"] = "pick"
    colors: str = "seen"  # the split that `mode` applies to
    steps_vary: bool = False
    tilts: bool = False  # whether the oracle's place may
    takes_assets: bool = False


def _with(spec: Spec, **arguments: object) -> Spec:
    return spec._replace(scene=functools.partial(spec.scene, **arguments))


def _ravens() -> Iterator[tuple[str, Spec]]:
    insertion = Spec(fitting.insertion, 3, 2, "fit the L-shaped block into the L-shaped fixture")
    yield "block-insertion", insertion
    for variant in ("translation", "easy", "nofixture", "sixdof"):
        yield (
            f"block-insertion-{variant}",
            _with(insertion, variant=variant)._replace(tilts=variant == "sixdof"),
        )
    kit = Spec(kits.kit, 10, 11, "set every piece on the hole of its own shape")
    yield "assembling-kits", kit
    yield "assembling-kits-easy", _with(kit, easy=True)
    hanoi = Spec(stacking.hanoi, 14, 4, "move the tower of hanoi to the dark end, one ring at a time")
    yield "towers-of-hanoi", _with(hanoi, colors=("red", "yellow", "green"))
    yield from {
        "place-red-in-green": Spec(bowls.red_in_green, 10, 12, "drop each red block into any green bowl"),
        "align-box-corner": Spec(fitting.box_and_corner, 3, 2, "fit the brown box into the green corner"),
        "stack-block-pyramid": Spec(stacking.pyramid, 12, 7, "build the {row} row from the {blocks}"),
        "palletizing-boxes": Spec(stacking.pallet, 30, 19, "load every box onto the pallet"),
        "packing-boxes": Spec(packing.boxes, 20, 26, "fit every box into the brown container"),
        "manipulating-rope": Spec(ropes.rope, 20, 21, "close the square with the rope", "drag"),
        "sweeping-piles": Spec(piles.sweeping, 20, 51, "sweep the pile into the green square", "push"),
    }.items()


def _cliport() -> Iterator[tuple[str, Spec]]:
    rope = Spec(ropes.rope, 20, 21, "lay the rope between the {start} and {end} corners", "drag")
    yield "align-rope", _with(rope, any_side=True)
    yield (
        "packing-shapes",
        Spec(packing.shapes, 1, 6, "move the {shape} into the brown container", colors="unseen"),
    )
    for kind, scene, instruction in (
        ("seq", packing.things_in_sequence, "move the {object} into the brown container"),
        ("group", packing.things_in_a_group, "move every {object} into the brown container"),
    ):
        for split in ("seen", "unseen"):
            chosen = functools.partial(scene, unseen=split == "unseen")
            spec = Spec(chosen, 17, 17, instruction, steps_vary=True, takes_assets=True)
            yield f"packing-{split}-google-objects-{kind}", spec
    colored = {
        "assembling-kits-seq": Spec(
            kits.kit_in_sequence, 5, 11, "set the {color} {shape} on the {hole} hole"
        ),
        "packing-boxes-pairs": Spec(
            packing.box_pairs, 20, 30, "fit the {colors} boxes into the brown container"
        ),
        "put-block-in-bowl": Spec(
            bowls.block_in_bowl, 4, 12, "drop each {block} block into any {bowl} bowl", steps_vary=True
        ),
        "stack-block-pyramid-seq": Spec(
            stacking.pyramid_in_sequence, 12, 7, "set the {block} block on the {support}"
        ),
        "separating-piles": Spec(
            piles.separating, 20, 52, "sweep the {pile} pile into the {square} square", "push"
        ),
        "towers-of-hanoi-seq": Spec(stacking.hanoi, 14, 4, "take the {ring} ring to the {rod} of the stand"),
    }
    for name, spec in colored.items():
        yield f"{name}-seen-colors", spec
        yield f"{name}-unseen-colors", spec._replace(colors="unseen")
        full = _with(spec, all_shapes=True) if name == "assembling-kits-seq" else spec
        yield f"{name}-full", full._replace(colors="full")


SPECS = dict([*_ravens(), *_cliport()])
"""By upstream's names."""
