"""Every use of Numba's and llvmlite's private API, checked as this module loads.

To support a new version of either, make this module work with it, and raise the cap here and in setup.cfg.
"""

import contextlib
import contextvars
import gc
import hashlib
import pickle
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import llvmlite
import numba
from llvmlite import ir
from numba import types

from envwrap.core.interrupts import HeldInterrupts, resend_dropped_interrupts

SUPPORTED = ("numba>=0.68,<0.69", "llvmlite>=0.50,<0.51")

Context: TypeAlias = Any
"""Numba's context for typing a function, or for emitting its instructions."""
Signature: TypeAlias = Any
"""The Numba types of a call: `args` and `return_type`."""
Translation: TypeAlias = Any
"""A function as LLVM instructions, with its `signature`."""

_held: contextvars.ContextVar[HeldInterrupts] = contextvars.ContextVar("held")  # while a kernel is compiled


def _require(name: str, *members: str) -> Any:
    """Return the object called `name`, and raise ImportError if it or one of its `members` is missing.

    Members that are only overridden or assigned are listed too, since a rename of those would be silent.
    """
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise _version_error(name) from error
    constructor = getattr(found.__init__, "__code__", None)
    for member in members:
        if not hasattr(found, member) and not (constructor and member in constructor.co_names):
            raise _version_error(f"{name}.{member}")
    return found


def _version_error(missing: str) -> ImportError:
    return ImportError(
        f"envwrap needs {missing}, which numba {numba.__version__} with llvmlite {llvmlite.__version__} "
        f'lacks. Install the supported versions: pip install "{SUPPORTED[0]}" "{SUPPORTED[1]}"'
    )


cgutils = _require(
    "numba.core.cgutils",
    "alloca_once",
    "alloca_once_value",
    "get_or_insert_function",
    "make_anonymous_struct",
    "pack_array",
)
_compiler = _require("numba.core.compiler", "compile_extra")
_Compiler: Any = _require("numba.core.compiler:CompilerBase", "define_pipelines", "state")
_Passes = _require("numba.core.compiler:DefaultPassBuilder", "define_nopython_pipeline")
_Flags = _require("numba.core.compiler:Flags", "no_compile", "no_cpython_wrapper", "no_cfunc_wrapper", "nrt")
_cpu = _require("numba.core.registry:cpu_target", "typing_context", "target_context")
_require(
    "numba.core.base:BaseContext",
    "add_linking_libs",
    "call_internal_no_propagate",
    "get_abi_sizeof",
    "insert_const_string",
)
_Lower = _require("numba.core.lowering:BaseLower")
_require("numba.core.codegen:JITCPUCodegen", "magic_tuple")
_Library: Any = _require(
    "numba.core.codegen:JITCodeLibrary", "_optimize_final_module", "_finalize_final_module"
)
_CFunc = _require("numba.core.ccallback:CFunc", "_cache")
_CacheFile: Any = _require(
    "numba.core.caching:IndexDataCacheFile", "load", "save", "_load_index", "_data_name", "_dump"
)
_CacheLocator: Any = _require("numba.core.caching:InTreeCacheLocator", "ensure_cache_path")
_CacheImpl: Any = _require("numba.core.caching:CompileResultCacheImpl", "_locator_classes", "filename_base")
_FunctionCache: Any = _require(
    "numba.core.caching:FunctionCache",
    "_impl",
    "_cache_file",
    "_index_key",
    "_guard_against_spurious_io_errors",
)
_templates = _require("numba.core.typing.templates", "AttributeTemplate", "infer_getattr")
_lowering = _require("numba.core.imputils", "lower_getattr_generic", "lower_setattr_generic")
_Store: Any = _require("llvmlite.ir:StoreInstr", "descr")


def declare_attributes(
    owner: types.Type | type[types.Type],
    type_of: Callable[[Any, str], types.Type | None],
    read: Callable[..., ir.Value],
    write: Callable[..., None] | None = None,
) -> None:
    """Give values of a Numba type attributes in compiled code.

    `type_of(owner, name)` returns an attribute's type, or None if there is no such attribute. `read` and
    `write` emit the instructions.
    """
    members = {"key": owner, "generic_resolve": staticmethod(type_of)}
    _templates.infer_getattr(type("Attributes", (_templates.AttributeTemplate,), members))
    _lowering.lower_getattr_generic(owner)(read)
    if write:
        _lowering.lower_setattr_generic(owner)(write)


class VolatileStore(_Store):
    """An LLVM store that the optimiser must leave as it is. llvmlite has no option for one."""

    def descr(self, parts: list[str]) -> None:
        super().descr(parts)
        parts[-1] = parts[-1].replace("store", "store volatile", 1)


class _UnoptimisedLibrary(_Library):
    """Holds a function's LLVM instructions, without optimising them or making machine code."""

    def _optimize_final_module(self) -> None:
        """Leave the optimising to the kernel that links this library."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(_Compiler):
    """Numba's compiler without its slow passes for closures and arrays, which helpers do not use."""

    def define_pipelines(self) -> list[Any]:
        pipeline = _Passes.define_nopython_pipeline(self.state)
        unused = ("inline_closure_likes", "inline_overloads", "nopython_rewrites")
        pipeline.passes = [entry for entry in pipeline.passes if entry[0].name() not in unused]
        pipeline.finalize()
        return [pipeline]


def translate(function: Callable[..., Any], arguments: Sequence[types.Type], inline: bool) -> Translation:
    """Turn a Python function into LLVM instructions, for arguments of the given types."""
    if held := _held.get(None):
        held.let_through()  # or Ctrl-C would wait for the whole kernel
    flags = _Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
    typing, target = _cpu.typing_context, _cpu.target_context
    library = _UnoptimisedLibrary(target.codegen(), function.__name__)
    return _compiler.compile_extra(
        typing, target, function, arguments, None, flags, {}, library, _HelperCompiler
    )


def emit_call(context: Context, builder: ir.IRBuilder, called: Translation, args: list[ir.Value]) -> ir.Value:
    """Emit a call of a translated function, with no check for exceptions, and return its result."""
    context.add_linking_libs([called.library])
    return context.call_internal_no_propagate(builder, called.fndesc, called.signature, args)[1]


def line_being_compiled() -> str:
    """Return the file and the line whose instructions are being emitted."""
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe()))
    place = next(caller for caller in callers if isinstance(caller, _Lower)).loc
    return f"{place.filename}:{place.line}"


class _VerifiedCacheFile(_CacheFile):
    """Numba's index and code files. A damaged one counts as missing, and is written again."""

    def save(self, key: object, data: object) -> None:
        pickled = self._dump((key, data))
        super().save(key, (hashlib.sha256(pickled).digest(), pickled))

    def load(self, key: object) -> object:
        """Return the code, or None. Without the digest, damaged machine code would be run."""
        with contextlib.suppress(Exception):  # a damaged pickle can raise nearly anything
            digest, pickled = super().load(key)
            if hashlib.sha256(pickled).digest() == digest:
                saved_key, data = pickle.loads(pickled)
                return data if saved_key == key else None  # another machine may have taken the file's name
        return None

    def _load_index(self) -> dict[object, str]:
        """Return the name of each key's file, less any entry that `save` would not have made."""
        with contextlib.suppress(Exception):
            names = super()._load_index()
            known = {self._data_name(number + 1) for number in range(len(names))}
            return {key: name for key, name in names.items() if name in known}
        return {}


class _ReadOnlyLocator(_CacheLocator):
    """Finds a cache that cannot be written, such as one in a container's image. Numba would ignore it."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheFolders(_CacheImpl):
    """Looks for a cache in Numba's usual folders, and last in a read-only one."""

    _locator_classes = (*_CacheImpl._locator_classes, _ReadOnlyLocator)


class _StampedCache(_FunctionCache):
    """A function's machine code on disk, which is used only while `stamp` stays the same.

    Numba's own cache watches only the function's file, so it would keep an edited helper's old behaviour.
    """

    _impl_class = _CacheFolders

    def __init__(self, function: Callable[..., Any], stamp: str, title: str) -> None:
        super().__init__(function)
        # In the name, since Numba writes its index before the code: a failed write would revive older code.
        self._cache_file = _VerifiedCacheFile(self.cache_path, f"{self._impl.filename_base}.{stamp}", stamp)
        self._title = title

    def _index_key(self, signature: Signature, codegen: Any) -> object:
        return codegen.magic_tuple()  # the kind of processor; the stamp covers all else

    def load_overload(self, signature: Signature, context: Context) -> object:
        """Return the cached code, or announce that it must be compiled and return None."""
        found = super().load_overload(signature, context)
        if found is None and self._title:
            outlook = "later runs read it from a cache"
            if isinstance(self._impl.locator, _ReadOnlyLocator):
                outlook = "no folder can be written to keep it, so set NUMBA_CACHE_DIR to one"
            print(f"envwrap: compiling {self._title}; {outlook}", file=sys.stderr)
        return found

    def _guard_against_spurious_io_errors(self) -> contextlib.suppress:
        return contextlib.suppress(OSError)  # a read-only or full disk only costs compiling again


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Pause Python's collector. Numba keeps most of what it makes, so looking for garbage only costs time."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def compile_c_function(
    function: Callable[..., Any],
    signature: Signature,
    stamp: str,
    title: str,
    entry: Callable[..., Any] | None = None,
) -> Any:
    """Return what `numba.cfunc` would, read from the cache if that holds code with this `stamp`.

    An `entry` is compiled in the function's place, and is cached beside the function's file.
    """
    compiled = _CFunc(
        entry or function, signature, {}, {"nopython": True, "error_model": "numpy", "_nrt": False}
    )
    compiled._cache = _StampedCache(function, stamp, title)
    resend_dropped_interrupts()  # llvmlite's objects have finalisers
    # LLVM calls back into Python to store and fetch machine code, and an interrupt there would lose it.
    context, held = contextvars.copy_context(), HeldInterrupts()
    context.run(_held.set, held)
    with held, _no_garbage_collection():
        context.run(compiled.compile)
    return compiled
