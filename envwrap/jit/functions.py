"""Functions that only compiled code calls.

`numba.njit` optimises each function and makes machine code for it, again at every level of callers, which
triples the renderer's start-up. These are only translated; the kernel that uses them is optimised once.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

_Function = TypeVar("_Function", bound=Callable[..., Any])


def inline(function: _Function) -> _Function:
    """Compile a function into each of its callers."""
    return _declare(function, force_inline=True)


def noinline(function: _Function) -> _Function:
    """Compile a function once, however many call it."""
    return _declare(function, force_inline=False)


class _Unoptimised(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Left to the kernel that links this library."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _widest(given: Any) -> Any:
    """One type for all widths and constants of a number, so that a function is translated once."""
    if isinstance(given, types.Integer):
        return types.int64
    return types.float64 if isinstance(given, types.Float) else types.unliteral(given)


def declare_callable(
    function: Callable[..., Any], names: list[str], result: Callable[..., Any], lower: Callable[..., Any]
) -> None:
    """Let compiled code call `function`: `result` maps its arguments' types to its own, `lower` emits it."""

    def typer(*given: Any) -> Any:
        return result(given)

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)
    lower_builtin(function, *[types.Any] * len(names))(lower)


def _declare(function: _Function, force_inline: bool) -> _Function:
    @functools.cache
    def translate(*arguments: Any) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", force_inline
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimised(target.codegen(), function.__name__)
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        translated = translate(*map(_widest, signature.args))
        conversions = zip(args, signature.args, translated.signature.args, strict=True)
        values = [context.cast(builder, *conversion) for conversion in conversions]
        context.add_linking_libs([translated.library])
        return context.call_internal_no_propagate(builder, translated.fndesc, translated.signature, values)[1]

    names = list(inspect.signature(function).parameters)
    declare_callable(
        function, names, lambda given: translate(*map(_widest, given)).signature.return_type, lower
    )
    return function
