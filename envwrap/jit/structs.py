"""C structs that NumPy fills and compiled code reads.

Numba's own records cannot hold pointers, which MuJoCo's structs are made of. In compiled code a `Struct` is
a pointer to one: `geom.size[0]` reads a member and `geoms[i]` steps along an array. Bounds are
checked only in the mode of `checked.py`.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from envwrap.jit import checked
from envwrap.jit.numba_internals import Context, Signature, cgutils, declare_attributes

CACHE_LINE = 64  # bytes

_Intrinsic: TypeAlias = tuple[Signature, Callable[..., ir.Value]]

_BY_NAME: dict[str, "Struct"] = {}


@dataclass(frozen=True)
class Pointer:
    """A member that holds an address. Python sees an integer."""

    target: "CType"


@dataclass(frozen=True)
class InlineArray:
    """A member that holds `length` items in place."""

    target: "CType"
    length: int
    alignment: int = 1  # in bytes, if more is needed than C gives


class Struct(types.Type):
    """The layout of a C struct. Members are NumPy scalar types, `Pointer`s, `InlineArray`s and `Struct`s.

    `record` is the NumPy dtype with that layout. The name must be unique, since cached kernels refer to it.
    """

    def __init__(self, name: str, /, **members: "CType") -> None:
        super().__init__(name)
        self.members: dict[str, Any] = members
        self.alignment: int = max(map(_alignment, members.values()))
        formats, offsets, end = [_numpy_type(member) for member in members.values()], [], 0
        for member, layout in zip(members.values(), formats, strict=True):
            offsets.append(end + -end % _alignment(member))
            end = offsets[-1] + layout.itemsize
        size = end + -end % self.alignment
        self.record = np.dtype(
            {"names": list(members), "formats": formats, "offsets": offsets, "itemsize": size}
        )
        self.word_count = size // 4  # for `as_words`
        if _BY_NAME.setdefault(name, self).members != members:
            raise ValueError(f"Another struct is called {name}")

    def __reduce__(self) -> tuple[object, ...]:
        return _struct_named, (self.name,)

    def offset(self, member: str) -> int:
        """Return how many bytes into the struct a member starts."""
        assert self.record.fields is not None
        return int(self.record.fields[member][1])

    def new(self, count: int = 1, /, **values: Any) -> NDArray[np.void]:
        """Return an array of `count` structs, with members set to `values` and zero elsewhere.

        An array that is given for a pointer must outlive the structs.
        """
        records = aligned_zeros(count, self.record)
        for key, value in values.items():
            points_at_array = isinstance(self.members[key], Pointer) and isinstance(value, np.ndarray)
            records[key] = value.ctypes.data if points_at_array else value
        return records


CType: TypeAlias = type[np.generic] | Pointer | InlineArray | Struct
"""The type of a struct's member or of a kernel's argument."""


def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return an array of zeros that starts on a cache line."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    aligned = memory[-memory.__array_interface__["data"][0] % CACHE_LINE :][:size].view(dtype)
    checked.watch(aligned, memory)
    return aligned


def watch_members(struct: Struct, wrapper: object) -> None:
    """Tell the checked mode the sizes of a C library's arrays, from the Python object for their struct."""
    if checked.ENABLED:
        for name, member in struct.members.items():
            array = getattr(wrapper, name, None) if isinstance(member, Pointer) else None
            if isinstance(array, np.ndarray) and array.size:
                checked.watch(array, array)


def _alignment(member: CType) -> int:
    if isinstance(member, InlineArray):
        return max(member.alignment, _alignment(member.target))
    return cast(Struct, member).alignment if isinstance(member, Struct) else _numpy_type(member).alignment


def _struct_named(name: str) -> Struct:
    return _BY_NAME[name]


def _numpy_type(member: CType) -> np.dtype[Any]:
    """Return the dtype in which NumPy holds a member."""
    if isinstance(member, Pointer):
        return np.dtype(np.uintp)
    if isinstance(member, InlineArray):
        return np.dtype((_numpy_type(member.target), (member.length,)))
    return cast(Struct, member).record if isinstance(member, Struct) else np.dtype(member)


def numba_type(member: CType | None) -> types.Type:
    """Return the type that compiled code sees for a member or an argument. None is C's `void`."""
    if member is None:
        return types.void
    if isinstance(member, Pointer | InlineArray):
        target = numba_type(member.target)
        return target if isinstance(member.target, Struct) else checked.pointer_to(target)
    return member if isinstance(member, Struct) else numba.from_dtype(np.dtype(member))


@register_model(Struct)
class _StructModel(models.PrimitiveModel):
    """Tells Numba to pass a struct as a pointer to its bytes."""

    def __init__(self, manager: object, struct: Struct) -> None:
        super().__init__(manager, struct, checked.POINTER)


def _declared_name(struct: Struct, name: str) -> str:
    """Return a member's name in C. Compiled code adds an underscore to a keyword, as in `vis.global_`."""
    return name if name in struct.members else name.removesuffix("_")


def _member_type(struct: Struct, name: str) -> types.Type | None:
    name = _declared_name(struct, name)
    return numba_type(struct.members[name]) if name in struct.members else None


def _member_address(
    context: Context, builder: ir.IRBuilder, struct: Struct, base: ir.Value, name: str
) -> ir.Value:
    """Emit the address of a member, or of its first item."""
    member = struct.members[name]
    stored = checked.stored_type(context, numba_type(member))
    address = builder.gep(checked.bare(builder, base), [ir.IntType(64)(struct.offset(name))], inbounds=True)
    return builder.bitcast(
        address, stored if isinstance(member, InlineArray | Struct) else stored.as_pointer()
    )


def _read(context: Context, builder: ir.IRBuilder, struct: Struct, base: ir.Value, name: str) -> ir.Value:
    """Emit `struct.name`. An array or a struct that lies in place gives its address."""
    name = _declared_name(struct, name)
    member, title = struct.members[name], f"{struct.name}.{name}"
    address = _member_address(context, builder, struct, base, name)
    if isinstance(member, InlineArray | Struct):
        return checked.bounded(context, builder, address, _numpy_type(member).itemsize, title, outer=base)
    checked.check(context, builder, base, address, "reads")
    return checked.from_memory(context, builder, builder.load(address), numba_type(member), title)


def _write(context: Context, builder: ir.IRBuilder, call: Signature, args: list[ir.Value], name: str) -> None:
    """Emit `struct.name = value`."""
    struct, given = call.args
    name = _declared_name(struct, name)
    value = context.cast(builder, args[1], given, numba_type(struct.members[name]))
    address = _member_address(context, builder, struct, args[0], name)
    checked.check(context, builder, args[0], address, "writes")
    builder.store(builder.bitcast(checked.bare(builder, value), address.type.pointee), address)


declare_attributes(Struct, _member_type, _read, _write)


@type_callable(operator.getitem)
def _item_type(context: Context) -> Callable[..., Struct | None]:
    return lambda struct, index: struct if isinstance(struct, Struct) else None


@lower_builtin(operator.getitem, Struct, types.Integer)
def _item(context: Context, builder: ir.IRBuilder, call: Signature, args: list[ir.Value]) -> ir.Value:
    """Emit `structs[index]`."""
    index = context.cast(builder, args[1], call.args[1], types.int64)
    size = ir.IntType(64)(call.args[0].record.itemsize)
    address = builder.gep(checked.bare(builder, args[0]), [builder.mul(index, size)], inbounds=True)
    return checked.moved(builder, args[0], address)


@intrinsic
def advance(typing: Context, pointer: types.Type, count: types.Type) -> _Intrinsic:
    """In compiled code, `advance(pointer, count)` returns the pointer moved on by `count` items."""

    def lower(context: Context, builder: ir.IRBuilder, _: Signature, args: list[ir.Value]) -> ir.Value:
        first = builder.bitcast(checked.bare(builder, args[0]), checked.stored_type(context, pointer))
        return checked.moved(builder, args[0], builder.gep(first, [args[1]], inbounds=True))

    return pointer(pointer, types.int64), lower


@intrinsic
def as_words(typing: Context, struct: Struct) -> _Intrinsic:
    """In compiled code, `as_words(struct)` returns its memory as 32-bit words, to compare or copy it."""

    def lower(context: Context, builder: ir.IRBuilder, _: Signature, args: list[ir.Value]) -> ir.Value:
        return builder.bitcast(args[0], context.get_value_type(words))

    words = checked.pointer_to(types.int32)
    return words(struct), lower


@intrinsic
def on_stack(typing: Context, layout: types.TypeRef) -> _Intrinsic:
    """In compiled code, `on_stack(STRUCT)` returns an uninitialised struct that lasts until the return."""
    struct = layout.instance_type

    def lower(context: Context, builder: ir.IRBuilder, _: Signature, args: list[ir.Value]) -> ir.Value:
        memory = cgutils.alloca_once(builder, ir.IntType(8), struct.record.itemsize)
        memory.align = struct.alignment
        return checked.bounded(context, builder, memory, struct.record.itemsize, struct.name)

    return struct(layout), lower
