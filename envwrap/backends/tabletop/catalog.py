"""The tabletop tasks' entries in the registry. Importing this loads no simulator."""

import pkgutil
from typing import Any

from envwrap.backends.rlbench.catalog import ArmTaskSpec
from envwrap.backends.rlbench.options import Variations, parse_options
from envwrap.core.simulator import Simulator
from envwrap.core.task import TaskSpec


class TabletopTaskSpec(ArmTaskSpec):
    """A tabletop task's entry.

    `source` is its class in the package `tasks`, as "module:class". `steps` is its time limit, and `paths` is
    the limit with `ee_pose_planning`.
    """

    def __init__(self, name: str, source: str, variations: int, steps: int = 300, paths: int = 25) -> None:
        self.name, self._source, self._variations = f"tabletop_{name}", source, variations
        self.time_limit, self.planning_time_limit = steps, paths

    def variation_count(self, options: dict[str, Any]) -> int:
        return self._variations

    def load(self, options: dict[str, Any]) -> Simulator:
        parsed = parse_options(options)
        variations = Variations(self.name, self._variations, parsed.variation)
        from envwrap.backends.tabletop.env import Tabletop

        task = pkgutil.resolve_name(f"{__package__}.tasks.{self._source}")
        return Tabletop(self.name, task(), variations, parsed)


def tasks() -> list[TaskSpec]:
    """Return the entry of each tabletop task."""
    return [
        TabletopTaskSpec("reach_target", "touching:ReachTarget", 20, steps=200),
        TabletopTaskSpec("push_button", "touching:PushButton", 18, steps=200),
        TabletopTaskSpec("lamp_on", "touching:LampOn", 1, steps=200),
        TabletopTaskSpec("slide_block_to_target", "touching:SlideBlockToTarget", 1),
        TabletopTaskSpec("pick_and_lift", "lifting:PickAndLift", 20),
        TabletopTaskSpec("pick_up_cup", "lifting:PickUpCup", 20),
        TabletopTaskSpec("take_lid_off_saucepan", "lifting:TakeLidOffSaucepan", 1),
        TabletopTaskSpec("stack_blocks", "placing:StackBlocks", 60, steps=1000, paths=50),
        TabletopTaskSpec("put_rubbish_in_bin", "placing:PutRubbishInBin", 1),
        TabletopTaskSpec("open_drawer", "mechanisms:OpenDrawer", 3),
        TabletopTaskSpec("close_box", "mechanisms:CloseBox", 1),
        TabletopTaskSpec("turn_tap", "mechanisms:TurnTap", 2),
    ]
