"""What the attributes of robomimic's file mean, and those of robosuite, LIBERO, RoboCasa and Isaac Lab."""

import json
from collections.abc import Container, Mapping
from typing import Any

import h5py

from envwrap.data.formats.shared import hdf5
from envwrap.data.formats.shared import key_map as key_maps

OWN = "envwrap"
"""The attribute of a demo in which envwrap keeps what the format has no place for."""
TEXTS = ("model_file", "ep_meta", "camera_info")
"""The attributes of a demo that are entries of `meta` themselves."""
OF_DEMO = ("num_samples", OWN)
OF_DATA = ("total", "env_args", key_maps.ATTRIBUTE)
_ROBOSUITE_ENV = 1  # robomimic's number for this type of env


def of_demo(group: h5py.h5g.GroupID, skip: Container[str]) -> dict[str, Any]:
    """Return the attributes of a demo and of all within it. h5py's own objects are made only if needed."""
    names: list[bytes] = []
    h5py.h5a.iterate(group, names.append)
    skipped = [name for name in map(bytes.decode, names) if name in skip]
    own = hdf5.attributes(h5py.Group(group), skipped) if len(skipped) < len(names) else {}
    return own | hdf5.member_attributes(group)


def _json_object(text: object) -> dict[str, Any]:
    """Return the object that an attribute holds as JSON. Anything else gives an empty one."""
    try:
        found = json.loads(text) if isinstance(text, str) else None
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def env_args(about: Mapping[str, Any]) -> dict[str, Any]:
    """Return the env's name and settings from the attributes of `data`. robosuite has them under others."""
    if "env_args" in about:
        stated: dict[str, Any] = json.loads(about["env_args"])
        return stated
    if "env" not in about:
        return {}
    version = {"env_version": about["repository_version"]} if "repository_version" in about else {}
    settings = _json_object(about.get("env_info"))
    return {"env_name": about["env"], **version, "type": _ROBOSUITE_ENV, "env_kwargs": settings}


def env_facts(args: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `meta` that the env's settings give."""
    settings, simulator = args.get("env_kwargs") or {}, args.get("sim_args") or {}
    facts = {"env_args": args, "fps": settings.get("control_freq")}
    if simulator.get("dt") and simulator.get("decimation"):  # Isaac Lab
        facts["fps"] = round(1 / (simulator["dt"] * simulator["decimation"]), 6)
    robots = settings.get("robots")
    facts["robot_type"] = "+".join(map(str, robots)) if isinstance(robots, list) else robots
    return {name: value for name, value in facts.items() if value}


def instruction(about: Mapping[str, Any], ep_meta: object) -> str:
    """Return a demo's instruction: RoboCasa's from its `ep_meta`, or LIBERO's from the file."""
    if isinstance(text := _json_object(ep_meta).get("lang"), str) and text:
        return text
    # LIBERO stores it as its command line gave it: perhaps as a list, and in quotes.
    return "".join(_json_object(about.get("problem_info")).get("language_instruction") or "").strip('"')


def libero_notes(about: Mapping[str, Any]) -> list[str]:
    """Return what a user must know of a file that LIBERO's script rendered."""
    if "problem_info" not in about or "macros_image_convention" not in about:
        return []
    notes = [
        "LIBERO stores each observation after its row's action, not before it. The rows are read as they are "
        "stored, which is how LIBERO's own policies are trained."
    ]
    is_flipped = about["macros_image_convention"] == "opengl"
    return notes + ["LIBERO stores images upside down, and they are read as they are stored."] * is_flipped
