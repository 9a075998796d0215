"""The task options, checked."""

import dataclasses
import string
from collections.abc import Mapping
from typing import Any

from envwrap.backends.checks import switch_or, without_nones
from envwrap.backends.ravens.objects.household import Collection, Household
from envwrap.backends.ravens.objects.scans import Scans
from envwrap.backends.ravens.specs import Spec
from envwrap.core.checks import check_bool, check_choice, check_int

MODES = {"train": range(0, 2**31, 2), "val": range(1, 10001, 2), "test": range(10001, 2**31, 2)}
"""With CLIPort's seeds for each."""


@dataclasses.dataclass(frozen=True)
class Settings:
    mode: str
    hz: int
    instructions: tuple[str, ...]
    segmentation: bool
    heightmap: bool | str
    headless: bool
    shared_memory: bool | int
    assets: Collection


def option_names(spec: Spec) -> list[str]:
    return [
        field.name for field in dataclasses.fields(Settings) if field.name != "assets" or spec.takes_assets
    ]


def checked_mode(mode: Any) -> str:
    return "train" if mode is None else check_choice("mode", mode, MODES)


def _fields(template: str) -> list[str]:
    try:
        return [field for _, field, _, _ in string.Formatter().parse(template) if field is not None]
    except ValueError as error:
        raise ValueError(f"The instruction {template!r} is not a valid template: {error}.") from error


def _templates(given: Any, own: str) -> tuple[str, ...]:
    templates = [given] if isinstance(given, str) else given
    if not isinstance(templates, list | tuple) or {type(template) for template in templates} != {str}:
        raise ValueError(
            f"instructions must be a template or a list of them, such as {own!r}; got {given!r}."
        )
    for template in templates:
        for field in _fields(template):
            check_choice("field of an instruction", field, _fields(own))
        template.format_map(dict.fromkeys(_fields(own), ""))
    return tuple(templates)


def read_settings(spec: Spec, options: Mapping[str, Any]) -> Settings:
    given = without_nones(options)
    server = given.get("shared_memory", False)
    return Settings(
        mode=checked_mode(given.get("mode")),
        hz=check_int("hz", given.get("hz", 480), 120, 4800),
        instructions=_templates(given.get("instructions", spec.instruction), spec.instruction),
        segmentation=check_bool("segmentation", given.get("segmentation", False)),
        heightmap=switch_or("fused", "heightmap", given.get("heightmap", False)),
        headless=check_bool("headless", given.get("headless", True)),
        shared_memory=server if isinstance(server, bool) else check_int("A shared_memory key", server),
        assets=Scans(given["assets"]) if "assets" in given else Household(),
    )
