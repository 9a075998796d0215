"""`info["keyframe"]` of `rlbench_*` and `tabletop_*`, which marks the poses that keyframe agents predict."""

from collections.abc import Mapping

from envwrap.backends.rlbench.actions import CONTROL_STEP
from envwrap.core.arrays import Floats
from envwrap.core.batch import Step
from envwrap.core.simulator import Simulator

REST_SPEED = 0.1  # radians a second: PerAct's bound on the joints of an arm that has stopped


def is_at_rest(joint_velocities: Floats) -> bool:
    return bool(abs(joint_velocities).max() <= REST_SPEED)


def is_keyframe(before: Mapping[str, Floats], after: Mapping[str, Floats]) -> bool:
    """Return whether the arm came to rest, or the gripper changed, between two readings of `low_dim`."""
    if before["gripper_open"] != after["gripper_open"]:
        return True
    # In the pose modes, one step can take the arm from one rest to the next.
    travel = after["joint_positions"] - before["joint_positions"]
    moved = not is_at_rest(before["joint_velocities"]) or not is_at_rest(travel / CONTROL_STEP)
    return moved and is_at_rest(after["joint_velocities"])


class KeyframeSimulator(Simulator):
    """Repeats actions for `ActionRepeat`, which would keep only the last step's info and lose a keyframe."""

    _repeats_actions = True

    def _step_many(self, action: Floats, count: int) -> Step:
        total, keyframe = 0.0, False
        for taken in range(1, count + 1):
            observation, reward, terminated, truncated, info = self.step(action.copy())
            total, keyframe = total + float(reward), keyframe or info.get("keyframe", False)
            self._steps_left_out = count - taken
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info | {"keyframe": True} if keyframe else info
