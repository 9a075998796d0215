"""Kernels: functions compiled with a C signature, which are cached on disk and run without the GIL."""

import ctypes
import functools
import hashlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from envwrap.jit import checked
from envwrap.jit.functions import declare_callable, modules_with_helpers
from envwrap.jit.numba_internals import Context, Signature, cgutils, compile_c_function, emit_call, translate
from envwrap.jit.structs import CType, Pointer, Struct, numba_type

Ptr: TypeAlias = Any
"""In compiled code, a pointer to numbers or to a `Struct`."""

# An import at the top level of a module: what follows "from", if anything, and what follows "import".
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@dataclass(eq=False)
class Kernel:
    """A function with a C signature, compiled or read from the cache at first use. `kernel` makes one."""

    function: Callable[..., Any]
    arguments: Sequence[CType]
    result: CType | None
    version: str
    title: str

    @functools.cached_property
    def compiled(self) -> Any:
        """Numba's object for the machine code, which must be kept for as long as its address is used."""
        inputs = f"{self.version} {numba.__version__} {_source_digest(self.function.__module__)}"
        stamp = hashlib.sha256(inputs.encode()).hexdigest()[:16]
        arguments, result = tuple(map(numba_type, self.arguments)), numba_type(self.result)
        if not checked.ENABLED:
            return compile_c_function(self.function, (arguments, result), stamp, self.title)
        pairs = zip(self.arguments, arguments, strict=True)
        in_c = tuple(types.voidptr if isinstance(given, Pointer | Struct) else own for given, own in pairs)
        entry = _checked_entry(self.function, arguments, result)
        title = self.title and f"{self.title} with checks"
        return compile_c_function(self.function, (in_c, result), f"{stamp}.checked", title, entry)

    @functools.cached_property
    def address(self) -> int:
        return int(self.compiled.address)

    @functools.cached_property
    def call(self) -> Callable[..., None]:
        """The kernel as a Python function, if it takes only addresses and `np.intp`, and returns nothing."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(self.arguments))(self.address)


def kernel(
    *arguments: CType, result: CType | None = None, version: str = "", title: str = ""
) -> Callable[[Callable[..., Any]], Kernel]:
    """Return a decorator that makes a function a `Kernel` with these types of arguments and result.

    The cache is outdated by a new `version`, or by an edit to the function's module or to one that it imports
    (see `_source_digest`). If there is a `title`, it is announced while the kernel is compiled.
    """
    return lambda function: Kernel(function, arguments, result, version, title)


def _checked_entry(
    function: Callable[..., Any], arguments: Sequence[types.Type], result: types.Type
) -> Callable[..., Any]:
    """Return a function that takes C's plain pointers, finds their bounds, and calls `function`."""
    names = list(inspect.signature(function).parameters)

    def lower(context: Context, builder: ir.IRBuilder, _: Signature, args: list[ir.Value]) -> ir.Value:
        called = translate(function, arguments, inline=True)
        given = zip(args, arguments, names, strict=True)
        bounded = [checked.from_memory(context, builder, *each) for each in given]
        value = emit_call(context, builder, called, bounded)
        return context.cast(builder, value, called.signature.return_type, result)

    def call() -> None: ...

    declare_callable(call, names, lambda _: result, lower)
    # Numba's C functions take no *args.
    listed = ", ".join(f"argument_{index}" for index in range(len(names)))
    entry: Callable[..., Any] = eval(f"lambda {listed}: call({listed})", {"call": call, "__name__": __name__})
    entry.__qualname__ = f"{function.__module__}.{function.__qualname__}"  # for a symbol of its own
    return entry


def _source_digest(module: str) -> str:
    """Return a digest of a module's source, of this one's, and of all that they import, directly or not.

    Imports are followed into the module's own package, into envwrap, and to any module that defines a helper.
    """
    packages = {"envwrap", module.partition(".")[0]}
    digests: dict[str, str] = {}
    pending = [module, __name__]  # this module and its imports decide how any kernel is compiled
    while pending:
        name = pending.pop()
        if name not in digests and (name.partition(".")[0] in packages or name in modules_with_helpers):
            digests[name], imported = _read_module(name)
            pending += imported
    return "".join(digests.values())


@functools.cache
def _read_module(name: str) -> tuple[str, list[str]]:
    """Return the digest of a loaded module's file, and the names of the modules that it imports."""
    module = sys.modules[name]
    source = Path(module.__file__).read_bytes() if module.__file__ else b""  # a namespace package has no file
    imported = []
    for origin, listed in _IMPORT.findall(source.decode(errors="replace")):
        names = re.findall(r"[\w.]+", listed)
        if origin:
            origin = importlib.util.resolve_name(origin, module.__package__)
            names = [origin, *(f"{origin}.{each}" for each in names)]  # each may be a submodule
        imported += [each for each in names if each in sys.modules]
    return hashlib.sha256(source).hexdigest(), imported


def c_function(result: CType | None, name: str = "") -> Any:
    """Return a function through which compiled code calls the C function `name`, of a loaded library.

    With no `name`, its first argument is the address to call. Arguments are not checked, and Python's
    integers are passed as C's `int`.
    """
    result_type = numba_type(result)

    def call(typing: Context, *arguments: types.Type) -> tuple[Signature, Callable[..., ir.Value]]:
        """Return the signature of one call, and the function that emits its instructions."""

        def lower(context: Context, builder: ir.IRBuilder, _: Signature, args: list[ir.Value]) -> ir.Value:
            """Emit the instructions of the call."""
            values = [checked.bare(builder, builder.extract_value(args[0], i)) for i in range(len(arguments))]
            address = None if name else values.pop(0)
            values = [builder.trunc(v, ir.IntType(32)) if v.type == ir.IntType(64) else v for v in values]
            returned = ir.VoidType() if result is None else checked.stored_type(context, result_type)
            prototype = ir.FunctionType(returned, [value.type for value in values])
            if name:
                function = cgutils.get_or_insert_function(builder.module, prototype, name)
            else:
                function = builder.inttoptr(address, prototype.as_pointer())
            value = builder.call(function, values)
            if result is None:
                return context.get_dummy_value()
            return checked.from_memory(context, builder, value, result_type, "a C function's result")

        return result_type(types.StarArgTuple.from_types(arguments)), lower

    return intrinsic(call)
