"""A tabletop task as an environment."""

import functools
import pkgutil
import weakref
from typing import Any

from envwrap.backends.arrays import Floats, unbounded
from envwrap.backends.mujoco.simulator import MujocoSimulator, physics_for
from envwrap.backends.rlbench import actions
from envwrap.backends.rlbench.observer import Observer, state_vector
from envwrap.backends.rlbench.optics import CAMERAS, Size, camera_names
from envwrap.backends.rlbench.settings import Settings, choose_variation
from envwrap.backends.tabletop.arena import SUBSTEPS, build_model
from envwrap.backends.tabletop.arm import Arm
from envwrap.backends.tabletop.catalog import ENTRIES
from envwrap.backends.tabletop.clearance import Clearance
from envwrap.backends.tabletop.expert import Expert
from envwrap.backends.tabletop.instruments import MujocoInstruments, lens
from envwrap.backends.tabletop.kinematics import Kinematics
from envwrap.backends.tabletop.planning import find_path, timed
from envwrap.backends.tabletop.poses import Pose
from envwrap.backends.tabletop.tasks.script import Script
from envwrap.backends.tabletop.window import Window
from envwrap.backends.tabletop.world import World
from envwrap.core.batch import Info, Step
from envwrap.core.cameras import Frustum
from envwrap.core.checks import CameraId
from envwrap.core.simulator import RenderSpec, Sensors


@functools.lru_cache(maxsize=2)  # each takes 25 MB
def _shared_model(script: type[Script], shading: str) -> Any:
    return build_model(script().build, shadows=shading == "opengl3")


class Tabletop(MujocoSimulator):
    meshes_move = True

    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._settings = name, settings
        script = pkgutil.resolve_name(f"{__package__}.tasks.{ENTRIES[name].script}")
        self._script: Script = script()
        physics = physics_for(_shared_model(script, settings.shading))
        model = physics.model.ptr
        super().__init__(physics, actions.CONTROL_STEP, model.camera("front").id)
        self.world = World(model, physics.data.ptr)
        weakly = weakref.proxy(self)  # or each closed env's 25 MB would wait for the collector
        self._arm = Arm(self.world.data, lambda: weakly._tick())
        self.instruments = MujocoInstruments(weakly, self.world)
        self._observer = Observer(self.instruments, settings)
        self._episode = 0  # counts resets and restores, which is how an expert knows to start again
        self._moved = False  # in the step in hand
        self.action_space = actions.action_space(settings.action_mode, settings.collision_checking)
        self.observation_space = unbounded(self._current_observation().shape)
        self._window = None if settings.headless else Window(self.world)

    @property
    def handles(self) -> dict[str, int]:
        """Each shape's number in masks."""
        return dict(self.world.ids)

    @functools.cached_property
    def _kinematics(self) -> Kinematics:
        return Kinematics(self.world)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        world, count = self.world, ENTRIES[self._name].variations
        world.variation = choose_variation(
            self._name, count, self._settings.variation, options, self.np_random
        )
        self._episode += 1
        self.physics.reset()
        self._arm.reset()
        self._script.arrange(world, self.np_random)
        self._script.signal(world, False)
        self.physics.forward()
        self.advance(SUBSTEPS)  # things settle, and the force sensors get readings
        self._show()
        descriptions = self._script.descriptions(world.variation)
        return self._current_observation(), self._observer.first_info(descriptions, world.variation)

    def step(self, action: Any) -> Step:
        self._moved = False
        reachable = self._move_arm(action)
        if reachable:
            self._arm.grip(action[7] > 0.5)
        success = self._script.succeeded(self.world)
        self._script.signal(self.world, success)
        self._show()
        info = self._observer.info(self._script.descriptions(self.world.variation), success, not reachable)
        return self._current_observation(), float(success), success, False, info

    def _move_arm(self, action: Floats) -> bool:
        mode = self._settings.action_mode
        if mode in (actions.VELOCITY, actions.POSITION):
            (self._arm.step_at if mode == actions.VELOCITY else self._arm.step_to)(action[:7])
            return True
        if (pose := actions.unit_pose(action)) is None:
            return False
        goal, start, kinematics = Pose.from_xyzw(pose), self._arm.setpoint(), self._kinematics
        if mode == actions.IK:
            if (joints := kinematics.solve_nearby(goal, start)) is not None:
                self._arm.move_to(joints)
            return joints is not None
        careful = actions.avoids_collisions(action, self._settings.collision_checking)
        path = find_path(
            kinematics, start, goal, Clearance(self.world, kinematics) if careful else lambda _: True
        )
        if path:
            self._arm.follow(timed(path), lambda: self._script.succeeded(self.world))
        return bool(path)

    def _tick(self) -> None:
        if self._moved:  # the step's caller sees its last moment
            self._show()
            self._emit_frame()
        self._moved = True
        self.advance(SUBSTEPS)

    def _show(self) -> None:
        if self._window:
            self._window.show()

    def _current_observation(self) -> Floats:
        return state_vector(self.instruments.low_dim())

    def replace_sensor_info(self, info: Info) -> Info:
        return self._observer.with_cameras(info)

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: Size) -> Sensors:
        sensors = self._observer.sensors(cameras, size)
        for camera in self._observer.cameras:
            self.prepare_rendering(RenderSpec((camera,), size, channels_last=True))
        return sensors

    def by_index(self, render_spec: RenderSpec) -> RenderSpec:
        return super().by_index(render_spec._replace(cameras=camera_names(render_spec.cameras)))

    def frustums(self, size: Size) -> dict[int, Frustum]:
        return {self.world.model.camera(name).id: lens(name, size) for name in CAMERAS}

    def expert(self, repeat: int) -> Expert:
        return Expert(self._script, self.world, self._arm, self._settings, repeat, lambda: self._episode)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "variation": self.world.variation}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.world.variation = state["variation"]
        self._episode += 1

    def close(self) -> None:
        if self._window:
            self._window.close()
        super().close()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_rebuilding((self._name, self._settings), "_observer")

    def __str__(self) -> str:
        return f"<Tabletop {self._name.removeprefix('tabletop_')}>"
