"""The tabletop tasks' entries in the registry. Reading this imports no simulator."""

import importlib
from typing import Any, NamedTuple

from envwrap.backends.rlbench.family import ArmTask
from envwrap.backends.rlbench.settings import checked_variation, read_settings
from envwrap.core.task import TaskSpec


class Entry(NamedTuple):
    script: str  # "module:class" in `tasks`
    variations: int
    time_limit: int = 300
    planning_time_limit: int = ArmTask.planning_time_limit


ENTRIES = {
    "tabletop_reach_target": Entry("touching:ReachTarget", 20, 200),
    "tabletop_push_button": Entry("touching:PushButton", 18, 200),
    "tabletop_lamp_on": Entry("touching:LampOn", 1, 200),
    "tabletop_slide_block_to_target": Entry("touching:SlideBlockToTarget", 1),
    "tabletop_pick_and_lift": Entry("lifting:PickAndLift", 20),
    "tabletop_pick_up_cup": Entry("lifting:PickUpCup", 20),
    "tabletop_take_lid_off_saucepan": Entry("lifting:TakeLidOffSaucepan", 1),
    "tabletop_stack_blocks": Entry("placing:StackBlocks", 60, 1000, 50),
    "tabletop_put_rubbish_in_bin": Entry("placing:PutRubbishInBin", 1),
    "tabletop_open_drawer": Entry("mechanisms:OpenDrawer", 3),
    "tabletop_close_box": Entry("mechanisms:CloseBox", 1),
    "tabletop_turn_tap": Entry("mechanisms:TurnTap", 2),
}


class TabletopTask(ArmTask):
    def __init__(self, name: str) -> None:
        self.name = name
        _, self._variations, self.time_limit, self.planning_time_limit = ENTRIES[name]

    def variation_count(self, options: dict[str, Any]) -> int:
        return self._variations

    def load(self, options: dict[str, Any]) -> Any:
        settings = read_settings(options)
        checked_variation(self.name, settings.variation, self._variations)
        return importlib.import_module("envwrap.backends.tabletop.env").Tabletop(self.name, settings)


def tasks() -> list[TaskSpec]:
    return [TabletopTask(name) for name in ENTRIES]
