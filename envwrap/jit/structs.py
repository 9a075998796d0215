"""C structs that NumPy fills and compiled code reads.

Numba's own records cannot hold pointers, which MuJoCo's structs are made of. In compiled code a `Struct` is
a pointer to one: `geom.size[0]` reads a member and `geoms[i]` steps along an array. Nothing is checked.
"""

import operator
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64

_BY_NAME: dict[str, "Struct"] = {}


@dataclass(frozen=True)
class Pointer:
    """A member that holds an address. Python sees an integer."""

    target: Any


@dataclass(frozen=True)
class Array:
    """A member that holds `length` items in place."""

    target: Any
    length: int
    alignment: int = 1  # beyond what C asks


class Struct(types.Type):
    """A layout by C's rules. Members are NumPy scalar types, `Pointer`s, `Array`s and `Struct`s."""

    def __init__(self, name: str, /, **members: Any) -> None:
        super().__init__(name)
        self.members = members
        self.alignment: int = max(map(_alignment, members.values()))
        formats, offsets, end = [_numpy_type(member) for member in members.values()], [], 0
        for member, layout in zip(members.values(), formats, strict=True):
            offsets.append(end + -end % _alignment(member))
            end = offsets[-1] + layout.itemsize
        size = end + -end % self.alignment
        self.record = np.dtype(
            {"names": list(members), "formats": formats, "offsets": offsets, "itemsize": size}
        )
        if _BY_NAME.setdefault(name, self).members != members:
            raise ValueError(f"Another struct is called {name}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def offset(self, member: str) -> int:
        assert self.record.fields is not None
        return int(self.record.fields[member][1])

    def new(self, count: int = 1, /, **values: Any) -> NDArray[np.void]:
        """Zeroed structs. An array given for a pointer must outlive them."""
        records = aligned_zeros(count, self.record)
        for key, value in values.items():
            points_at_array = isinstance(self.members[key], Pointer) and isinstance(value, np.ndarray)
            records[key] = value.ctypes.data if points_at_array else value
        return records


def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype)


def _alignment(member: Any) -> int:
    if isinstance(member, Array):
        return max(member.alignment, _alignment(member.target))
    return member.alignment if isinstance(member, Struct) else _numpy_type(member).alignment


def _named(name: str) -> Struct:
    return _BY_NAME[name]


def _numpy_type(member: Any) -> np.dtype[Any]:
    if isinstance(member, Pointer):
        return np.dtype(np.uintp)
    if isinstance(member, Array):
        return np.dtype((_numpy_type(member.target), (member.length,)))
    return member.record if isinstance(member, Struct) else np.dtype(member)


def numba_type(member: Any) -> Any:
    """The type that compiled code sees for a member or an argument."""
    if isinstance(member, Pointer | Array):
        target = numba_type(member.target)
        return target if isinstance(member.target, Struct) else types.CPointer(target)
    return member if isinstance(member, Struct) else numba.from_dtype(np.dtype(member))


@register_model(Struct)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: Struct) -> None:
        super().__init__(manager, struct, ir.IntType(8).as_pointer())


@infer_getattr
class _Members(AttributeTemplate):
    key = Struct

    def generic_resolve(self, struct: Struct, name: str) -> Any:
        return numba_type(struct.members[name]) if name in struct.members else None


@lower_getattr_generic(Struct)
def _read(context: Any, builder: Any, struct: Struct, base: Any, name: str) -> Any:
    member = struct.members[name]
    value_type = context.get_value_type(numba_type(member))
    address = builder.gep(base, [ir.IntType(64)(struct.offset(name))], inbounds=True)
    if isinstance(member, Array | Struct):
        return builder.bitcast(address, value_type)
    return builder.load(builder.bitcast(address, value_type.as_pointer()))


@lower_setattr_generic(Struct)
def _write(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, args[1], given, numba_type(struct.members[name]))
    address = builder.gep(args[0], [ir.IntType(64)(struct.offset(name))], inbounds=True)
    builder.store(value, builder.bitcast(address, value.type.as_pointer()))


@type_callable(operator.getitem)
def _type_item(context: Any) -> Any:
    return lambda struct, index: struct if isinstance(struct, Struct) else None


@lower_builtin(operator.getitem, Struct, types.Integer)
def _item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    size = ir.IntType(64)(signature.args[0].record.itemsize)
    return builder.gep(args[0], [builder.mul(index, size)], inbounds=True)


def _advance(typing: Any, pointer: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]], inbounds=True)

    return pointer(pointer, types.int64), generate


def _as_words(typing: Any, struct: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(32).as_pointer())

    return types.CPointer(types.int32)(struct), generate


def _on_stack(typing: Any, kind: Any) -> Any:
    struct = kind.instance_type

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, ir.IntType(8), struct.record.itemsize)
        memory.align = struct.alignment
        return memory

    return struct(kind), generate


on_stack: Any = intrinsic(_on_stack)
"""`on_stack(STRUCT)`: one with any contents, which lasts until the caller returns."""

advance: Any = intrinsic(_advance)
"""`advance(pointer, count)`: the pointer, `count` items further on."""

as_words: Any = intrinsic(_as_words)
"""`as_words(struct)`: its bytes as 32-bit words, to compare or copy it whole."""
