"""What every task's model has: the room, the table, the light, the robot and the five cameras."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.rlbench.optics import CAMERAS
from envwrap.backends.tabletop.panda import TIP, TIP_TURN, add_panda
from envwrap.backends.tabletop.parts import FIXED, GHOST, Part
from envwrap.backends.tabletop.poses import Pose, turned

TABLE = 0.752  # the height of its top
TABLE_NAME = "diningTable_visible"
SCENERY = ("floor", "walls")
SUBSTEPS = 10
NEAR = 0.01


class Mount(NamedTuple):
    position: tuple[float, float, float]
    heading: float  # degrees from +x
    dip: float  # degrees below level
    field_of_view: float
    far: float


# The wrist's is in the frame of the gripper's tip, whose z axis points out of the hand.
MOUNTS = {
    "left_shoulder": Mount((-0.175, 0.2, 1.98), -10, 65, 40, 3.2),
    "right_shoulder": Mount((-0.175, -0.2, 1.98), 10, 65, 40, 3.2),
    "overhead": Mount((-0.175, 0, 2.43), 0, 65, 40, 3.3),
    "wrist": Mount((-0.05, 0.002, -0.092), 0, -85, 60, 3.5),
    "front": Mount((1.35, 0, 1.58), 180, 25, 40, 4.5),
}

_SETTINGS = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <size memory="8M"/>
  <statistic extent="1" center="0.2 0 0.9"/>
  <visual>
    <headlight ambient="0.35 0.35 0.35" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <map shadowclip="1.3"/>
    <quality shadowsize="2048"/>
  </visual>
  <default><geom solref="0.01 1" friction="0.6 0.005 0.0001" density="500"/></default>
  <worldbody>
    <light type="directional" pos="0.8 0.4 3" dir="-0.3 -0.2 -1" diffuse="0.45 0.45 0.45" specular="0 0 0"/>
  </worldbody>
</mujoco>
"""


def _add_wood(spec: Any) -> None:
    """Planks with a grain along x, made of waves that join up at the edges."""
    side = 128
    y, x = np.mgrid[:side, :side] * (2 * math.pi / side)
    plank = np.arange(side)[:, None] // 32
    grain = np.sin(19 * y + 1.5 * np.sin(x + 2 * plank)) + np.sin(31 * y + np.sin(2 * x + plank))
    shade = 1 + 0.025 * grain + 0.035 * np.sin(2.4 * plank)
    texture = spec.add_texture(name="wood", type=mujoco.mjtTexture.mjTEXTURE_2D, width=side, height=side)
    texture.data = (shade[..., None] * (205, 170, 125)).astype(np.uint8).tobytes()
    material = spec.add_material(name="wood", texrepeat=(1, 3))
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "wood"


def _furnish(world: Part) -> None:
    world.attached("floor", color=(0.45, 0.47, 0.5)).plane((2.5, 2.5))
    walls = Part(world.body.add_body(name="walls"), GHOST, (0.8, 0.82, 0.85))
    for yaw in np.arange(4) * math.pi / 2:
        middle = 2.5 * math.cos(yaw), 2.5 * math.sin(yaw), 0.75
        walls.plane((0.75, 2.5), middle, quat=turned(yaw, -math.pi / 2))
    table = world.attached(TABLE_NAME, (0.2, 0, TABLE), (0.5, 0.38, 0.26))
    table.box((0.65, 0.8, 0.025), (0, 0, -0.025), material="wood", color=(1, 1, 1))
    leg = (TABLE - 0.05) / 2
    for x, y in ((-0.58, -0.73), (-0.58, 0.73), (0.58, -0.73), (0.58, 0.73)):
        table.box((0.03, 0.03, leg), (x, y, leg - TABLE))


def _add_camera(name: str, body: Any, frame: Pose) -> None:
    mount = MOUNTS[name]
    heading, dip = math.radians(mount.heading), math.radians(mount.dip)
    right = np.array([math.sin(heading), -math.cos(heading), 0])
    up = np.array([math.cos(heading) * math.sin(dip), math.sin(heading) * math.sin(dip), math.cos(dip)])
    axes = [*frame.rotation() @ right, *frame.rotation() @ up]
    body.add_camera(name=name, pos=frame.point(mount.position), xyaxes=axes, fovy=mount.field_of_view)


def build_model(add_objects: Callable[[Part], None], shadows: bool) -> Any:
    """The task's own bodies come last, so that all others have the same numbers in every task."""
    spec = mujoco.MjSpec.from_string(_SETTINGS)
    spec.lights[0].castshadow = shadows
    world = Part(spec.worldbody, FIXED)
    _add_wood(spec)
    _furnish(world)
    hand = add_panda(spec, world)
    room, tip = Pose(np.zeros(3), np.array([1.0, 0, 0, 0])), Pose(np.array(TIP), TIP_TURN)
    for name in CAMERAS:
        _add_camera(name, *((hand.body, tip) if name == "wrist" else (world.body, room)))
    add_objects(world)
    return spec.compile()
