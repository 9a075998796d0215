"""Every use of dm_control's private API. Importing this module does not import dm_control.

If a private attribute is gone, reading or writing it raises an error that names the installed versions.
"""

import contextlib
import importlib
import math
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from envwrap.render.mujoco.versions import version_error

# dm_control has no type information, so these names only tell the reader.
Physics: TypeAlias = Any
Environment: TypeAlias = Any  # the suite's or Composer's
Task: TypeAlias = Any  # the suite's or Composer's
Observable: TypeAlias = Any

GL_MODULE = "dm_control._render"
"""The module that chooses a GL backend when it is imported."""

_GL_CONTEXTS = {
    "egl": ("pyopengl.egl_renderer", "EGLContext"),
    "osmesa": ("pyopengl.osmesa_renderer", "OSMesaContext"),
    "glfw": ("glfw_renderer", "GLFWContext"),
}
_COUNTERS = ("_step_count", "_reset_next_step")  # snapshots store them under these names


def _read(owner: object, name: str) -> Any:
    """Return an attribute, or raise a `version_error` if it is gone."""
    if not hasattr(owner, name):
        raise version_error(f"dm_control's {type(owner).__name__} has no {name}")
    return getattr(owner, name)


def _write(owner: object, name: str, value: object) -> None:
    """Replace an attribute. If it were gone, a plain assignment would succeed and have no effect."""
    _read(owner, name)
    setattr(owner, name, value)


def check_arrays(wrapper: types.ModuleType) -> None:
    """Raise AttributeError unless MuJoCo has each array that `dm_control.mujoco.wrapper` was generated with.

    dm_control looks them all up whenever it builds a `Physics`.
    """
    for kind in (wrapper.MjModel, wrapper.MjData):
        for name in wrapper.mjbindings.sizes.array_sizes[kind.__name__.lower()]:
            getattr(kind, name)


# OpenGL


def replace_gl_context_factory(factory: Callable[..., object]) -> None:
    """Make every `Physics` of this process get its GL context from `factory(max_width, max_height)`."""
    _write(importlib.import_module(GL_MODULE), "Renderer", factory)


def gl_context_class(backend: str) -> Any:
    """Import and return dm_control's class of contexts for a GL backend."""
    module, name = _GL_CONTEXTS[backend]
    return _read(importlib.import_module(f"{GL_MODULE}.{module}"), name)


def has_gl_context(physics: Physics) -> bool:
    """Return whether `physics` has a GL context. Reading `physics.contexts` would make one."""
    return bool(_read(physics, "_contexts"))


def reclaim_gl_context(physics: Physics) -> None:
    """Make the GL context current. dm_control assumes that no other library has made its own so."""
    context = physics.contexts.gl
    with context.make_current() as gl:
        gl.call(_read(context, "_platform_make_current"))


def free_gl_context(physics: Physics) -> None:
    if has_gl_context(physics):
        _read(physics, "_free_rendering_contexts")()


@contextlib.contextmanager
def without_new_gl_context(physics: Physics) -> Iterator[None]:
    """Keep `physics.contexts` from making a context. Tasks with terrain read it at each reset."""
    _write(physics, "_make_rendering_contexts", lambda: None)
    try:
        yield
    finally:
        del physics._make_rendering_contexts


# Environments


def physics_of(env: Environment) -> Physics:
    """Return an env's `Physics` itself. Composer gives a weak proxy, whose bound methods lead to it."""
    return env.physics.forward.__self__


def step_settings(physics: Physics) -> tuple[object, ...]:
    """Return what decides how `physics.step` works: its data, its order of stages, and whether it raises."""
    return physics.data.ptr, physics.legacy_step, _read(physics, "_warnings_cause_exception")


def step_limit(env: Environment) -> int | None:
    """Return the time limit in steps of a `control.Environment`. Any other dm_env env gives None."""
    limit = getattr(env, "_step_limit", math.inf)
    return math.ceil(limit) if math.isfinite(limit) else None


def episode_counters(env: Environment) -> dict[str, int] | None:
    """Return how far a plain `control.Environment` is in its episode. Any other env gives None."""
    own = vars(env)
    return {name: own[name] for name in _COUNTERS} if all(name in own for name in _COUNTERS) else None


def set_episode_counters(env: Environment, counters: Mapping[str, int]) -> None:
    for name in _COUNTERS:
        _write(env, name, counters[name])


def observe_start_again(env: Environment) -> Any:
    """Return an episode's first observation anew, from Composer's environment or from a plain one."""
    if episode_counters(env) is not None:
        weigh_again(env.task, env.physics)
        observation = env.task.get_observation(env.physics)
        flatten = importlib.import_module("dm_control.rl.control").flatten_observation
        return flatten(observation) if _read(env, "_flat_observation") else observation
    if "_observation_updater" not in vars(env):
        raise ValueError(
            f"randomize needs dm_control's own environment, not a {type(env).__name__} around it."
        )
    env._observation_updater.reset(env.physics, env.random_state)
    return env._observation_updater.get_observation()


def cancel_auto_reset(env: Environment) -> None:
    """Make the next `step` go on with the episode, even if the last one ended it."""
    _write(env, "_reset_next_step", False)


# Tasks


def private_name(name: str) -> str:
    """Return the attribute in which a suite task keeps an argument or a measurement."""
    return f"_{name}"


def task_setting(task: Task, name: str) -> float:
    """Return an argument that a suite task was built with, such as "move_speed". A bool gives 0 or 1."""
    return float(_read(task, private_name(name)))


def task_measurement(task: Task, name: str) -> ArrayLike:
    """Return what a suite task measured at its reset, such as the dog's "stand_height"."""
    measured: ArrayLike = _read(task, private_name(name))
    return measured


def weigh_again(task: Task, physics: Physics) -> None:
    """Update the weight that the dog's tasks measure at their reset, after a change to the model."""
    if type(task).__module__ == "dm_control.suite.dog":
        mass = physics.named.model.body_subtreemass["torso"]
        _write(task, "_body_weight", -physics.model.opt.gravity[2] * mass)


def task_attributes(task: Task) -> dict[str, Any]:
    """Return a suite task's attributes, without its random generator."""
    return {name: value for name, value in vars(task).items() if name != "_random"}


def set_task_random(task: Task, random: np.random.RandomState) -> None:
    _write(task, "_random", random)


def camera_name(camera: Observable) -> str:
    """Return the name in the compiled model of the camera that an `MJCFCamera` observes."""
    return str(_read(camera, "_mjcf_element").full_identifier)


def set_maze(arena: object, maze: object) -> None:
    _write(arena, "_maze", maze)


def reach_prop(task: Task) -> Any:
    """Return the entity that a manipulation `Reach` task reaches for."""
    return _read(task, "_prop")


def set_prop_position(task: Task, distribution: object) -> None:
    """Set the distribution from which a manipulation `Reach` task samples its prop's position."""
    _write(_read(task, "_prop_placer"), "_position", distribution)


def task_of_example(example: types.FunctionType) -> Task:
    """Return the task of one of the locomotion examples, which themselves return an environment.

    Building that would render the walker's camera with OpenGL. So a copy of the function runs, in which
    `composer.Environment` just returns its task.
    """
    if "composer" not in example.__code__.co_names:
        raise version_error(f"dm_control's {example.__name__} does not call composer.Environment")
    composer = types.SimpleNamespace(Environment=lambda task, **_: task)
    return types.FunctionType(example.__code__, {**example.__globals__, "composer": composer})(None)
