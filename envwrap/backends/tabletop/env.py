"""A tabletop task as an environment."""

import functools
import weakref
from typing import Any

import numpy as np

from envwrap.backends.mujoco.simulator import MujocoSimulator, physics_for
from envwrap.backends.rlbench import actions
from envwrap.backends.rlbench.cameras import CAMERAS, Size, camera_names
from envwrap.backends.rlbench.keyframes import KeyframeSimulator, is_keyframe
from envwrap.backends.rlbench.observer import ArmObserver, state_vector
from envwrap.backends.rlbench.options import ArmOptions, Variations
from envwrap.backends.rlbench.pose_deltas import apply_delta
from envwrap.backends.tabletop.arena import SUBSTEPS, build_model
from envwrap.backends.tabletop.arm import ArmController
from envwrap.backends.tabletop.expert import WaypointExpert
from envwrap.backends.tabletop.kinematics import PandaKinematics
from envwrap.backends.tabletop.planning import PathPlanner, path_to_targets
from envwrap.backends.tabletop.poses import mujoco_pose
from envwrap.backends.tabletop.sensors import TabletopSensors
from envwrap.backends.tabletop.tasks.base import TabletopTaskDef
from envwrap.backends.tabletop.window import ViewerWindow
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step
from envwrap.core.cameras import Frustum
from envwrap.core.checks import CameraId
from envwrap.core.simulator import RenderSpec, Sensors
from envwrap.core.spaces import unbounded
from envwrap.render.mujoco.imports import MjModel


@functools.lru_cache(maxsize=2)  # each takes 25 MB
def _shared_model(task: type[TabletopTaskDef], shading: str) -> MjModel:
    """Return a task's compiled model, which each env copies."""
    return build_model(task().build, shadows=shading == "opengl3")


class Tabletop(KeyframeSimulator, MujocoSimulator):
    """A tabletop task on MuJoCo. Its observation is the state vector, and `sensors` gives the dict."""

    def __init__(self, name: str, task: TabletopTaskDef, variations: Variations, options: ArmOptions) -> None:
        self._name, self._task, self._variations, self._options = name, task, variations, options
        physics = physics_for(_shared_model(type(task), options.shading))
        model = physics.model.ptr
        super().__init__(physics, actions.CONTROL_STEP, model.camera("front").id)
        self.world = TabletopWorld(model, physics.data.ptr)
        proxy = weakref.proxy(self)  # a cycle would keep a closed env's 25 MB until garbage collection
        self._arm = ArmController(self.world.data, lambda: proxy._control_step())
        self.sensor_source = TabletopSensors(proxy, self.world)
        self._observer = ArmObserver(self.sensor_source, options)
        self._moved = False  # whether the current step has run the physics yet
        self.action_space = actions.action_space(options.action_mode, options.collision_checking)
        self.observation_space = unbounded(self._current_observation().shape)
        self._window = None if options.headless else ViewerWindow(self.world)

    @property
    def handles(self) -> dict[str, int]:
        """Each shape's value in masks, by the shape's name."""
        return dict(self.world.ids)

    @functools.cached_property
    def _kinematics(self) -> PandaKinematics:
        return PandaKinematics(self.world)

    @property
    def _planner_remembers(self) -> bool:
        """Whether the fingers' positions in the kinematics are part of the state.

        A path that avoids collisions sets them, and they change the last bits of later paths that do not.
        """
        return self._options.collision_checking == actions.BY_ACTION

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        """Choose a variation, put the arm at home, and lay out the task's scene."""
        super().reset(seed=seed)
        world = self.world
        world.variation = self._variations.choose(options, self.np_random)
        world.restarts += 1
        self.physics.reset()
        self._arm.reset()
        if self._planner_remembers:
            self._kinematics.fingers[:] = 0
        self._task.reset_scene(world, self.np_random)
        self._task.show_outcome(world, False)
        self.physics.forward()
        self.advance(SUBSTEPS)  # objects settle, and the force sensors get readings
        self._update_window()
        descriptions = self._task.descriptions(world.variation)
        return self._current_observation(), self._observer.reset_info(descriptions, world.variation)

    def step(self, action: Floats) -> Step:
        """Move the arm and then the gripper. If the arm's target is unreachable, neither moves."""
        self._moved, before = False, self.sensor_source.low_dim()
        if self._options.action_mode == actions.DELTA:
            # From the measured pose, an arm that sags under a load would sink further with each step.
            held = self._kinematics.tip(self._arm.setpoint()).vector()
            action = np.append(apply_delta(held, action[:6]), action[6])
        reachable = self._move_arm(action)
        if reachable:
            self._arm.grip(action[7] > 0.5)
        success = self._task.succeeded(self.world)
        self._task.show_outcome(self.world, success)
        self._update_window()
        after, descriptions = self.sensor_source.low_dim(), self._task.descriptions(self.world.variation)
        info = self._observer.info(descriptions, success, not reachable, is_keyframe(before, after))
        return state_vector(after), float(success), success, False, info

    def _move_arm(self, action: Floats) -> bool:
        """Carry out an action's first seven values, and return whether its target was reachable."""
        mode = self._options.action_mode
        if mode in (actions.VELOCITY, actions.POSITION):
            step = self._arm.step_at_velocities if mode == actions.VELOCITY else self._arm.step_to
            step(action[:7])
            return True
        if (pose := actions.unit_pose(action)) is None:
            return False
        goal = mujoco_pose(pose[:3], pose[[6, 3, 4, 5]])
        start, kinematics = self._arm.setpoint(), self._kinematics
        if mode in (actions.IK, actions.DELTA):
            if (joints := kinematics.solve_nearby(goal, start)) is not None:
                self._arm.move_to(joints)
            return joints is not None
        avoid = actions.avoids_collisions(action, self._options.collision_checking)
        if path := PathPlanner(self.world, kinematics, avoid).find_path(start, goal):
            self._arm.follow(path_to_targets(path), lambda: self._task.succeeded(self.world))
        return bool(path)

    def _control_step(self) -> None:
        """Run the physics for one control step, after showing the result of the one before."""
        if self._moved:  # the step's last state is left for its caller to render
            self._update_window()
            self._emit_frame()
        self._moved = True
        self.advance(SUBSTEPS)

    def _update_window(self) -> None:
        if self._window:
            self._window.update()

    def _current_observation(self) -> Floats:
        return state_vector(self.sensor_source.low_dim())

    def replace_sensor_info(self, info: Info) -> Info:
        return self._observer.with_camera_info(info)

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: Size) -> Sensors:
        sensors = self._observer.sensors(cameras, size)
        for camera in self._observer.cameras:
            self.prepare_rendering(RenderSpec((camera,), size, channels_last=True))
        return sensors

    def by_index(self, render_spec: RenderSpec) -> RenderSpec:
        return super().by_index(render_spec._replace(cameras=camera_names(render_spec.cameras)))

    def frustums(self, size: Size) -> dict[int, Frustum]:
        model, source = self.world.model, self.sensor_source
        return {model.camera(name).id: source.camera(name, size).frustum() for name in CAMERAS}

    def expert(self, repeat: int) -> WaypointExpert:
        return WaypointExpert(self._task, self.world, self._arm, self._options, repeat)

    def state_dict(self) -> dict[str, Any]:
        planner = {"planner_fingers": self._kinematics.fingers.copy()} if self._planner_remembers else {}
        return {**super().state_dict(), "variation": self.world.variation, **planner}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.world.variation = state["variation"]
        if "planner_fingers" in state:  # versions up to 0.2.0 did not store it
            self._kinematics.fingers[:] = state["planner_fingers"]
        self.world.restarts += 1

    def close(self) -> None:
        if self._window:
            self._window.close()
        super().close()

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._name, self._task, self._variations, self._options
        return self._reduce_by_rebuilding(arguments, "_observer")

    def __str__(self) -> str:
        return f"<Tabletop {self._name.removeprefix('tabletop_')}>"
