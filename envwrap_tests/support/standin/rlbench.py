"""A stand-in for RLBench, with its names, errors and habits but none of its code.

The arm's first three joints are also its tip. With STANDIN_FORK set, it differs as PerAct's fork does.
"""

import os
import random
import sys
from types import SimpleNamespace

import numpy as np
import pyrep

for _part in (
    *("utils", "backend.task", "backend.exceptions"),
    *("action_modes.arm_action_modes", "action_modes.gripper_action_modes"),
):
    sys.modules[f"rlbench.{_part}"] = sys.modules[__name__]

FORK = bool(os.environ.get("STANDIN_FORK"))
START = np.array([0, 0, 1, -1, 0, 1, 0.0])
_CAMERAS = ("left_shoulder", "right_shoulder", "overhead", "wrist", "front")

InvalidTaskName, InvalidActionError, TaskEnvironmentError, DemoError, WaypointError, BoundaryError = (
    type(name, (Exception,), {})
    for name in ("InvalidTaskName", "InvalidAction", "TaskEnvironment", "Demo", "Waypoint", "Boundary")
)


class Task:
    """Bring the tip to a target. Taking it below 0.8 fails."""

    def __init__(self, simulation, robot):
        self.simulation = simulation

    def variation_count(self):
        return 3

    def init_episode(self, index):
        self.simulation.target = np.append(np.random.uniform((0.4, -0.2), (0.6, 0.2)), random.uniform(1, 1.2))
        return [f"go to target {index}", "get there"]

    def get_base(self):
        return SimpleNamespace(get_objects_in_tree=lambda object_type: [pyrep.Shape("target")])

    def get_low_dim_state(self):
        return self.simulation.target.copy()

    def success(self):
        there = np.linalg.norm(self.simulation.joints[:3] - self.simulation.target) < 0.01
        return there, there or self.simulation.joints[2] < 0.8

    def waypoint(self):
        return self.simulation.target


def name_to_task_class(name):
    if name == ("stack_chairs" if FORK else "slide_block_to_color_target"):
        raise InvalidTaskName(name)
    return Task


class CameraConfig:
    def __init__(self, render_mode):
        self.render_mode, self.on = render_mode, True


class ObservationConfig:
    def __init__(self, **cameras):
        self.cameras, self.low_dim = [cameras[f"{name}_camera"] for name in _CAMERAS], False

    def set_all_low_dim(self, value):
        self.low_dim = value

    def set_all_high_dim(self, value):
        for camera in self.cameras:
            camera.on = value


class JointVelocity:
    def action(self, scene, action):
        scene.move(scene.simulation.joints + 0.05 * action)


class JointPosition:
    def action(self, scene, action):
        scene.move(action)


class EndEffectorPoseViaIK:
    def action(self, scene, action):
        if not np.isclose(np.linalg.norm(action[3:]), 1) or action[0] > 0.75:
            raise InvalidActionError
        scene.simulation.goal = action
        for tip in np.linspace(scene.simulation.joints[:3], action[:3], 5)[1:]:
            scene.move(np.append(tip, START[3:]))


class EndEffectorPoseViaPlanning:
    def __init__(self, collision_checking=False):
        self._checking = collision_checking

    def _upstreams(self, scene, action):
        self._forks(scene, action, not self._checking)

    def _forks(self, scene, action, ignore_collisions=True):
        scene.simulation.ignored_collisions = ignore_collisions
        EndEffectorPoseViaIK().action(scene, action)

    action = _forks if FORK else _upstreams


class Discrete:
    def action(self, scene, action):
        [amount] = action
        scene.open = float(amount > 0.5)


class Scene:
    def __init__(self, simulation, config):
        self.simulation, self._config, self._callback = simulation, config, None
        self.open, self.targets, self._command = 1.0, START, None
        self._ignores_collisions = False  # as in the fork, a reset leaves it as it is
        shapes = [pyrep.Shape(name) for name in pyrep.ARM]
        arm = SimpleNamespace(
            get_objects_in_tree=lambda object_type, exclude_base: shapes[exclude_base:],
            get_visuals=lambda: [shape for shape in shapes if "visual" in shape.get_name()],
            get_joint_target_positions=lambda: list(self.targets),
            get_tip=lambda: SimpleNamespace(get_pose=self._tip_pose),
        )
        self.robot = SimpleNamespace(arm=arm)
        for name, camera in zip(pyrep.SENSORS, config.cameras, strict=True):
            if camera.on:
                simulation.sensors |= {name: camera.render_mode, f"{name}_mask": None}

    def _tip_pose(self):
        return np.append(self.simulation.joints[:3], (0, 1, 0, 0))

    def register_step_callback(self, func):
        self._callback = func

    def move(self, targets):
        """The joints end a little short of their targets, so that the two can be told apart."""
        assert self.simulation.running and np.shape(targets) == (7,)
        self.targets, self.simulation.joints = targets, targets - 0.001
        self.simulation.time += 1
        np.random.uniform()  # some tasks draw as they run
        if self._callback:
            self._callback()

    def get_observation(self):
        assert self._config.low_dim
        self.simulation.drawn += ["unasked" for camera in self._config.cameras if camera.on]
        joints = self.simulation.joints
        return SimpleNamespace(
            gripper_open=self.open,
            joint_velocities=np.full(7, self.simulation.time),
            joint_positions=joints,
            joint_forces=-joints,
            gripper_pose=self._tip_pose(),
            gripper_matrix=np.eye(4),
            gripper_joint_positions=np.full(2, 0.04 * self.open),
            gripper_touch_forces=np.zeros(6),
            task_low_dim_state=self.task.get_low_dim_state(),
            misc={} if FORK or self._command is None else {"joint_position_action": self._command},
            **({"ignore_collisions": np.array(float(self._ignores_collisions))} if FORK else {}),
        )

    def get_demo(self, callable_each_step):
        """Five steps to the waypoint, and one to close the gripper. The first frame is not announced.

        From the fourth step on, it ignores collisions.
        """
        for index, tip in enumerate(
            [*np.linspace(START[:3], self.task.waypoint(), 6)[1:], self.task.waypoint()]
        ):
            self.open, self._ignores_collisions = float(index < 5), index >= 3
            self.move(np.append(tip, START[3:]))
            self._command = np.append(self.targets, self.open)
            callable_each_step(self.get_observation())
        if not self.task.success()[0]:
            raise DemoError("it was not successful")


class TaskEnvironment:
    def __init__(self, scene, action_mode):
        self._scene, self._action_mode = scene, action_mode

    def set_variation(self, v):
        self._variation = v

    def reset(self):
        scene = self._scene
        scene.simulation.time, scene.simulation.joints, scene.open = 0, START.copy(), 1.0
        try:
            return scene.task.init_episode(self._variation), scene.get_observation()
        except BoundaryError as error:
            raise TaskEnvironmentError from error

    def step(self, action):
        self._action_mode.action(self._scene, action)
        success, terminate = self._scene.task.success()
        return self._scene.get_observation(), float(success), terminate


class Environment:
    def __init__(self, action_mode, *, obs_config, headless):
        self._action_mode, self._config, self._headless = action_mode, obs_config, headless

    def launch(self):
        self._scene = Scene(pyrep.Simulation(self._headless), self._config)

    def get_task(self, task_class):
        self._scene.task = task_class(self._scene.simulation, self._scene.robot)
        return TaskEnvironment(self._scene, self._action_mode)

    def shutdown(self):
        self._scene.simulation.running = False
