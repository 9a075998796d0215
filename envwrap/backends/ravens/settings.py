"""The task options, checked."""

import dataclasses
import string
from collections.abc import Mapping
from typing import Any

from envwrap.backends.ravens.objects.household import Collection, Household
from envwrap.backends.ravens.objects.scans import Scans
from envwrap.backends.ravens.specs import Spec
from envwrap.core.errors import unknown, whole_number

MODES = {"train": range(0, 2**31, 2), "val": range(1, 10001, 2), "test": range(10001, 2**31, 2)}
"""With CLIPort's seeds for each."""


@dataclasses.dataclass(frozen=True)
class Settings:
    mode: str
    hz: int
    instructions: tuple[str, ...]
    completion: str
    segmentation: bool
    heightmap: bool | str
    render_mode: str
    shared_memory: bool | int
    assets: Collection


def option_names(spec: Spec) -> list[str]:
    return [
        field.name for field in dataclasses.fields(Settings) if field.name != "assets" or spec.takes_assets
    ]


def _one_of(name: str, value: Any, *choices: Any) -> Any:
    """The first choice is the default."""
    if value is None:
        return choices[0]
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise unknown(name, value, map(str, choices))
    return value


def checked_mode(mode: Any) -> str:
    return str(_one_of("mode", mode, *MODES))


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
            if field not in _fields(own):
                raise unknown("field of an instruction", field, _fields(own))
        template.format_map(dict.fromkeys(_fields(own), ""))
    return tuple(templates)


def settings(spec: Spec, options: Mapping[str, Any]) -> Settings:
    """An option given as None takes its default."""
    given = {name: value for name, value in options.items() if value is not None}
    completion, server = given.get("completion", "the task is done"), given.get("shared_memory", False)
    if not isinstance(completion, str):
        raise ValueError(f"completion must be a string; got {completion!r}.")
    return Settings(
        mode=checked_mode(given.get("mode")),
        hz=whole_number("hz", given.get("hz", 480), 120, 4800),
        instructions=_templates(given.get("instructions", spec.instruction), spec.instruction),
        completion=completion,
        segmentation=_one_of("segmentation", given.get("segmentation"), False, True),
        heightmap=_one_of("heightmap", given.get("heightmap"), False, True, "fused"),
        render_mode=_one_of("render_mode", given.get("render_mode"), "rgb_array", "human"),
        shared_memory=server if isinstance(server, bool) else whole_number("A shared_memory key", server),
        assets=Scans(given["assets"]) if "assets" in given else Household(),
    )
