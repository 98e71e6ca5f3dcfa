"""How kernels reach memory that Python owns, each other, and Python itself.

Handing a kernel an array costs about as much as forecasting an event. So the loop is given one
address, and finds everything else through records that hold further addresses. A *handle* is such
an address beside an empty array, `like`, whose only use is to tell numba what it points at.
"""

from typing import Any

import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from hedgerow.compiled import formula, instructions

Record = Any
"""What annotations call a NumPy record inside a kernel. Its fields are read as attributes."""

BYTE = np.dtype("u1")
_WORD = ir.IntType(64)
_CACHE_LINE = 64


def structure(**fields: Any) -> np.dtype:
    """The type of a record with these fields."""
    return np.dtype(list(fields.items()), align=True)


def location(array: np.ndarray) -> int:
    return array.ctypes.data


def handle(address: int, like: npt.DTypeLike) -> np.ndarray:
    made = np.zeros((), structure(control="i8", like=(like, (0,))))
    made["control"] = address
    return made


def bind(**fields: Any) -> np.ndarray:
    """A record for kernels to read as their `state`.

    A field is a number, an array, which is copied, or a table or buffer, which the caller must keep
    alive. A dtype makes room for what `advise` leaves for `learn`.
    """
    values = {
        name: np.zeros((), value)
        if isinstance(value, np.dtype)
        else getattr(value, "handle", value)
        for name, value in fields.items()
    }
    arrays = {name: np.asarray(value) for name, value in values.items()} or {"unused": np.zeros(())}
    state = np.zeros((), structure(**{name: (a.dtype, a.shape) for name, a in arrays.items()}))
    for name, array in arrays.items():
        state[name] = array
    return state


def entry_point(function: Any, *records: np.dtype) -> int:
    """Where `call` finds a kernel that takes these records and returns nothing."""
    arguments = tuple(map(from_dtype, records))
    function.compile(types.none(*arguments))
    compiled = function.overloads[arguments]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def aligned_zeros(count: int, dtype: npt.DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return memory[-location(memory) % _CACHE_LINE :][:size].view(dtype)


@instructions
def call(typing: Any, function: Any, addresses: Any) -> Any:
    """Run the kernel at an `entry_point` on the records at these addresses. It may raise."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        kinds, convention = [types.voidptr] * len(addresses), context.call_conv
        target = builder.inttoptr(
            args[0], convention.get_function_type(types.none, kinds).as_pointer()
        )
        records = cgutils.unpack_tuple(builder, args[1])
        pointers = [builder.inttoptr(record, cgutils.voidptr_t) for record in records]
        status, _ = convention.call_function(builder, target, types.none, kinds, pointers)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, types.UniTuple(types.int64, len(addresses))), emit


@instructions(prefer_literal=True)
def invoke(typing: Any, owner: Any, method: Any, number: Any) -> Any:
    """Call a method of the Python object whose `id` is `owner`, for rare work. It may raise."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        argument = python.long_from_longlong(args[2])
        target = builder.inttoptr(args[0], python.pyobj)
        result = python.call_method(target, method.literal_value, [argument])
        python.decref(argument)
        python.decref(result)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)

    return types.void(types.int64, method, types.int64), emit


@instructions
def address_of(typing: Any, value: Any) -> Any:
    """Of a record, of an array's items, or of a constant ASCII string, which ends in a zero."""
    value = types.unliteral(value)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if isinstance(value, types.Record):
            return builder.ptrtoint(args[0], _WORD)
        return builder.ptrtoint(context.make_helper(builder, value, args[0]).data, _WORD)

    return types.int64(value), emit


@instructions
def record_at(typing: Any, address: Any, like: Any) -> Any:
    """The record at an address. `like` is its dtype, or an array of it."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.inttoptr(args[0], context.get_value_type(like.dtype))

    return like.dtype(types.int64, like), emit


@instructions
def array_at(typing: Any, address: Any, count: Any, like: Any) -> Any:
    """The `count` items at an address, or a matrix of them if `count` is a pair."""
    is_matrix = isinstance(count, types.BaseTuple)
    kind = types.Array(like.dtype, 1 + is_matrix, "C")

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        array, item = context.make_array(kind)(context, builder), context.get_data_type(like.dtype)
        data, size = builder.inttoptr(args[0], item.as_pointer()), context.get_abi_sizeof(item)
        shape = cgutils.unpack_tuple(builder, args[1]) if is_matrix else [args[1]]
        strides = [*(builder.mul(width, _WORD(size)) for width in shape[1:]), _WORD(size)]
        populate_array(array, data, shape, strides, _WORD(size), meminfo=None)
        return array._getvalue()

    return kind(
        types.int64, types.UniTuple(types.int64, 2) if is_matrix else types.int64, like
    ), emit


@instructions
def copy(typing: Any, target: Any, source: Any, size: Any) -> Any:
    """Copy bytes from one address to another that they do not overlap."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        to, of = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, to, of, args[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@instructions
def prefetch(typing: Any, address: Any) -> Any:
    """Start to bring an address into the cache."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        # For writing, to the nearest cache, as data.
        given = [builder.inttoptr(args[0], cgutils.voidptr_t), *map(cgutils.int32_t, (1, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), given
        )

    return types.void(types.int64), emit


@instructions(prefer_literal=True)
def snprintf(typing: Any, room: Any, template: Any, numbers: Any) -> Any:
    """C's `snprintf`, into an array of bytes."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        array = context.make_helper(builder, room, args[0])
        values = cgutils.unpack_tuple(builder, args[2])
        size = cgutils.snprintf(builder, array.data, array.nitems, template.literal_value, *values)
        return builder.sext(size, _WORD)

    return types.int64(room, template, types.unliteral(numbers)), emit


BUFFER = structure(address="i8", capacity="i8", used="i8", owner="i8")
_USED = 2


class Buffer:
    """An array that kernels append to. It moves as it grows."""

    def __init__(self, dtype: npt.DTypeLike, capacity: int = 64) -> None:
        self._words = np.zeros(BUFFER.itemsize // 8, np.int64).data
        self.control = np.ndarray((), BUFFER, self._words)
        self.handle = handle(location(self.control), dtype)
        self.replace(np.empty(capacity, dtype), 0)

    @property
    def items(self) -> np.ndarray:
        return self._array[: self._words[_USED]]

    def contents(self) -> memoryview:
        """Of a buffer of bytes. It is quicker to get than `items`."""
        return self._memory[: self._words[_USED]]

    def replace(self, array: np.ndarray, used: int) -> None:
        self._array, self._memory = array, array.view(np.uint8).data
        self.control[()] = location(array), len(array), used, id(self)

    def clear(self, _: int = 0) -> None:
        self._words[_USED] = 0

    def grow(self, more: int) -> None:
        items = self.items
        larger = np.empty(2 * (len(items) + more), items.dtype)
        larger.view(np.uint8)[: items.nbytes] = items.view(np.uint8)
        self.replace(larger, len(items))


@formula
def items(buffer: Record) -> np.ndarray:
    control = record_at(buffer.control, BUFFER)
    return array_at(control.address, control.used, buffer.like)


@formula
def extend(buffer: Record, count: int) -> np.ndarray:
    """Add items, and return them to be filled. Arrays that came from the buffer earlier lapse."""
    control = record_at(buffer.control, BUFFER)
    if control.used + count > control.capacity:
        invoke(control.owner, "grow", count)
    control.used += count
    start = control.address + (control.used - count) * buffer.like.itemsize
    return array_at(start, count, buffer.like)


@formula
def append_bytes(buffer: Record, address: int, size: int) -> None:
    copy(address_of(extend(buffer, size)), address, size)


@formula
def truncate(buffer: Record, count: int) -> None:
    record_at(buffer.control, BUFFER).used = count
