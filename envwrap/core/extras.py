"""Importing optional libraries, with a message that says how to install one that is missing."""

import functools
import importlib.metadata
import importlib.util
import re
from typing import Any

FULL_INSTALL_NEEDED = (
    "This needs the full install, envwrap-rl. Only envwrap-render is installed, which has envwrap.Renderer, "
    "envwrap.replace_gl, `envwrap run` and `envwrap doctor`. In a clone of envwrap, run: pip uninstall "
    "envwrap-render && pip install . (It needs a recent MuJoCo, so an older one is upgraded.)"
)


@functools.cache
def installed_extras() -> dict[str, dict[str, str]]:
    """Return the least version of each library of each extra, from the installed package's metadata."""
    extras: dict[str, dict[str, str]] = {}
    for package in importlib.metadata.distributions(name="envwrap-rl"):
        for line in package.requires or ():
            if found := re.fullmatch(r'([\w.-]+)>=([\w.]+); extra == "(\w+)"', line):
                extras.setdefault(found[3], {})[found[1]] = found[2]
    return extras


@functools.cache
def installed_version(library: str) -> str | None:
    """Return a library's version, or None if it is not installed."""
    return next((found.version for found in importlib.metadata.distributions(name=library)), None)


def is_light_install() -> bool:
    """Return whether only envwrap-render is installed. It has all the files, but few of their libraries."""
    return installed_version("envwrap-rl") is None and installed_version("envwrap-render") is not None


def install_command(extra: str) -> str:
    """Return the pip command for an extra. It names the libraries, so it suits any kind of install."""
    libraries = [f'"{name}>={least}"' for name, least in installed_extras().get(extra, {}).items()]
    return "pip install " + (" ".join(libraries) or f'".[{extra}]"')


def missing_extra_error(need: str, extra: str) -> ImportError:
    """Return the error for a missing library. `need` opens the message, as in "PushT needs pymunk"."""
    return ImportError(f"{need}, from the extra {extra!r}. Run: {install_command(extra)}")


def require_installed(module: str, extra: str) -> None:
    """Raise ImportError if a top-level module is not installed. It imports nothing."""
    if importlib.util.find_spec(module) is None:
        raise missing_extra_error(f"This needs {module}", extra)


def import_optional(module: str, extra: str) -> Any:
    """Import a module of an extra, or raise an ImportError that says how to install it."""
    require_installed(module.partition(".")[0], extra)
    return importlib.import_module(module)
