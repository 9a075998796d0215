"""An RLBench task as an environment."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.arrays import Floats, unbounded
from envwrap.backends.rlbench import actions
from envwrap.backends.rlbench.demonstration import Demonstration, Frame
from envwrap.backends.rlbench.installation import require_native, upstream
from envwrap.backends.rlbench.instruments import LiveInstruments
from envwrap.backends.rlbench.observer import Observer, state_vector
from envwrap.backends.rlbench.optics import Size, camera_names
from envwrap.backends.rlbench.session import Session
from envwrap.backends.rlbench.settings import Settings, choose_variation
from envwrap.core.batch import Info, Step
from envwrap.core.checks import CameraId
from envwrap.core.errors import DemonstrationError, ResetNeeded
from envwrap.core.simulator import RenderSpec, Sensors, Simulator


class RLBench(Simulator):
    declares_state = False
    renderer = "native"

    def __init__(self, name: str, task_class: Any, variations: int, settings: Settings) -> None:
        self._name, self._variations, self._settings = name, variations, settings
        self._errors = upstream("rlbench.backend.exceptions")
        self._session = Session(name, task_class, settings)
        try:
            self._live = LiveInstruments(self._session, settings)
            self._set_scene(settings.variation or 0, seed=0)  # only an episode tells the size of the state
        except BaseException:
            self.close()
            raise
        self._observer = Observer(self._live, settings)
        self._views: dict[tuple[str, Size], set[str]] = {}  # what a demonstration has to keep
        self._plays_demonstrations = False
        self._demonstration: Demonstration | None = None
        self.action_space = actions.action_space(settings.action_mode, settings.collision_checking)
        self.observation_space = unbounded(self._current_observation().shape)
        self.render_mode = "rgb_array" if self._session.has_cameras else None
        modes = [self.render_mode] if self.render_mode else []
        self.metadata = {"render_modes": modes, "render_fps": 1 / actions.CONTROL_STEP}

    @property
    def handles(self) -> dict[str, int]:
        """Each shape's number in masks."""
        return dict(self._live.handles)

    @property
    def _present(self) -> LiveInstruments | Frame:
        return self._demonstration.frame if self._demonstration else self._live

    def _set_scene(self, variation: int, seed: int) -> None:
        session = self._session
        session.scene.register_step_callback(None)
        session.random.seed(seed)
        session.task.set_variation(variation)
        try:
            with session.random.installed():
                descriptions, observation = session.task.reset()
        except self._errors.TaskEnvironmentError as error:
            raise DemonstrationError(f"RLBench found no place for {self._name} with this seed.") from error
        self._descriptions = [descriptions] if isinstance(descriptions, str) else list(descriptions)
        self._live.note(observation)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        variation = choose_variation(
            self._name, self._variations, self._settings.variation, options, self.np_random
        )
        self._demonstration = None
        scene_seed = int(self.np_random.integers(1 << 32))
        self._set_scene(variation, scene_seed)
        if self._plays_demonstrations:
            if self.frame_callback and self.render_mode:  # there will be a video
                self.prepare_rendering(self._render_spec)
            with self._session.random.installed():
                self._demonstration = Demonstration(self._session.scene, self._live, self._views)
        self._observer.instruments = self._present
        info = self._observer.first_info(self._descriptions, variation)
        return self._current_observation(), info | {"scene_seed": scene_seed} | self._present.extras

    def step(self, action: Any) -> Step:
        if self._demonstration:
            self._demonstration.advance(action)
            self._observer.instruments = self._present
            ended = self._demonstration.over
            return self._result(float(ended), ended, ended)
        session = self._session
        if self._settings.action_mode in (actions.IK, actions.PLANNING):
            if (pose := actions.unit_pose(action)) is None:
                return self._result(unreachable=True)
            action = np.append(pose, action[7:])
            session.scene.register_step_callback(self._emit_frame)
        try:
            with session.random.installed():
                observation, reward, ended = session.task.step(action)
                success = ended and session.scene.task.success()[0]  # a failure ends an episode too
        except self._errors.InvalidActionError:
            return self._result(unreachable=True)
        self._live.note(observation)
        return self._result(float(reward), bool(ended), bool(success))

    def _result(
        self, reward: float = 0.0, ended: bool = False, success: bool = False, unreachable: bool = False
    ) -> Step:
        info = self._observer.info(self._descriptions, success, unreachable) | self._present.extras
        return self._current_observation(), reward, ended, False, info

    def _current_observation(self) -> Floats:
        return state_vector(self._present.low_dim())

    def set_up_rendering(self, renderer: str, camera: CameraId, size: Size) -> None:
        require_native(renderer)
        super().set_up_rendering(renderer, camera_names([camera])[0], size)

    def _expect(self, camera: str, size: Size, kinds: set[str]) -> None:
        self._live.sensor(camera, size)
        self._views.setdefault((camera, size), set()).update(kinds)

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: Size) -> Sensors:
        sensors = self._observer.sensors(cameras, size)
        for camera in self._observer.cameras:
            self._expect(camera, size, self._observer.drawn)
        return sensors

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        for camera in camera_names(render_spec.cameras):
            self._expect(camera, render_spec.size, {"rgb"})

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        names = camera_names(render_spec.cameras)
        return render_spec.join(
            [self._present.pictures(name, render_spec.size, ["rgb"])["rgb"] for name in names]
        )

    def play_demonstrations(self) -> None:
        if self._settings.action_mode != actions.POSITION:
            raise ValueError(
                f'Demonstrations need action_mode="{actions.POSITION}", the mode of their actions.'
            )
        self._plays_demonstrations = True

    def expert(self, repeat: int) -> Callable[[], Floats]:
        if not self._plays_demonstrations:
            raise ValueError(
                "RLBench's expert moves the arm by itself, and gives no actions. Use envwrap.collect, "
                f'or action_mode="{actions.POSITION}" and env.unwrapped.play_demonstrations().'
            )
        if repeat != 1:
            raise ValueError(
                f"A demonstration acts anew at each step, so action_repeat must be 1; got {repeat}."
            )
        return self._demonstrated_action

    def _demonstrated_action(self) -> Floats:
        if not self._demonstration:
            raise ResetNeeded("There is no demonstration in progress: call reset() first.")
        return self._demonstration.next_action()

    def _refuse_state(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            "CoppeliaSim does not give out its physics engine's state, so an rlbench_* env cannot be saved, "
            "restored or copied exactly. reset(seed=...) sets a scene again, and tabletop_* has snapshots."
        )

    state_dict = load_state_dict = __reduce__ = _refuse_state

    def close(self) -> None:
        self._session.close()

    def __str__(self) -> str:
        return f"<RLBench {self._name.removeprefix('rlbench_')}>"
