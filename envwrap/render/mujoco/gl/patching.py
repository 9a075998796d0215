"""Patching other libraries' modules, whether or not they have been imported yet."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple


def run_normally(run: Callable[[], None]) -> None:
    """Run a module's own code."""
    run()


def skip(run: Callable[[], None]) -> None:
    """Leave out a module's own code, so that it holds only what its patch gives it."""


class Patch(NamedTuple):
    """What to do with one module."""

    apply: Callable[[Any], None]
    """Changes the module, once it is loaded."""

    load: Callable[[Callable[[], None]], None] = run_normally
    """Is given a function that runs the module's own code, if the module is imported later."""


class _PatchingLoader:
    """Loads one module with its own loader, and then patches it."""

    def __init__(self, spec: ModuleSpec, patch: Patch) -> None:
        self._spec, self._patch = spec, patch
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._patch.load(lambda: self._loader.exec_module(module))
        self._patch.apply(module)


class _PatchingFinder:
    """An entry of `sys.meta_path` that gives some modules a `_PatchingLoader`."""

    def __init__(self, patches: Mapping[str, Patch]) -> None:
        self._patches = patches

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._patches:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if spec := finder.find_spec(name, path, target):
                    if spec.loader:  # a plain folder of that name has none
                        spec.loader = _PatchingLoader(spec, self._patches[name])  # type: ignore[assignment]
                    return spec
        return None


def install(patches: Mapping[str, Patch]) -> None:
    """Patch the named modules that are loaded, and the others when they are imported."""
    sys.meta_path.insert(0, _PatchingFinder(patches))
    for name, patch in patches.items():
        if module := sys.modules.get(name):
            patch.apply(module)


def rebind(replacements: Sequence[tuple[object, object]]) -> None:
    """Give each global name that refers to an old object the new one, in every module.

    This reaches the names that `from mujoco import ...` has made. `replacements` has (old, new) pairs.
    """
    by_id = {id(old): new for old, new in replacements}
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module
            names.update({name: by_id[id(old)] for name, old in list(names.items()) if id(old) in by_id})
