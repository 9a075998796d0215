"""The one use of CPython's memory: the number that it gives a dict anew at each change (PEP 509)."""

import ctypes
import gc
import sys
from collections.abc import Mapping

HAS_DICT_VERSIONS = sys.implementation.name == "cpython" and sys.version_info < (3, 13)
"""Later versions do not keep the number up to date."""

_VERSION_OFFSET = object.__basicsize__ + ctypes.sizeof(ctypes.c_ssize_t)  # after the header and the length


def dict_version(namespace: Mapping[str, object]) -> ctypes.c_uint64:
    """Return a live view of the version of what `vars` gives for an object, a module or a class."""
    # A class gives only a proxy of its dict.
    owner = namespace if isinstance(namespace, dict) else gc.get_referents(namespace)[0]
    version = ctypes.c_uint64.from_address(id(owner) + _VERSION_OFFSET)
    version.owner = owner  # type: ignore[attr-defined]  # keeps the memory alive
    return version
