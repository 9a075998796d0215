"""Importing this registers every task with Gymnasium: `gymnasium.make("envwrap.gym:dmc_walker_walk-v0")`."""

from typing import Any

import gymnasium

import envwrap
import envwrap.core.full_install
from envwrap import registry
from envwrap.backends.catalog import aliases, built_in_tasks
from envwrap.core.checks import check_choice, check_int


def _translate(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return `make`'s options from the keywords that Gymnasium's callers pass."""
    if (render_mode := options.pop("render_mode", None)) is not None:
        check_choice("render_mode", render_mode, ["rgb_array"])
    known = registry.find_task(name).option_names() if "frameskip" in options else None
    if known is not None and "frameskip" not in known:  # TorchRL's GymEnv always passes it
        repeat = options.get("action_repeat")
        repeat = 1 if repeat is None else check_int("action_repeat", repeat)
        options["action_repeat"] = repeat * check_int("frameskip", options.pop("frameskip"))
    return options


def make(name: str, **options: Any) -> Any:
    """The entry point of `gymnasium.make`."""
    return envwrap.make(name, **_translate(name, options))


def make_vec(name: str, num_envs: int, **options: Any) -> Any:
    """The entry point of `gymnasium.make_vec`."""
    return envwrap.make_vec(name, num_envs, **_translate(name, options))


# With this, Gymnasium adds its own wrappers for render_mode="human" and "rgb_array_list".
make.metadata = {"render_modes": ["rgb_array"]}  # type: ignore[attr-defined]


def _register_id(name: str) -> None:
    """Register a task as "<name>-v0", unless Gymnasium has that id."""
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
    _register_id(_name)
registry.listeners.append(_register_id)
