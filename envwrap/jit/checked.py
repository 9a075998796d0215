"""The checked mode, in which kernels check the bounds of each read and write. ENVWRAP_CHECKED=1 turns it on.

A pointer then carries the bounds of its array. Those of an `InlineArray` or an inner struct are the member's
own. For an address that comes from a kernel's argument or from a `Pointer` member, they are looked up in the
table of arrays; memory that is not in the table is not checked. A fault is printed, and ends the process.

With the mode off, each function here that takes a pointer emits nothing of its own.
"""

import ctypes
import functools
import operator
import os
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from envwrap.jit.array_table import ArrayTable, find_bounds
from envwrap.jit.numba_internals import Context, Signature, cgutils, emit_call, line_being_compiled, translate

ENABLED = os.environ.get("ENVWRAP_CHECKED", "0") not in ("", "0")

_WORD, _BYTES = ir.IntType(64), ir.IntType(8).as_pointer()
_BOUNDED = ir.LiteralStructType([_BYTES, _WORD, _WORD, _BYTES])  # the address, the bounds, the array's name
_FAULT = ir.FunctionType(ir.VoidType(), [_WORD, _WORD, _WORD, _WORD, _BYTES, _BYTES])  # as `_report`

POINTER = _BOUNDED if ENABLED else _BYTES
"""The LLVM type of a pointer to a struct."""


class BoundedPointer(types.Type):
    """What stands for Numba's `CPointer` in the checked mode."""

    def __init__(self, dtype: types.Type) -> None:
        super().__init__(f"bounded {dtype}*")
        self.dtype = dtype


@register_model(BoundedPointer)
class _BoundedModel(models.PrimitiveModel):
    """Tells Numba to pass the address and its bounds by value."""

    def __init__(self, manager: object, pointer: BoundedPointer) -> None:
        super().__init__(manager, pointer, _BOUNDED)


def pointer_to(dtype: types.Type) -> types.Type:
    """Return the Numba type of a pointer to numbers or to pointers."""
    return BoundedPointer(dtype) if ENABLED else types.CPointer(dtype)


def watch(array: NDArray[Any], owner: NDArray[Any]) -> None:
    """Keep kernels within an array that is part of a larger `owner`, or that NumPy did not allocate."""
    if ENABLED:
        _table.add(array, owner)


def stored_type(context: Context, value_type: types.Type) -> ir.Type:
    """Return the LLVM type that a value has in memory and in C, where a pointer has no bounds."""
    llvm = context.get_value_type(value_type)
    if llvm != _BOUNDED:
        return llvm
    is_struct = not isinstance(value_type, BoundedPointer)
    return _BYTES if is_struct else stored_type(context, value_type.dtype).as_pointer()


def bare(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Return a pointer without its bounds, and any other value as it is."""
    return builder.extract_value(value, 0) if value.type == _BOUNDED else value


def moved(builder: ir.IRBuilder, pointer: ir.Value, address: ir.Value) -> ir.Value:
    """Return a pointer to `address`, with the bounds of `pointer`."""
    return builder.insert_value(pointer, builder.bitcast(address, _BYTES), 0) if ENABLED else address


def bounded(
    context: Context, builder: ir.IRBuilder, address: ir.Value, size: int, name: str, outer: ir.Value = None
) -> ir.Value:
    """Return a pointer to `size` bytes at `address`, less those outside the bounds of an `outer` pointer."""
    if not ENABLED:
        return address
    start = builder.ptrtoint(address, _WORD)
    bounds = [start, builder.add(start, _WORD(size))]
    for side, tighter in enumerate("><" if outer else ""):
        limit = builder.extract_value(outer, 1 + side)
        bounds[side] = builder.select(builder.icmp_signed(tighter, limit, bounds[side]), limit, bounds[side])
    return _pack(context, builder, address, bounds, name)


def from_memory(
    context: Context, builder: ir.IRBuilder, value: ir.Value, value_type: types.Type, name: str
) -> ir.Value:
    """Return a value of `stored_type` as compiled code holds it: a pointer gets the bounds of its array."""
    if context.get_value_type(value_type) != _BOUNDED:
        return value
    table = builder.module.globals.get("envwrap_arrays")
    table = table or ir.GlobalVariable(builder.module, _WORD, "envwrap_arrays")
    bounds = emit_call(context, builder, _find_bounds(), [table, builder.ptrtoint(value, _WORD)])
    return _pack(context, builder, value, [builder.extract_value(bounds, side) for side in (0, 1)], name)


def check(context: Context, builder: ir.IRBuilder, pointer: ir.Value, address: ir.Value, verb: str) -> None:
    """Emit the check that the value at `address` lies within the bounds of `pointer`."""
    if ENABLED:
        size = _WORD(context.get_abi_sizeof(address.type.pointee))
        place = context.insert_const_string(builder.module, f"{line_being_compiled()} {verb}")
        bounds_and_name = [builder.extract_value(pointer, member) for member in (1, 2, 3)]
        builder.call(
            _checker(builder.module), [builder.ptrtoint(address, _WORD), size, *bounds_and_name, place]
        )


def with_checks(lower: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """Adapt a function that emits LLVM for plain pointers, so that its loads and stores are checked."""

    def lower_checked(context: Context, builder: Any, call: Signature, args: list[ir.Value]) -> ir.Value:
        """Give `lower` the plain pointers, and check each address that it derives from one."""
        sources, plain = {}, []
        for value, value_type in zip(args, call.args, strict=True):
            plain.append(value)
            if value.type == _BOUNDED:
                plain[-1] = builder.bitcast(bare(builder, value), stored_type(context, value_type))
                sources[id(plain[-1])] = value

        def checked(address: ir.Value, verb: str) -> ir.Value:
            origin = address
            while id(origin) not in sources and isinstance(origin, ir.GEPInstr | ir.CastInstr):
                origin = origin.operands[0]
            if id(origin) in sources:
                check(context, builder, sources[id(origin)], address, verb)
            return address

        load, store = builder.load, builder.store
        builder.load = lambda address, **options: load(checked(address, "reads"), **options)
        builder.store = lambda value, address, **options: store(value, checked(address, "writes"), **options)
        try:
            return lower(context, builder, call, plain)
        finally:
            del builder.load, builder.store

    return lower_checked if ENABLED else lower


def _pack(
    context: Context, builder: ir.IRBuilder, address: ir.Value, bounds: list[ir.Value], name: str
) -> ir.Value:
    members = builder.bitcast(address, _BYTES), *bounds, context.insert_const_string(builder.module, name)
    return cgutils.make_anonymous_struct(builder, members)


@functools.cache
def _find_bounds() -> Any:
    return translate(find_bounds, (types.CPointer(types.int64), types.int64), inline=False)


def _checker(module: ir.Module) -> ir.Function:
    """Return the function that checks one access. Inlined, it would multiply the time to compile."""
    function = cgutils.get_or_insert_function(module, _FAULT, "envwrap_check")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        builder, (address, size, start, end, *_) = ir.IRBuilder(function.append_basic_block()), function.args
        past_end = builder.icmp_signed(">", address, builder.sub(end, size))
        with builder.if_then(builder.or_(builder.icmp_signed("<", address, start), past_end)):
            builder.call(cgutils.get_or_insert_function(module, _FAULT, "envwrap_fault"), function.args)
        builder.ret_void()
    return function


@ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4, *[ctypes.c_char_p] * 2)
def _report(address: int, size: int, start: int, end: int, name: bytes, place: bytes) -> None:
    """Say which access was out of bounds, and end the process, since a kernel cannot raise."""
    extent = "is null" if end == 0 else f"has {end - start} bytes" if end >= start else "is out of bounds too"
    access = f"{place.decode()} {size} bytes at byte {address - start} of {name.decode()}"
    os.write(2, f"envwrap: out of bounds: {access}, which {extent}\n".encode())
    os.abort()


def _item_address(
    context: Context, builder: ir.IRBuilder, call: Signature, args: list[ir.Value], verb: str
) -> ir.Value:
    """Emit the checked address of `pointer[index]`."""
    first = builder.bitcast(bare(builder, args[0]), stored_type(context, call.args[0]))
    address = builder.gep(first, [context.cast(builder, args[1], call.args[1], types.int64)])
    check(context, builder, args[0], address, verb)
    return address


def _read_item(context: Context, builder: ir.IRBuilder, call: Signature, args: list[ir.Value]) -> ir.Value:
    value = builder.load(_item_address(context, builder, call, args, "reads"))
    return from_memory(context, builder, value, call.return_type, "an item of a table of pointers")


def _write_item(context: Context, builder: ir.IRBuilder, call: Signature, args: list[ir.Value]) -> None:
    value = bare(builder, context.cast(builder, args[2], call.args[2], call.args[0].dtype))
    address = _item_address(context, builder, call, args, "writes")
    builder.store(builder.bitcast(value, address.type.pointee), address)


def _type_of_read(pointer: types.Type, index: types.Type) -> types.Type | None:
    return pointer.dtype if isinstance(pointer, BoundedPointer) else None


def _type_of_write(pointer: types.Type, index: types.Type, value: types.Type) -> types.Type | None:
    return types.none if isinstance(pointer, BoundedPointer) else None


if ENABLED:
    _table = ArrayTable()
    binding.add_symbol("envwrap_arrays", _table.words.ctypes.data)
    binding.add_symbol("envwrap_fault", ctypes.cast(_report, ctypes.c_void_p).value)
    _table.add_all_whose_address_is_taken()
    type_callable(operator.getitem)(lambda context: _type_of_read)
    type_callable(operator.setitem)(lambda context: _type_of_write)
    lower_builtin(operator.getitem, BoundedPointer, types.Integer)(_read_item)
    lower_builtin(operator.setitem, BoundedPointer, types.Integer, types.Any)(_write_item)
