"""What the manipulator and the stacker share: an arm in the x-z plane, with two fingers."""

import math

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, X, Z, put
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr

CLOSE = 0.01
"""The distance, in metres, that the rewards count as touching."""

_JOINTS = ("arm_root", "arm_shoulder", "arm_elbow", "arm_wrist", "finger", "fingertip", "thumb", "thumbtip")
_JOINT_COUNT = len(_JOINTS)
_TOUCH_SENSORS = 5  # the model has no other sensor


def dofs(find: Lookup, *joints: str) -> list[int]:
    """Return the index of each joint in `qvel`. In these models it is also the index in `qpos`."""
    return [int(find.model.joint(name).dofadr[0]) for name in joints]


def arm_parameters(find: Lookup) -> Parameters:
    found = find.bodies("hand") | find.sites("grasp") | find.settings("fully_observable")
    return found | {"arm": dofs(find, *_JOINTS)}


@inline
def put_arm(out: Ptr, d: Ptr, task: Ptr) -> Ptr:
    """Write each joint's sine and cosine, the joints' velocities, then the touch sensors."""
    for joint in range(_JOINT_COUNT):
        angle = d.qpos[task.arm[joint]]
        out = put(put(out, math.sin(angle)), math.cos(angle))
    for joint in range(_JOINT_COUNT):
        out = put(out, d.qvel[task.arm[joint]])
    for sensor in range(_TOUCH_SENSORS):
        out = put(out, math.log1p(d.sensordata[sensor]))
    return out


@inline
def put_position(out: Ptr, d: Ptr, body: int) -> Ptr:
    return put(put(out, d.xpos[3 * body + X]), d.xpos[3 * body + Z])


@inline
def put_pose(out: Ptr, d: Ptr, body: int) -> Ptr:
    """Write a body's position in the plane, then the w and y of its quaternion."""
    return put(put(put_position(out, d, body), d.xquat[4 * body]), d.xquat[4 * body + 2])
