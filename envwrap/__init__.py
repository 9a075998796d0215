"""Exact, fast RL environments: one wrapper stack, pixels without a GPU, and a recorder."""

# tqdm imports any package of this name, so importing it must load nothing, not even `typing`.
TYPE_CHECKING = False

__version__ = "0.2.1"

_NAMES_BY_MODULE = {
    "api": ("expert", "make", "make_vec", "recipe", "restore", "snapshot", "wrap"),
    "core.errors": ("DemonstrationError", "PhysicsError", "ShortfallError"),
    "data.formats.registry": ("register_format",),
    "data.loading": ("load",),
    "registry": ("names", "register", "register_wrapper"),
    "render.mujoco.gl.switch": ("replace_gl",),
    "render.mujoco.renderer": ("Renderer",),
    "run.collect.collection": ("collect",),
    "run.convert": ("convert",),
    "run.embed_dataset": ("embed_dataset",),
    "run.evaluate.evaluation": ("evaluate",),
    "run.replay.dataset": ("replay",),
}
_HOMES = {name: f"envwrap.{module}" for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBPACKAGES = ("compat", "data", "embed", "wrappers")

__all__ = [
    "DemonstrationError",
    "PhysicsError",
    "Renderer",
    "ShortfallError",
    "collect",
    "compat",
    "convert",
    "data",
    "embed",
    "embed_dataset",
    "evaluate",
    "expert",
    "load",
    "make",
    "make_vec",
    "names",
    "recipe",
    "register",
    "register_format",
    "register_wrapper",
    "replace_gl",
    "replay",
    "restore",
    "snapshot",
    "wrap",
    "wrappers",
]

if TYPE_CHECKING:
    from envwrap import compat, data, embed, wrappers
    from envwrap.api import expert, make, make_vec, recipe, restore, snapshot, wrap
    from envwrap.core.errors import DemonstrationError, PhysicsError, ShortfallError
    from envwrap.data.formats.registry import register_format
    from envwrap.data.loading import load
    from envwrap.registry import names, register, register_wrapper
    from envwrap.render.mujoco.gl.switch import replace_gl
    from envwrap.render.mujoco.renderer import Renderer
    from envwrap.run.collect.collection import collect
    from envwrap.run.convert import convert
    from envwrap.run.embed_dataset import embed_dataset
    from envwrap.run.evaluate.evaluation import evaluate
    from envwrap.run.replay.dataset import replay
else:

    def __getattr__(name: str) -> object:
        if name == "envwrap":
            # tqdm runs `from envwrap import envwrap`, meaning another project, and catches only this error.
            raise ModuleNotFoundError("No module named 'envwrap.envwrap'", name="envwrap.envwrap")
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'envwrap' has no attribute {name!r}")
        if name not in ("Renderer", "replace_gl"):
            import_module("envwrap.core.full_install")
        if name in _SUBPACKAGES:
            return import_module(f"envwrap.{name}")
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
