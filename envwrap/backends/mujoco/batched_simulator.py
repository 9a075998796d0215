"""The base of the MuJoCo backends that step and render many envs on threads."""

import abc
import contextlib
import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from gymnasium.utils import seeding
from numpy.typing import ArrayLike, NDArray

from envwrap.backends.checks import check_reset_options
from envwrap.backends.dm_control_internals import Physics
from envwrap.backends.mujoco.batch_api import SimPool
from envwrap.backends.mujoco.cameras import MujocoCameras, MujocoModels
from envwrap.backends.mujoco.fast_renderer import FastRenderer
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.live_edits import apply_pending_edits, has_callbacks, without_callbacks
from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.backends.mujoco.model_variants import ModelVariants
from envwrap.backends.mujoco.simulator import MujocoSimulator
from envwrap.core.arrays import Floats
from envwrap.core.batch import EnvId, Info, Step, VectorBatch
from envwrap.core.checks import CameraId
from envwrap.core.errors import PhysicsError
from envwrap.core.simulator import DepthAndSegmentation, RenderSpec
from envwrap.core.variations import DistractionSettings

if TYPE_CHECKING:
    from envwrap.backends.mujoco.distractions.state import Distractions

Single = TypeVar("Single", bound=MujocoSimulator)
_Images = tuple[NDArray[Any], ...]


class BatchedMujocoSimulator(MujocoModels, Generic[Single]):
    """A batch of the envs that `make_single` builds. Each has a simulation in one `SimPool`.

    What needs Python, such as a reset, is done by one shared single env, into which each env is loaded in
    turn. An env that the threads cannot serve, as after an edit, is detached: it gets a single env of its
    own, which runs in the calling thread.

    Subclasses reset and step the envs that are not detached, and keep the part of them that is in Python.
    """

    _repeats_actions = True
    _observations: Floats  # a row for each env

    def __init__(self, make_single: Callable[[], Single], batch: VectorBatch, threads: int) -> None:
        self.batch, self._make_single = batch, make_single
        self._single = single = make_single()
        self.observation_space, self.action_space = single.observation_space, single.action_space
        self.entries, self.metadata, self.render_mode = single.entries, single.metadata, single.render_mode
        model, (num_envs,) = single.sims.model, batch.shape
        self._sims = SimPool(model, [mujoco.MjData(model) for _ in range(num_envs)], batch, threads)
        self._models = ModelVariants(self._sims, single.model_changes)
        self._generators = [seeding.np_random() for _ in range(num_envs)]  # each with its seed
        self._renderers: dict[RenderSpec, FastRenderer] = {}
        self._detached: dict[int, Single] = {}
        self._has_own_attributes: set[int] = set()  # these envs stay detached
        self._own_distractions: dict[int, Distractions] = {}  # each env's part of `distractions`

    # What subclasses provide

    @abc.abstractmethod
    def _reset_shared(self, seed: Any) -> Info:
        """Reset the current envs, none of which is detached. Set their observations; return their infos."""

    @abc.abstractmethod
    def _step_shared(self, action: Floats, count: ArrayLike) -> Step:
        """Do `_step_many` for the current envs, none of which is detached, and set `_steps_left_out`."""

    @abc.abstractmethod
    def _load_task(self, env_id: int) -> None:
        """Give the shared single env the part of an env that is in Python. It then changes that in place."""

    def _store_task(self, env_id: int) -> None:
        """Take what the threads need from the shared single env's task, after a reset or a restore."""

    def _observe_start_again(self, env_id: int) -> None:
        """Update an env's first observation after a change to its model, if it depends on that."""

    def _can_share(self, single: Single) -> bool:
        """Return whether the threads can step this env as it is."""
        return not has_callbacks()

    def _is_code_edited(self, resetting: bool) -> bool:
        """Return whether an edit to shared code, such as a class, keeps every env off the threads."""
        return has_callbacks()

    # Resets and steps

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset the current envs. `seed` has an entry for each."""
        check_reset_options(options)
        if self._is_code_edited(resetting=True):
            self._detach_current()
        each = self.batch.each()
        seeds = {env_id: self.batch.take(seed, row) for env_id, row in each}
        infos: Info = {}
        for env_id in [env_id for env_id in seeds if env_id in self._detached]:
            own = self._detached[env_id]
            self._observations[env_id], infos[env_id] = self._in_env(
                env_id, own.reset, seed=seeds.pop(env_id)
            )
            self._rejoin_if_possible(env_id)
        for env_id, own_seed in seeds.items():
            if own_seed is not None:
                self._generators[env_id] = seeding.np_random(own_seed)
        if seeds:
            with self.batch.select(np.array(list(seeds))):
                infos |= self._reset_shared(list(seeds.values()))
        return self._current_observation(), {env_id: info for env_id, info in infos.items() if info}

    def _step_many(self, action: Floats, count: ArrayLike = 1) -> Step:
        """Hold each current env's action for `count` steps, or until its episode ends."""
        if self._is_code_edited(resetting=False):
            self._detach_current()
        return self._step_with_detached(action, count) if self._detached else self._step_shared(action, count)

    step = _step_many

    def _step_with_detached(self, action: Floats, count: ArrayLike) -> Step:
        """Step the shared envs among the current ones together, then the detached ones in turn."""
        current, shape = self.batch.env_ids, self.batch.shape
        actions, counts = np.zeros(shape + action.shape[-1:]), np.zeros(shape, np.int64)
        actions[current], counts[current] = action, count
        rewards, ends, left_out = np.zeros(shape), np.zeros((2, *shape), bool), np.zeros(shape, np.int64)
        infos: Info = {}
        env_ids = [env_id for env_id, _ in self.batch.each()]
        if shared := [env_id for env_id in env_ids if env_id not in self._detached]:
            with self.batch.select(np.array(shared)):
                result = self._step_shared(actions[shared], counts[shared])
            _, rewards[shared], ends[0, shared], ends[1, shared], infos = result
            left_out[shared] = 0 if self._steps_left_out is None else self._steps_left_out
        for env_id in env_ids:
            if own := self._detached.get(env_id):
                result = self._in_env(env_id, own.repeat_step, actions[env_id], counts[env_id])
                self._observations[env_id], rewards[env_id], ends[0, env_id], ends[1, env_id], info = result
                left_out[env_id] = own._steps_left_out or 0
                infos |= {env_id: info} if info else {}
        self._steps_left_out = left_out[current]
        return self._current_observation(), rewards[current], ends[0, current], ends[1, current], infos

    def _current_observation(self) -> Any:
        return self._observations[self.batch.env_ids].copy()

    def _in_env(
        self, env_id: int, function: Callable[..., Any], *arguments: object, **keywords: object
    ) -> Any:
        """Call a function for one env. If the physics blows up, the error names the env."""
        try:
            return function(*arguments, **keywords)
        except PhysicsError as error:
            raise PhysicsError(f"In {self.batch._describe(env_id)}: {error}") from error

    # Moving an env in and out of a single env

    def _load(self, env_id: int) -> None:
        """Give the shared single env all of an env but its `MjData`, which a reset does not need."""
        self._models.load(env_id)
        self._single._np_random, self._single._np_random_seed = self._generators[env_id]
        self._single.distractions = self._own_distractions.get(env_id)
        self._load_task(env_id)

    def _store(self, env_id: int) -> None:
        """Copy the shared single env to an env."""
        self._models.store(env_id)
        mujoco.mj_copyData(self._sims.datas[env_id], self._sims.model, self._single.sims.datas[0])
        self._store_task(env_id)

    def _single_for(self, env_id: int) -> Single:
        """Return a single env in the state of an env: its own, or the shared one."""
        if env_id in self._detached:
            return self._detached[env_id]
        self._load(env_id)
        mujoco.mj_copyData(self._single.sims.datas[0], self._sims.model, self._sims.datas[env_id])
        return self._single

    def _detach(self, env_id: int, source: Single | None = None) -> Single:
        """Return an env's own single env. A new one takes the state of `source`, by default the env's."""
        if env_id not in self._detached:
            with without_callbacks():
                own = self._make_single()
            own.renderer, own._render_spec = self._single.renderer, self._single._render_spec
            own._np_random, own._np_random_seed = self._generators[env_id]
            own.distractions = self._own_distractions.get(env_id)
            _copy_state(own, source or self._single_for(env_id))
            self._detached[env_id] = own
        return self._detached[env_id]

    def _detach_current(self) -> None:
        for env_id, _ in self.batch.each():
            self._detach(env_id)

    def _rejoin_if_possible(self, env_id: int) -> None:
        """Put a detached env back on the threads, if they can step it again."""
        own = self._detached[env_id]
        if env_id not in self._has_own_attributes and self._can_share(own):
            del self._detached[env_id]
            self._generators[env_id] = own.np_random, own.np_random_seed
            self._load(env_id)
            _copy_state(self._single, own)
            self._store(env_id)

    # One env at a time: the current env, of which there must be one

    def _current_single(self) -> Single:
        return self._single_for(self.batch.env_ids)

    def state_dict(self) -> dict[str, Any]:
        return self._current_single().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Set the current env's state."""
        env_id, single = self.batch.env_ids, self._current_single()
        single.load_state_dict(state)
        self._observations[env_id] = single._current_observation()
        if env_id in self._detached:
            self._rejoin_if_possible(env_id)
        else:
            self._store_or_detach(env_id)

    def _store_or_detach(self, env_id: int) -> None:
        """Make the shared single env's state that of an env, on the threads if they can step it."""
        if self._can_share(self._single):
            self._store(env_id)
        else:
            self._detach(env_id, self._single)
            self._single.model_changes.write({})  # the other envs share this model

    @contextlib.contextmanager
    def as_single(self, assigned: str | None = None) -> Iterator[Single]:
        """Give the current env as a single env, for a `with` block. What the block changes in it stays.

        `assigned` is the dotted name of an attribute that the block sets.
        """
        env_id = self.batch.env_ids
        if assigned and not self._each_env_has_its_own(assigned):
            self._detach(env_id)
            self._has_own_attributes.add(env_id)
        single = self._single_for(env_id)
        try:
            yield single
        finally:
            if single is self._single:
                if single.mj_model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
                    apply_pending_edits(single.physics)  # dm_control's step would, and the threads' does not
                self._store_or_detach(env_id)

    def _each_env_has_its_own(self, name: str) -> bool:
        """Return whether `_store` keeps an attribute, so that it can be set in the shared single env."""
        owner, _, member = name.rpartition(".")
        if owner == "task":
            return not member.startswith("__")
        field = name.removeprefix("physics.model.")
        return owner == "physics.data" or (field != name and field in self._single.model_changes.fields)

    @property
    def physics(self) -> Physics:
        """A copy of the current env's `Physics`, as a worker process would give."""
        return self._current_single().physics.copy()

    @property
    def np_random(self) -> np.random.Generator:
        own = self._detached.get(self.batch.env_ids)
        generator: np.random.Generator = own.np_random if own else self._generators[self.batch.env_ids][0]
        return generator

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._generators[self.batch.env_ids] = generator, -1
        if own := self._detached.get(self.batch.env_ids):
            own.np_random = generator

    @property
    def np_random_seed(self) -> int:
        own = self._detached.get(self.batch.env_ids)
        return int(own.np_random_seed if own else self._generators[self.batch.env_ids][1])

    def is_single_attribute(self, name: str) -> bool:
        """Return whether a name is public in the current env's single env, and not the batch's own."""
        if name.startswith("_") or name in vars(self) or (hasattr(type(self), name) and name != "physics"):
            return False
        return isinstance(self.batch.env_ids, int) and hasattr(self._single, name)

    def __getattr__(self, name: str) -> Any:
        """Return a copy of an attribute of the current env, such as `task`, or one of its methods."""
        if not self.is_single_attribute(name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        env_id = self.batch.env_ids
        if not callable(value := getattr(self._single_for(env_id), name)):
            return copy.deepcopy(value)

        def call(*arguments: object, **keywords: object) -> Any:
            with self.batch.select(env_id), self.as_single() as single:
                return copy.deepcopy(getattr(single, name)(*arguments, **keywords))

        return call

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Set an attribute. One of a single env's, such as `task`, is set in the current env alone."""
        if name == "physics" or not self.is_single_attribute(name):
            return super().set_wrapper_attr(name, value, force=force)
        with self.as_single(name) as single:
            setattr(single, name, copy.deepcopy(value))
        return True

    # Randomized models

    @property
    def model_changes(self) -> ModelChanges:
        return self._single.model_changes

    def model_fields(self, env_id: EnvId, names: Collection[str]) -> Mapping[str, NDArray[Any]]:
        own = self._detached.get(env_id)
        return own.model_changes.fields if own else self._models.fields_of(env_id, names)

    def change_first_model(
        self, env_id: EnvId, change: Callable[[MujocoCameras], None], observation: Any
    ) -> Any:
        if own := self._detached.get(env_id):
            self._observations[env_id] = self._in_env(env_id, own.change_first_model, (), change, observation)
        else:
            change(self._single_for(env_id))
            self._in_env(env_id, self._single.follow_changed_model)
            self._store(env_id)
            self._observe_start_again(env_id)
        return self._observations[env_id].copy()

    # Rendering

    def set_up_distractions(self, settings: DistractionSettings) -> "Distractions":
        from envwrap.backends.mujoco.distractions.state import Distractions

        self.distractions = Distractions(settings, self._single.floor_alpha, self._sims)
        self._own_distractions = {env_id: self.distractions.of_env(env_id) for env_id, _ in self.batch.each()}
        return self.distractions

    def set_up_rendering(self, renderer: str, camera: CameraId, size: tuple[int, int]) -> None:
        for single in (self._single, *self._detached.values()):
            single.set_up_rendering(renderer, camera, size)

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        if render_spec not in self._renderers:
            self._renderers[render_spec] = FastRenderer(
                self._sims,
                self._single.by_index(render_spec),
                {},
            )

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        """Render the current envs: on the threads, or in turn once any env is detached."""
        self.prepare_rendering(render_spec)
        draw, distractions = self._renderers[render_spec].rgb, self.distractions
        (images,) = self._render_each(
            lambda: (distractions.rgb(draw, render_spec.channels_last) if distractions else draw(),),
            lambda own: (own.render_rgb(render_spec),),
        )
        return images

    def render_geometry(self, render_spec: RenderSpec) -> DepthAndSegmentation:
        self.prepare_rendering(render_spec)
        edit = self.distractions.camera_edit if self.distractions else None
        depth, segmentation = self._render_each(
            lambda: self._renderers[render_spec].depth_and_segmentation(edit),
            lambda own: own.render_geometry(render_spec),
        )
        return depth, segmentation

    def _render_each(self, shared: Callable[[], _Images], detached: Callable[[Single], _Images]) -> _Images:
        """Return images of the current envs: from `shared()` on the threads, or from `detached(single)`."""
        if not self._detached:
            return shared()
        images = []
        for env_id, _ in self.batch.each():
            own = self._detached.get(env_id)
            with self.batch.select(env_id):
                images.append(detached(own) if own else shared())
        return tuple(map(np.stack, zip(*images, strict=True))) if self.batch._call_shape() else images[0]

    def render(self) -> Any:
        return self._current_single().render()

    def draw(self, *arguments: Any, **keywords: Any) -> NDArray[Any]:
        return self._current_single().draw(*arguments, **keywords)

    def __str__(self) -> str:
        return str(self._single)


def _copy_state(target: MujocoSimulator, source: MujocoSimulator) -> None:
    """Give one single env the state of another, down to all that MuJoCo has computed from it."""
    target.load_state_dict(source.state_dict())
    mujoco.mj_copyData(target.sims.datas[0], target.sims.model, source.sims.datas[0])
