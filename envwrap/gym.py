"""Importing this tells Gymnasium of every task: `gymnasium.make("envwrap.gym:dmc_walker_walk-v0")`."""

from typing import Any

import gymnasium

import envwrap
from envwrap import registry
from envwrap.backends.catalog import aliases, built_in_tasks
from envwrap.core.checks import unknown_name_error


def _check_render_mode(render_mode: str | None) -> None:
    if render_mode not in (None, "rgb_array"):
        raise unknown_name_error("render_mode", render_mode, ["rgb_array"])


def make(name: str, render_mode: str | None = None, **options: Any) -> Any:
    _check_render_mode(render_mode)
    return envwrap.make(name, **options)


def make_vec(name: str, num_envs: int, render_mode: str | None = None, **options: Any) -> Any:
    _check_render_mode(render_mode)
    return envwrap.make_vec(name, num_envs, **options)


# With this, Gymnasium adds its own wrappers for render_mode="human" and "rgb_array_list".
make.metadata = {"render_modes": ["rgb_array"]}  # type: ignore[attr-defined]


def _announce(name: str) -> None:
    if f"{name}-v0" not in gymnasium.registry:
        gymnasium.register(
            f"{name}-v0",
            entry_point=f"{__name__}:make",
            vector_entry_point=f"{__name__}:make_vec",
            kwargs={"name": name},
            order_enforce=False,
            disable_env_checker=True,
        )


for _name in [*registry.names(), *built_in_tasks(), *aliases()]:
    _announce(_name)
registry.listeners.append(_announce)
