"""The options of the Ravens tasks, and their checks."""

import dataclasses
import string
from collections.abc import Mapping
from typing import Any

from envwrap.backends.checks import check_bool_or, without_nones
from envwrap.backends.ravens.layout import Assets
from envwrap.backends.ravens.objects.household import HouseholdObjects
from envwrap.backends.ravens.objects.scans import ScannedObjects
from envwrap.backends.ravens.task_table import RavensTaskDef
from envwrap.core.checks import check_bool, check_choice, check_int
from envwrap.core.limits import LIMITS

MODES = {"train": range(0, 2**31, 2), "val": range(1, 10001, 2), "test": range(10001, 2**31, 2)}
"""The values of the option `mode`, with the seeds that CLIPort uses for each."""


@dataclasses.dataclass(frozen=True)
class RavensOptions:
    """A task's checked options. docs/tasks/ravens.md says what each one means."""

    mode: str
    hz: int
    instructions: tuple[str, ...]
    segmentation: bool
    heightmap: bool | str
    headless: bool
    shared_memory: bool | int
    assets: Assets


def check_mode(mode: object) -> str:
    """Return "train", "val" or "test". None stands for "train"."""
    return "train" if mode is None else check_choice("mode", mode, MODES)


def _template_fields(template: str) -> list[str]:
    """Return the names between a template's braces."""
    try:
        return [field for _, field, _, _ in string.Formatter().parse(template) if field is not None]
    except ValueError as error:
        raise ValueError(f"The instruction {template!r} is not a valid template: {error}.") from error


def _check_templates(given: object, default: str) -> tuple[str, ...]:
    """Return the user's instruction templates, which may use only the fields of the task's `default`."""
    templates = [given] if isinstance(given, str) else given
    if not isinstance(templates, list | tuple) or {type(template) for template in templates} != {str}:
        raise ValueError(
            f"instructions must be a template or a list of them, like {default!r}; got {given!r}."
        )
    for template in templates:
        for field in _template_fields(template):
            check_choice("field of an instruction", field, _template_fields(default))
        template.format_map(dict.fromkeys(_template_fields(default), ""))
    return tuple(templates)


def parse_options(task: RavensTaskDef, options: Mapping[str, Any]) -> RavensOptions:
    """Check the options that were given, and fill in the defaults."""
    given = without_nones(options)
    server = given.get("shared_memory", False)
    return RavensOptions(
        mode=check_mode(given.get("mode")),
        hz=check_int("hz", given.get("hz", 480), 120, LIMITS["hz"]),
        instructions=_check_templates(given.get("instructions", task.instruction), task.instruction),
        segmentation=check_bool("segmentation", given.get("segmentation", False)),
        heightmap=check_bool_or("fused", "heightmap", given.get("heightmap", False)),
        headless=check_bool("headless", given.get("headless", True)),
        shared_memory=server if isinstance(server, bool) else check_int("A shared_memory key", server),
        assets=ScannedObjects(given["assets"]) if "assets" in given else HouseholdObjects(),
    )
