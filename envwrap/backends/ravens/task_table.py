"""The table of Ravens' and CLIPort's tasks, under their upstream names."""

import functools
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from envwrap.backends.ravens.layout import Layout
from envwrap.backends.ravens.scenes import bowls, fitting, kits, packing, piles, ropes, stacking


class RavensTaskDef(NamedTuple):
    """What defines a task. `scene` fills a layout with its objects and goals."""

    scene: Callable[[Layout], None]
    max_steps: int  # if `steps_vary`, the most that a scene may set
    max_objects: int
    instruction: str  # a template, whose fields each goal fills in
    motion: Literal["pick", "drag", "push"] = "pick"
    colors: str = "seen"  # the split that the option `mode` applies to
    steps_vary: bool = False  # whether the scene sets the step limit
    tilts: bool = False  # whether the expert may tilt an object to place it
    takes_assets: bool = False  # whether it has the option `assets`

    def variant(self, **arguments: object) -> "RavensTaskDef":
        """Return the same task, with these keywords passed to `scene`."""
        return self._replace(scene=functools.partial(self.scene, **arguments))


_Task = RavensTaskDef  # so that each task fits on one line


def _ravens_tasks() -> Iterator[tuple[str, RavensTaskDef]]:
    """Yield the 15 tasks of Ravens."""
    insertion = _Task(fitting.insertion, 3, 2, "fit the L-shaped block into the L-shaped fixture")
    yield "block-insertion", insertion
    for variant in ("translation", "easy", "nofixture"):
        yield f"block-insertion-{variant}", insertion.variant(variant=variant)
    yield "block-insertion-sixdof", insertion.variant(variant="sixdof")._replace(tilts=True)
    kit = _Task(kits.kit, 10, 11, "set every piece on the hole of its own shape")
    yield "assembling-kits", kit
    yield "assembling-kits-easy", kit.variant(easy=True)
    hanoi = _Task(stacking.hanoi, 14, 4, "move the tower of hanoi to the dark end, one ring at a time")
    yield "towers-of-hanoi", hanoi.variant(colors=("red", "yellow", "green"))
    yield "place-red-in-green", _Task(bowls.red_in_green, 10, 12, "drop each red block into any green bowl")
    yield "align-box-corner", _Task(fitting.box_and_corner, 3, 2, "fit the brown box into the green corner")
    yield "stack-block-pyramid", _Task(stacking.pyramid, 12, 7, "build the {row} row from the {blocks}")
    yield "palletizing-boxes", _Task(stacking.pallet, 30, 19, "load every box onto the pallet")
    yield "packing-boxes", _Task(packing.boxes, 20, 26, "fit every box into the brown container")
    yield "manipulating-rope", _Task(ropes.rope, 20, 21, "close the square with the rope", "drag")
    yield "sweeping-piles", _Task(piles.sweeping, 20, 51, "sweep the pile into the green square", "push")


def _cliport_tasks() -> Iterator[tuple[str, RavensTaskDef]]:
    """Yield the 24 tasks that CLIPort adds."""
    rope = _Task(ropes.rope, 20, 21, "lay the rope between the {start} and {end} corners", "drag")
    yield "align-rope", rope.variant(any_side=True)
    shapes = _Task(packing.shapes, 1, 6, "move the {shape} into the brown container", colors="unseen")
    yield "packing-shapes", shapes
    for kind, scene, instruction in (
        ("seq", packing.objects_in_sequence, "move the {object} into the brown container"),
        ("group", packing.objects_in_a_group, "move every {object} into the brown container"),
    ):
        task = _Task(scene, 17, 17, instruction, steps_vary=True, takes_assets=True)
        yield f"packing-seen-google-objects-{kind}", task
        yield f"packing-unseen-google-objects-{kind}", task.variant(unseen=True)

    kit = _Task(kits.kit_in_sequence, 5, 11, "set the {color} {shape} on the {hole} hole")
    pairs = _Task(packing.box_pairs, 20, 30, "fit the {colors} boxes into the brown container")
    bowl = _Task(bowls.block_in_bowl, 4, 12, "drop each {block} block into any {bowl} bowl", steps_vary=True)
    pyramid = _Task(stacking.pyramid_in_sequence, 12, 7, "set the {block} block on the {support}")
    pile = _Task(piles.separating, 20, 52, "sweep the {pile} pile into the {square} square", "push")
    hanoi = _Task(stacking.hanoi, 14, 4, "take the {ring} ring to the {rod} of the stand")
    for name, task in {
        "assembling-kits-seq": kit,
        "packing-boxes-pairs": pairs,
        "put-block-in-bowl": bowl,
        "stack-block-pyramid-seq": pyramid,
        "separating-piles": pile,
        "towers-of-hanoi-seq": hanoi,
    }.items():
        yield f"{name}-seen-colors", task
        yield f"{name}-unseen-colors", task._replace(colors="unseen")
        full = task.variant(all_shapes=True) if task is kit else task
        yield f"{name}-full", full._replace(colors="full")


TASK_DEFS = dict([*_ravens_tasks(), *_cliport_tasks()])
