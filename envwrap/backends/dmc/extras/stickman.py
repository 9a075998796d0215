"""The walker, made slimmer and given a head and arms."""

from typing import Any

_OFFSETS = {"left": 0.05, "right": -0.05}


def _add_part(body: Any, name: str, position: Any, **geom: Any) -> Any:
    body.set_attributes(name=name, pos=position)
    body.add("geom", name=name, **geom)
    return body


def _add_arm(root: Any, torso: Any, side: str) -> None:
    arm = _add_part(
        torso.add("body"), f"{side}_arm", (0, _OFFSETS[side], 0.2), size=(0.04, 0.135), pos=(0, 0, -0.135)
    )
    forearm = _add_part(arm.add("body"), f"{side}_forearm", (0, 0, -0.45), size=(0.035, 0.15))
    _add_part(forearm.add("body"), f"{side}_hand", (0, 0, -0.15), type="sphere", size=(0.05,))
    shoulder = arm.add("joint", name=f"{side}_shoulder", range=(-20, 100))
    elbow = forearm.add("joint", name=f"{side}_elbow", pos=(0, 0, 0.15), range=(0, 150))
    for joint, gear in ((shoulder, 100), (elbow, 50)):
        root.actuator.add("motor", name=joint.name, joint=joint, gear=(gear,))


def make_stickman(root: Any) -> None:
    """Edits the walker's PyMJCF model. The order of the bodies and motors fixes observations and actions."""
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
