"""Builds the stickman: the walker, made slimmer and given a head and arms."""

from typing import Any, TypeAlias

Element: TypeAlias = Any
"""An element of a PyMJCF model."""

_OFFSETS = {"left": 0.05, "right": -0.05}


def _add_part(body: Element, name: str, position: tuple[float, ...], **geom: object) -> Element:
    """Name and place a new body, give it a geom, and return it."""
    body.set_attributes(name=name, pos=position)
    body.add("geom", name=name, **geom)
    return body


def _add_arm(root: Element, torso: Element, side: str) -> None:
    """Add one arm, with its two joints and their motors."""
    position = (0, _OFFSETS[side], 0.2)
    arm = _add_part(torso.add("body"), f"{side}_arm", position, size=(0.04, 0.135), pos=(0, 0, -0.135))
    forearm = _add_part(arm.add("body"), f"{side}_forearm", (0, 0, -0.45), size=(0.035, 0.15))
    _add_part(forearm.add("body"), f"{side}_hand", (0, 0, -0.15), type="sphere", size=(0.05,))
    shoulder = arm.add("joint", name=f"{side}_shoulder", range=(-20, 100))
    elbow = forearm.add("joint", name=f"{side}_elbow", pos=(0, 0, 0.15), range=(0, 150))
    for joint, gear in ((shoulder, 100), (elbow, 50)):
        root.actuator.add("motor", name=joint.name, joint=joint, gear=(gear,))


def make_stickman(root: Element) -> None:
    """Edit the walker's model. The order of bodies and motors sets that of observations and actions."""
    torso = root.find("body", "torso")
    torso.pos = (0, 0, 1.25)
    root.find("geom", "torso").size = (0.06, 0.25)
    root.find("camera", "side").pos = (0, -2.25, 1.0)
    neck = _add_part(torso.insert("body", 0), "neck", (0, 0, 0.35), size=(0.045, 0.045))
    _add_part(neck.add("body"), "head", (0, 0, 0.1), type="sphere", size=(0.1,))
    for side, offset in _OFFSETS.items():
        root.find("body", f"{side}_thigh").pos = (0, offset, -0.25)
        root.find("geom", f"{side}_foot").size = (0.04, 0.1)
        _add_arm(root, torso, side)
