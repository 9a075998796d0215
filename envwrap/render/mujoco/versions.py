"""The one error for a MuJoCo or dm_control that does not fit. This module imports neither."""

import contextlib
from collections.abc import Iterator

from envwrap.core.extras import installed_version

TESTED_VERSIONS = {"mujoco": "4.2.0", "dm_control": "1.0.54"}


def version_error(reason: str) -> ImportError:
    """Return an error that gives `reason`, both installed versions and the supported ones."""
    installed = " and ".join(
        f"{name} {installed_version(name) or '(not installed)'}" for name in TESTED_VERSIONS
    )
    supported = " ".join(f"{name}=={version}" for name, version in TESTED_VERSIONS.items())
    return ImportError(
        f"envwrap cannot work with {installed}: {reason}. It supports the following versions, and later "
        f"pairs that keep their interfaces. Run: pip install {supported}"
    )


@contextlib.contextmanager
def as_version_error(reason: str) -> Iterator[None]:
    """Turn any exception inside a `with` block into a `version_error`."""
    try:
        yield
    except Exception as error:
        raise version_error(f"{reason} ({type(error).__name__}: {error})") from error
