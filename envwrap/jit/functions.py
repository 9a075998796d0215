"""Helper functions that only compiled code calls.

`numba.njit` optimises each function and makes machine code for it, again at every level of callers, which
triples the renderer's start-up. These helpers are only translated to LLVM instructions. They are optimised
once, as part of the kernel that uses them.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from envwrap.jit import checked
from envwrap.jit.numba_internals import Context, Signature, Translation, emit_call, translate

_Function = TypeVar("_Function", bound=Callable[..., Any])

modules_with_helpers: set[str] = set()
"""The modules that define a helper. An edit to one outdates the cache of each kernel that imports it."""


def inline(function: _Function) -> _Function:
    """Declare a helper whose code is copied into each of its callers."""
    return _declare_helper(function, force_inline=True)


def noinline(function: _Function) -> _Function:
    """Declare a helper that is compiled once, however many call it. LLVM may still inline a small one."""
    return _declare_helper(function, force_inline=False)


def declare_callable(
    function: Callable[..., Any],
    names: list[str],
    result_type: Callable[[Sequence[types.Type]], types.Type],
    lower: Callable[..., ir.Value],
) -> None:
    """Let compiled code call `function`, whose parameters are `names`.

    `result_type` maps the arguments' types to the result's, and `lower` emits the instructions. It gets
    plain pointers, and in the checked mode its `builder.load` and `builder.store` check their bounds.
    """
    _declare(function, names, result_type, checked.with_checks(lower))


def _declare(
    function: Callable[..., Any],
    names: list[str],
    result_type: Callable[[Sequence[types.Type]], types.Type],
    lower: Callable[..., ir.Value],
) -> None:
    def typer(*given: types.Type) -> types.Type:
        return result_type(given)

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)
    lower_builtin(function, *[types.Any] * len(names))(lower)


def _widest_type(given: types.Type) -> types.Type:
    """Return one type for all widths and constants of a number, so that a helper is translated once."""
    if isinstance(given, types.Integer):
        return types.int64
    return types.float64 if isinstance(given, types.Float) else types.unliteral(given)


def _declare_helper(function: _Function, force_inline: bool) -> _Function:
    """Let compiled code call a Python function, which is translated once for each set of argument types."""
    translate_once = functools.cache(functools.partial(translate, function, inline=force_inline))

    def translation(given: Sequence[types.Type]) -> Translation:
        return translate_once(tuple(map(_widest_type, given)))

    def lower(context: Context, builder: ir.IRBuilder, call: Signature, args: list[ir.Value]) -> ir.Value:
        called = translation(call.args)
        casts = zip(args, call.args, called.signature.args, strict=True)
        return emit_call(context, builder, called, [context.cast(builder, *cast) for cast in casts])

    names = list(inspect.signature(function).parameters)
    _declare(function, names, lambda given: translation(given).signature.return_type, lower)
    modules_with_helpers.add(function.__module__)
    return function
