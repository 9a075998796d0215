"""Compiling with Numba: C-callable kernels that are cached on disk and run without the GIL."""

import contextlib
import ctypes
import functools
import hashlib
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba import types
from numba.core import caching, cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from envwrap.jit.structs import numba_type

Ptr: TypeAlias = Any
"""In compiled code, a pointer to numbers or to a `Struct`."""

_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False}
_PACKAGE = Path(__file__).parent.parent


class Kernel:
    """A function with a C signature, compiled or read from the cache at first use."""

    def __init__(
        self, function: Callable[..., Any], result: Any, arguments: Sequence[Any], version: str, title: str
    ) -> None:
        self._function = function
        self._signature = (tuple(map(numba_type, arguments)), _result_type(result))
        self._version = version
        self._title = title

    @functools.cached_property
    def compiled(self) -> Any:
        compiled: Any = CFunc(self._function, self._signature, {}, dict(_OPTIONS))
        compiled._cache = _Cache(self._function, self._version, self._title)
        compiled.compile()
        return compiled

    @functools.cached_property
    def address(self) -> int:
        return int(self.compiled.address)

    @functools.cached_property
    def call(self) -> Callable[..., None]:
        """The kernel for Python, when it takes words (addresses, `np.intp`) alone and returns nothing."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(self._signature[0]))(self.address)


def kernel(
    *arguments: Any, result: Any = None, version: str = "", title: str = ""
) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare a `Kernel`. A new `version` outdates the cache; a `title` is announced while compiling."""
    return lambda function: Kernel(function, result, arguments, version, title)


class _ReadOnlyFolder(caching.InTreeCacheLocator):
    """Numba ignores a cache that it cannot write to, such as one that was built into a container's image."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheFolders(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CacheImpl._locator_classes, _ReadOnlyFolder)


class _Cache(caching.FunctionCache):
    """Numba watches only the kernel's own file, which would keep an edited helper's old behaviour."""

    _impl_class = _CacheFolders

    def __init__(self, function: Callable[..., Any], version: str, title: str) -> None:
        super().__init__(function)
        inputs = f"{version} {numba.__version__} {_source_digest(function.__module__)}"
        stamp = hashlib.sha256(inputs.encode()).hexdigest()[:16]
        # In the name, since Numba writes its index before the code: a failed write would revive older code.
        name = f"{self._impl.filename_base}.{stamp}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, stamp)
        self._title = title

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return codegen.magic_tuple()

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = super().load_overload(signature, context)
        if found is None and self._title:
            outlook = (
                "no folder can be written to keep it, so set NUMBA_CACHE_DIR to one"
                if isinstance(self._impl.locator, _ReadOnlyFolder)
                else "later runs read it from a cache"
            )
            print(f"envwrap: compiling {self._title}; {outlook}", file=sys.stderr)
        return found

    def _guard_against_spurious_io_errors(self) -> contextlib.suppress:
        return contextlib.suppress(OSError)  # a read-only or full disk only costs compiling again


@functools.cache
def _source_digest(module: str) -> str:
    """A digest of one of envwrap's modules and of all that it imports from envwrap."""
    source = _PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py").read_bytes()
    imported = re.findall(rb"^from (envwrap\.[\w.]+) import", source, re.MULTILINE)
    digests = "".join(_source_digest(name.decode()) for name in imported)
    return hashlib.sha256(source + digests.encode()).hexdigest()


def _result_type(result: Any) -> Any:
    return types.void if result is None else numba_type(result)


def c_function(result: Any, name: str = "") -> Any:
    """Let compiled code call a loaded library's function, or, with no `name`, `call(address, *arguments)`.

    Nothing is checked. Python's integers are passed as C's `int`.
    """
    result_type = _result_type(result)

    def call(typing: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = list(cgutils.unpack_tuple(builder, args[0], len(arguments)))
            address = None if name else values.pop(0)
            values = [builder.trunc(v, ir.IntType(32)) if v.type == ir.IntType(64) else v for v in values]
            returned = ir.VoidType() if result is None else context.get_value_type(result_type)
            prototype = ir.FunctionType(returned, [value.type for value in values])
            if name:
                function = cgutils.get_or_insert_function(builder.module, prototype, name)
            else:
                function = builder.inttoptr(address, prototype.as_pointer())
            value = builder.call(function, values)
            return context.get_dummy_value() if result is None else value

        return result_type(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(call)
