"""The Franka Panda's model: its published geometry, gymnasium-robotics' meshes, and servos."""

import math
from typing import Any

import numpy as np

from envwrap.backends.mujoco.franka import franka_folder
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.rlbench.actions import JOINT_HIGH, JOINT_LOW
from envwrap.backends.tabletop.bodies import HIDDEN_GROUP, NO_CONTACT, ROBOT, BodyBuilder, MjSpec
from envwrap.backends.tabletop.poses import euler_to_wxyz

# With this base and these zeros, joint angles put the tip where they do in RLBench, whose elbow is 4° off.
BASE = (-0.2675, -0.0083, 0.743)
_ZEROS = (0, 0, 0, math.radians(-4), 0, 0, 0)
START = np.array([0.0, 0.175, 0.0, -0.873, 0.0, 1.222, 0.785])
FINGER_TRAVEL = 0.04
HAND = "Panda_gripper_visual"
FINGERS = ("Panda_leftfinger_visual", "Panda_rightfinger_visual")
TIP = (0.0, 0.0, 0.1034)  # between the fingers' pads, in the hand's frame
TIP_WXYZ = euler_to_wxyz(math.pi)

# Each link's offset, quarter turns about x, mass, and its joint's stiffness and greatest torque.
_LINKS = (
    ((0, 0, 0.333), 0, 2.7, 6000, 87),
    ((0, 0, 0), -1, 2.7, 6000, 87),
    ((0, -0.316, 0), 1, 2.0, 5000, 87),
    ((0.0825, 0, 0), 1, 2.1, 5000, 87),
    ((-0.0825, 0.384, 0), -1, 3.0, 1500, 12),
    ((0, 0, 0), 1, 1.3, 1500, 12),
    ((0.088, 0, 0), 1, 0.4, 1000, 12),
)
_LAG = 0.04  # a servo's damping over its stiffness, in seconds
_GRIP, _FINGER_SPEED = 20.0, 0.2  # newtons; metres a second
_WHITE, _DARK = (0.93, 0.93, 0.93), (0.2, 0.2, 0.22)
_PAD = {"friction": (1.2, 0.02, 0.001), "condim": 4, "solimp": (0.98, 0.995, 0.001, 0.5, 2), "priority": 1}
_AFFINE, _SENSOR, _OBJECT = mujoco.mjtBias.mjBIAS_AFFINE, mujoco.mjtSensor, mujoco.mjtObj


def _add_meshes(spec: MjSpec) -> None:
    """Add the visual and collision meshes."""
    folder = franka_folder("The tabletop tasks need the Panda's meshes", "tabletop") / "franka_assets/meshes"
    for name in [*(f"link{index}" for index in range(8)), "hand"]:
        spec.add_mesh(name=name, file=str(folder / f"visual/{name}.stl"))
        spec.add_mesh(name=f"{name}_hull", file=str(folder / f"collision/{name}.stl"))
    spec.add_mesh(name="finger", file=str(folder / "visual/finger.stl"))


def _add_link(parent: BodyBuilder, name: str, mesh: str, mass: float, **place: Any) -> BodyBuilder:
    """Add a link that is rendered as one mesh and collides as another, and return its builder."""
    link = BodyBuilder(parent.body.add_body(name=name, gravcomp=1, **place), ROBOT, _WHITE)
    return link.mesh(mesh, mass=0, **NO_CONTACT).mesh(f"{mesh}_hull", mass=mass, group=HIDDEN_GROUP)


def _add_actuator(spec: MjSpec, joint: str, gain: float, bias: tuple[float, ...], **more: Any) -> None:
    """Add an actuator with this gain and affine bias to a joint."""
    actuator = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT, biastype=_AFFINE, **more)
    actuator.gainprm[0], actuator.biasprm[:3] = gain, bias


def _add_finger(spec: MjSpec, hand: BodyBuilder, name: str, yaw: float) -> None:
    """Add a finger with its actuator and force sensor."""
    body = hand.body.add_body(name=name, pos=(0, 0, 0.0584), quat=euler_to_wxyz(yaw), gravcomp=1)
    finger = BodyBuilder(body, ROBOT, _DARK)
    finger.sliding((0, 1, 0), range=(0, FINGER_TRAVEL), damping=_GRIP / _FINGER_SPEED, armature=0.5)
    finger.mesh("finger", mass=0, **NO_CONTACT)
    finger.box((0.009, 0.006, 0.011), (0, 0.006, 0.043), mass=0.02, group=HIDDEN_GROUP, **_PAD)
    finger.box((0.01, 0.01, 0.016), (0, 0.014, 0.016), mass=0.03, group=HIDDEN_GROUP)
    finger.body.add_site(name=name, group=HIDDEN_GROUP)
    _add_actuator(spec, name, 4000, (0, -4000, 0), forcerange=(-_GRIP, _GRIP))
    spec.add_sensor(type=_SENSOR.mjSENS_FORCE, objtype=_OBJECT.mjOBJ_SITE, objname=name)


def add_panda(spec: MjSpec, world: BodyBuilder) -> BodyBuilder:
    """Add the robot, and return the hand's builder. Call it before any other joint is added.

    The controls are the speeds of seven setpoints, the same again for damping, and the two fingers' targets.
    The sensors are seven torques, and each finger's force. Gravity is compensated outside the torque limits,
    since inside them it would make a hard-driven arm drift downwards.
    """
    _add_meshes(spec)
    link = _add_link(world, "Panda_link0_visual", "link0", 3.0, pos=BASE)
    joints = [f"Panda_link{number}_visual" for number in range(1, 8)]
    for index, (offset, quarters, mass, stiffness, torque) in enumerate(_LINKS):
        name, quaternion = joints[index], euler_to_wxyz(roll=quarters * math.pi / 2)
        link = _add_link(link, name, f"link{index + 1}", mass, pos=offset, quat=quaternion)
        limits = {"range": (JOINT_LOW[index], JOINT_HIGH[index]), "actfrcrange": (-torque, torque)}
        link.hinged((0, 0, 1), ref=_ZEROS[index], armature=0.1, **limits)
        _add_actuator(spec, name, stiffness, (0, -stiffness, 0), dyntype=mujoco.mjtDyn.mjDYN_INTEGRATOR)
        spec.add_sensor(type=_SENSOR.mjSENS_JOINTACTFRC, objtype=_OBJECT.mjOBJ_JOINT, objname=name)
    for name, (*_, stiffness, _) in zip(joints, _LINKS, strict=True):
        _add_actuator(spec, name, _LAG * stiffness, (0, 0, -_LAG * stiffness))

    hand = _add_link(link, HAND, "hand", 0.73, pos=(0, 0, 0.107), quat=euler_to_wxyz(-math.pi / 4))
    hand.body.add_site(name="tip", pos=TIP, quat=TIP_WXYZ, group=HIDDEN_GROUP)
    for name, yaw in zip(FINGERS, (0.0, math.pi), strict=True):
        _add_finger(spec, hand, name, yaw)
    coupling = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=FINGERS[0], name2=FINGERS[1])
    coupling.data[:5], coupling.solref = (0, 1, 0, 0, 0), (0.01, 1)
    return hand
