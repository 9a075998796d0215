"""Edits the suite's models into TD-MPC2's."""

import itertools
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

_REACHER_LINKS = {"three": (3, 0.09), "four": (4, 0.06)}  # how many, and the length of each
_FLOORS = {"walker": ("floor", "500 .8 .2"), "cheetah": ("ground", "200 .8 .5")}
WALLS = [f"wall{index}" for index in range(4)]
"""The names of the pillars in the fish's tank."""


def edited_xml(domain: str, task: str, stock_xml: bytes) -> str:
    """Return the XML of a task's model, given that of its domain in the suite."""
    root = ElementTree.fromstring(stock_xml)
    if domain in _FLOORS:
        name, size = _FLOORS[domain]
        _find(root, "geom", name).set("size", size)
    elif domain == "fish":
        _add_walls(root)
    elif domain == "reacher":
        _lengthen_arm(root, *_REACHER_LINKS[task.partition("_")[0]])
    return ElementTree.tostring(root, "unicode")


def _find(root: Element, tag: str, name: str = "") -> Element:
    """Return the first element with a tag, and with a name if one is given."""
    return next(each for each in root.iter(tag) if not name or each.get("name") == name)


def _add_walls(root: Element) -> None:
    """Stand four pillars around the fish's start. They precede the target among the geoms."""
    world = _find(root, "worldbody")
    first = list(world).index(_find(root, "geom", "target"))
    corners = ("-.15 -.15", ".15 -.15", ".15 .15", "-.15 .15")
    for index, name, corner in zip(itertools.count(first), WALLS, corners):
        world.insert(
            index,
            Element("geom", name=name, type="box", pos=f"{corner} .1", size=".05 .05 .1", material="self"),
        )


def _lengthen_arm(root: Element, links: int, length: float) -> None:
    """Give the arm this many links, the hand included. All joints but the first bend by 80 degrees."""
    world, motors = _find(root, "worldbody"), _find(root, "actuator")
    hand, offset = _find(root, "body", "hand"), f"{length} 0 0"
    world.remove(_find(root, "body", "arm"))
    motors.remove(_find(motors, "motor", "shoulder"))
    parent = world
    for index in range(links - 1):
        name, joint = f"arm{index}", f"shoulder{index}"
        parent = SubElement(parent, "body", name=name, pos=offset if index else "0 0 .01")
        SubElement(
            parent, "geom", name=name, type="capsule", fromto=f"0 0 0 {offset}", size=".01", material="self"
        )
        SubElement(parent, "joint", {"limited": "true", "range": "-80 80"} if index else {}, name=joint)
        motors.insert(index, Element("motor", name=joint, joint=joint))
    parent.append(hand)
    _find(hand, "joint", "wrist").set("range", "-80 80")
    for body in (hand, _find(hand, "body", "finger")):
        body.set("pos", offset)
