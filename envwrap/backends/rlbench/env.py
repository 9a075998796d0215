"""An RLBench task as an environment."""

from collections.abc import Callable
from importlib import import_module
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.rlbench import actions
from envwrap.backends.rlbench.cameras import Size, camera_names
from envwrap.backends.rlbench.demonstration import Demonstration, StoredReadings
from envwrap.backends.rlbench.installation import require_native
from envwrap.backends.rlbench.keyframes import KeyframeSimulator, is_keyframe
from envwrap.backends.rlbench.observer import ArmObserver, Arrays, state_vector
from envwrap.backends.rlbench.options import ArmOptions, Variations
from envwrap.backends.rlbench.sensors import CoppeliaSensors
from envwrap.backends.rlbench.session import CoppeliaSession, PrivateRandomState
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step
from envwrap.core.checks import CameraId
from envwrap.core.errors import DemonstrationError, ResetNeeded
from envwrap.core.simulator import RenderSpec, Sensors
from envwrap.core.spaces import unbounded


class RLBench(KeyframeSimulator):
    """An RLBench task on CoppeliaSim. Its observation is the state vector, and `sensors` gives the dict."""

    declares_state = False
    renderer = "native"

    def __init__(self, name: str, task_class: type, variations: Variations, options: ArmOptions) -> None:
        self._name, self._variations, self._options = name, variations, options
        self._errors = import_module("rlbench.backend.exceptions")
        self._session = CoppeliaSession(name, task_class, options)
        try:
            self._live = CoppeliaSensors(self._session, options)
            self._reset_scene(options.variation or 0, seed=0)  # the state's size is known only after a reset
        except BaseException:
            self.close()
            raise
        self._observer = ArmObserver(self._live, options)
        self._views: dict[tuple[str, Size], set[str]] = {}  # what a demonstration has to keep
        self._plays_demonstrations = False
        self._demonstration: Demonstration | None = None
        self.action_space = actions.action_space(options.action_mode, options.collision_checking)
        self.observation_space = unbounded(self._current_observation().shape)
        self.render_mode = "rgb_array" if self._session.has_cameras else None
        modes = [self.render_mode] if self.render_mode else []
        self.metadata = {"render_modes": modes, "render_fps": 1 / actions.CONTROL_STEP}

    @property
    def handles(self) -> dict[str, int]:
        """Each shape's value in masks, by the shape's name."""
        return dict(self._live.handles)

    @property
    def _source(self) -> CoppeliaSensors | StoredReadings:
        """Where readings come from: the demonstration that is being played back, or else the simulator."""
        return self._demonstration.readings if self._demonstration else self._live

    def _reset_scene(self, variation: int, seed: int) -> None:
        """Have RLBench start an episode, with its global generators seeded."""
        session = self._session
        session.scene.register_step_callback(None)
        session.random = PrivateRandomState(seed)
        session.task.set_variation(variation)
        try:
            with session.random.installed():
                descriptions, observation = session.task.reset()
        except self._errors.TaskEnvironmentError as error:
            raise DemonstrationError(f"RLBench found no place for {self._name} with this seed.") from error
        self._descriptions = [descriptions] if isinstance(descriptions, str) else list(descriptions)
        self._live.update(observation, at_reset=True)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        """Start an episode. After `play_demonstrations`, this also runs its whole demonstration."""
        super().reset(seed=seed)
        variation = self._variations.choose(options, self.np_random)
        self._demonstration = None
        scene_seed = int(self.np_random.integers(1 << 32))
        self._reset_scene(variation, scene_seed)
        if self._plays_demonstrations:
            if self.frame_callback and self.render_mode:  # there will be a video
                self.prepare_rendering(self._render_spec)
            with self._session.random.installed():
                self._demonstration = Demonstration(self._session.scene, self._live, self._views)
        self._observer.source = self._source
        info = self._observer.reset_info(self._descriptions, variation)
        return self._current_observation(), info | {"scene_seed": scene_seed} | self._source.extras

    def step(self, action: Floats) -> Step:
        """Carry out an action, or go to the next step of the demonstration that is being played back."""
        before = self._source.low_dim()
        if self._demonstration:
            self._demonstration.advance(action)
            self._observer.source = self._source
            ended = self._demonstration.over
            return self._result(before, float(ended), ended, ended)
        session, mode = self._session, self._options.action_mode
        if mode in (actions.IK, actions.PLANNING):
            if (pose := actions.unit_pose(action)) is None:
                return self._result(before, unreachable=True)
            action = np.append(pose, action[7:])
        if mode in (actions.IK, actions.PLANNING, actions.DELTA):
            session.scene.register_step_callback(self._emit_frame)
        try:
            with session.random.installed():
                observation, reward, ended = session.task.step(action)
                success = ended and session.scene.task.success()[0]  # a failure ends an episode too
        except self._errors.InvalidActionError:
            return self._result(before, unreachable=True)
        self._live.update(observation)
        return self._result(before, float(reward), bool(ended), bool(success))

    def _result(
        self,
        before: Arrays,
        reward: float = 0.0,
        ended: bool = False,
        success: bool = False,
        unreachable: bool = False,
    ) -> Step:
        """Return what `step` returns for the current state. `before` has the fields at the step's start."""
        after = self._source.low_dim()
        info = self._observer.info(self._descriptions, success, unreachable, is_keyframe(before, after))
        return state_vector(after), reward, ended, False, info | self._source.extras

    def _current_observation(self) -> Floats:
        return state_vector(self._source.low_dim())

    def set_up_rendering(self, renderer: str, camera: CameraId, size: Size) -> None:
        require_native(renderer)
        super().set_up_rendering(renderer, camera_names([camera])[0], size)

    def _request_images(self, camera: str, size: Size, image_types: set[str]) -> None:
        """Set up a camera at this size, and have demonstrations store these images from it."""
        self._live.sensor(camera, size)
        self._views.setdefault((camera, size), set()).update(image_types)

    def sensors(self, cameras: tuple[CameraId, ...] | None, size: Size) -> Sensors:
        sensors = self._observer.sensors(cameras, size)
        for camera in self._observer.cameras:
            self._request_images(camera, size, self._observer.rendered_types)
        return sensors

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        for camera in camera_names(render_spec.cameras):
            self._request_images(camera, render_spec.size, {"rgb"})

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        names, size = camera_names(render_spec.cameras), render_spec.size
        return render_spec.join([self._source.images(name, size, ["rgb"])["rgb"] for name in names])

    def play_demonstrations(self) -> None:
        """Make each `reset` run a demonstration, which `step` and `envwrap.expert` then play back.

        Raises:
            ValueError: If `action_mode` is not "joint_position".
        """
        if self._options.action_mode != actions.POSITION:
            raise ValueError(f'Demonstrations need action_mode="{actions.POSITION}", as their actions have.')
        self._plays_demonstrations = True

    def expert(self, repeat: int) -> Callable[[], Floats]:
        """Return the function that plays a demonstration's actions back. Raise if there is none to play."""
        if not self._plays_demonstrations:
            raise ValueError(
                "RLBench's expert moves the arm by itself, and gives no actions. Use envwrap.collect, "
                f'or action_mode="{actions.POSITION}" and env.unwrapped.play_demonstrations().'
            )
        if repeat != 1:
            raise ValueError(f"A demonstration acts at every step, so action_repeat must be 1; got {repeat}.")
        return self._demonstrated_action

    def _demonstrated_action(self) -> Floats:
        if not self._demonstration:
            raise ResetNeeded("There is no demonstration in progress: call reset() first.")
        return self._demonstration.next_action()

    def _refuse_state(self, *_: object, **__: object) -> NoReturn:
        """Raise NotImplementedError, for anything that would save or load the state."""
        raise NotImplementedError(
            "CoppeliaSim does not give out its physics engine's state, so an rlbench_* env cannot be saved, "
            "restored or copied exactly. reset(seed=...) sets a scene again, and tabletop_* has snapshots."
        )

    state_dict = load_state_dict = __reduce__ = _refuse_state

    def close(self) -> None:
        self._session.close()

    def __str__(self) -> str:
        return f"<RLBench {self._name.removeprefix('rlbench_')}>"
