"""The parts of the model that every task has: the room, the table, the light, the robot and the cameras."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.bodies import FIXED, NO_CONTACT, BodyBuilder, MjsBody, MjSpec
from envwrap.backends.tabletop.panda import TIP, TIP_WXYZ, add_panda
from envwrap.backends.tabletop.poses import euler_to_wxyz, mujoco_pose
from envwrap.core.poses import Pose, pose_at
from envwrap.render.mujoco.imports import MjModel

TABLE_Z = 0.752  # the height of the table's top
TABLE_NAME = "diningTable_visible"
SCENERY = ("floor", "walls")
SUBSTEPS = 10  # physics steps in a control step
NEAR = 0.01  # every camera's near plane


class CameraMount(NamedTuple):
    """A camera's position, direction and lens."""

    position: tuple[float, float, float]
    heading: float  # degrees from +x
    dip: float  # degrees below level
    field_of_view: float  # degrees, along the image's longer side
    far: float


# The wrist camera's mount is in the frame of the gripper's tip, whose z axis points out of the hand.
MOUNTS = {
    "left_shoulder": CameraMount((-0.175, 0.2, 1.98), -10, 65, 40, 3.2),
    "right_shoulder": CameraMount((-0.175, -0.2, 1.98), 10, 65, 40, 3.2),
    "overhead": CameraMount((-0.175, 0, 2.43), 0, 65, 40, 3.3),
    "wrist": CameraMount((-0.05, 0.002, -0.092), 0, -85, 60, 3.5),
    "front": CameraMount((1.35, 0, 1.58), 180, 25, 40, 4.5),
}

_BASE_XML = """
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


def _add_wood(spec: MjSpec) -> None:
    """Add the material "wood": planks with a grain along x, in a texture that tiles."""
    side = 128
    y, x = np.mgrid[:side, :side] * (2 * math.pi / side)
    plank = np.arange(side)[:, None] // 32
    grain = np.sin(19 * y + 1.5 * np.sin(x + 2 * plank)) + np.sin(31 * y + np.sin(2 * x + plank))
    shade = 1 + 0.025 * grain + 0.035 * np.sin(2.4 * plank)
    texture = spec.add_texture(name="wood", type=mujoco.mjtTexture.mjTEXTURE_2D, width=side, height=side)
    texture.data = (shade[..., None] * (205, 170, 125)).astype(np.uint8).tobytes()
    material = spec.add_material(name="wood", texrepeat=(1, 3))
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "wood"


def _add_room(world: BodyBuilder) -> None:
    """Add the floor, the walls and the table."""
    world.attached("floor", color=(0.45, 0.47, 0.5)).plane((2.5, 2.5))
    walls = BodyBuilder(world.body.add_body(name="walls"), NO_CONTACT, (0.8, 0.82, 0.85))
    for yaw in np.arange(4) * math.pi / 2:
        middle = 2.5 * math.cos(yaw), 2.5 * math.sin(yaw), 0.75
        walls.plane((0.75, 2.5), middle, quat=euler_to_wxyz(yaw, -math.pi / 2))
    table = world.attached(TABLE_NAME, (0.2, 0, TABLE_Z), (0.5, 0.38, 0.26))
    table.box((0.65, 0.8, 0.025), (0, 0, -0.025), material="wood", color=(1, 1, 1))
    leg = (TABLE_Z - 0.05) / 2
    for x, y in ((-0.58, -0.73), (-0.58, 0.73), (0.58, -0.73), (0.58, 0.73)):
        table.box((0.03, 0.03, leg), (x, y, leg - TABLE_Z))


def _add_camera(name: str, body: MjsBody, frame: Pose) -> None:
    """Add a camera to a body. Its mount is given in `frame`, which is a pose in that body."""
    mount = MOUNTS[name]
    heading, dip = math.radians(mount.heading), math.radians(mount.dip)
    right = np.array([math.sin(heading), -math.cos(heading), 0])
    up = np.array([math.cos(heading) * math.sin(dip), math.sin(heading) * math.sin(dip), math.cos(dip)])
    axes = [*frame.rotation @ right, *frame.rotation @ up]
    body.add_camera(name=name, pos=frame.apply(mount.position), xyaxes=axes, fovy=mount.field_of_view)


def build_model(add_objects: Callable[[BodyBuilder], None], shadows: bool) -> MjModel:
    """Return the compiled model of the arena, with the bodies that `add_objects` adds.

    Those come last, so that all other bodies have the same ids in every task.
    """
    spec = mujoco.MjSpec.from_string(_BASE_XML)
    spec.lights[0].castshadow = shadows
    world = BodyBuilder(spec.worldbody, FIXED)
    _add_wood(spec)
    _add_room(world)
    hand = add_panda(spec, world)
    for name in MOUNTS:
        body, frame = (hand.body, mujoco_pose(TIP, TIP_WXYZ)) if name == "wrist" else (world.body, pose_at())
        _add_camera(name, body, frame)
    add_objects(world)
    return spec.compile()
