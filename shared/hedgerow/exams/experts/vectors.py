"""Short float32 vectors as values inside kernels, with NumPy's operators.

A vector's size is part of its type, so it lives in SIMD registers and is never allocated. Every
operation is a fixed sequence of IEEE steps, which gives the same bits on every processor.

Any size works, but long-lived vectors are best a power of two: LLVM carries the others from one
basic block to the next element by element.
"""

import functools
import math
import operator
from typing import Any

from llvmlite import ir
from numba import float32, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from hedgerow.compiled import instructions

Vector = Any
"""What annotations call a vector."""

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_NUMBERS_IN_FLIGHT = 64


class _VectorType(types.Type):
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Vector({size})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.size))


def _elements(builder: ir.IRBuilder, values: ir.Value) -> list[ir.Value]:
    return [builder.extract_element(values, _INDEX(k)) for k in range(values.type.count)]


def _pick(builder: ir.IRBuilder, values: ir.Value, places: Any) -> ir.Value:
    return builder.shuffle_vector(values, values, ir.VectorType(_INDEX, len(places))(list(places)))


def _repeat(builder: ir.IRBuilder, number: ir.Value, size: int) -> ir.Value:
    single = builder.insert_element(ir.VectorType(_FLOAT, 1)(None), number, _INDEX(0))
    return _pick(builder, single, [0] * size)


def _call(builder: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    """One of LLVM's own functions, element by element."""
    kind = operands[0].type
    signature, name = ir.FunctionType(kind, [kind] * len(operands)), f"llvm.{name}.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _rows(context: Any, builder: ir.IRBuilder, kind: Any, array: ir.Value, row: Any) -> ir.Value:
    """A pointer to one row of a record's array field."""
    data = builder.bitcast(
        context.make_array(kind)(context, builder, array).data, _FLOAT.as_pointer()
    )
    start = builder.gep(data, [builder.mul(row, row.type(kind.shape[-1]))])
    return builder.bitcast(start, ir.VectorType(_FLOAT, kind.shape[-1]).as_pointer())


def _in_memory(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
    """A pointer to the elements, for a loop over them."""
    return builder.bitcast(cgutils.alloca_once_value(builder, values), _FLOAT.as_pointer())


@instructions
def vector(typing: Any, parts: Any) -> Any:
    """The numbers and vectors of a tuple, end to end."""
    joined = _VectorType(sum(getattr(part, "size", 1) for part in parts))

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        numbers = []
        for kind, part in zip(parts, cgutils.unpack_tuple(builder, args[0]), strict=True):
            if isinstance(kind, _VectorType):
                numbers += _elements(builder, part)
            else:
                numbers.append(context.cast(builder, part, kind, float32))
        values = context.get_value_type(joined)(None)
        for k, number in enumerate(numbers):
            values = builder.insert_element(values, number, _INDEX(k))
        return values

    return joined(parts), emit


@instructions
def load(typing: Any, field: Any) -> Any:
    """The numbers in a record's array field."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.load(_rows(context, builder, field, args[0], _INDEX(0)), align=4)

    return _VectorType(*field.shape)(field), emit


@instructions
def store(typing: Any, field: Any, values: Any) -> Any:
    """Overwrite a record's array field of the same size."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.store(args[1], _rows(context, builder, field, args[0], _INDEX(0)), align=4)

    return types.void(field, _VectorType(*field.shape)), emit


@instructions
def total(typing: Any, values: Any) -> Any:
    """The sum of the elements, by halves."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        rest = args[0]
        while (size := rest.type.count) % 2 == 0:
            halves = range(size // 2), range(size // 2, size)
            rest = builder.fadd(*(_pick(builder, rest, half) for half in halves))
        return functools.reduce(builder.fadd, _elements(builder, rest))

    return float32(values), emit


@instructions
def sqrt(typing: Any, values: Any) -> Any:
    """The square root of each element."""
    return values(values), lambda _, builder, __, args: _call(builder, "sqrt", *args)


@instructions
def positive_part(typing: Any, values: Any) -> Any:
    """Each element, or zero if it is negative."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        zeros = args[0].type(None)
        return builder.select(builder.fcmp_ordered(">", args[0], zeros), args[0], zeros)

    return values(values), emit


@instructions
def product(typing: Any, left: Any, matrix: Any) -> Any:
    """The row vector `left` times a record's matrix field."""
    height, width = matrix.shape
    # Narrow rows take turns among several sums, so that no addition waits for the one before.
    ways = math.gcd(height, max(_NUMBERS_IN_FLIGHT // width, 1))

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        numbers = _in_memory(builder, args[0])
        zeros = ir.VectorType(_FLOAT, width)(None)
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(ways)]
        with cgutils.for_range(builder, _INDEX(height // ways)) as loop:
            for way, part in enumerate(sums):
                k = builder.add(builder.mul(loop.index, _INDEX(ways)), _INDEX(way))
                number = _repeat(builder, builder.load(builder.gep(numbers, [k])), width)
                row = builder.load(_rows(context, builder, matrix, args[1], k), align=4)
                builder.store(_call(builder, "fma", number, row, builder.load(part)), part)
        return functools.reduce(builder.fadd, map(builder.load, sums))

    return _VectorType(width)(_VectorType(height), matrix), emit


@instructions
def add_outer(typing: Any, matrix: Any, left: Any, right: Any) -> Any:
    """Add left[j]·right[k] to entry (j, k) of a record's matrix field."""
    height, width = matrix.shape

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        numbers = _in_memory(builder, args[1])
        with cgutils.for_range(builder, _INDEX(height)) as loop:
            number = builder.load(builder.gep(numbers, [loop.index]))
            row = _rows(context, builder, matrix, args[0], loop.index)
            operands = _repeat(builder, number, width), args[2], builder.load(row, align=4)
            builder.store(_call(builder, "fma", *operands), row, align=4)

    return types.void(matrix, _VectorType(height), _VectorType(width)), emit


@type_callable(operator.getitem)
def _element_type(_: Any) -> Any:
    return lambda values, place: float32 if isinstance(values, _VectorType) else None


@lower_builtin(operator.getitem, _VectorType, types.Integer)
def _element(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.extract_element(*args)


_INSTRUCTIONS = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}


def _define(operation: Any, instruction: str) -> None:
    """Give an operator its meaning between a vector and either a vector or a number."""

    @type_callable(operation)
    def result_type(_: Any) -> Any:
        def of(left: Any, right: Any) -> Any:
            vectors = {kind for kind in (left, right) if isinstance(kind, _VectorType)}
            return vectors.pop() if len(vectors) == 1 else None

        return of

    @lower_builtin(operation, _VectorType, types.Any)
    @lower_builtin(operation, types.Number, _VectorType)
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        kind = signature.return_type
        operands = [
            value
            if given == kind
            else _repeat(builder, context.cast(builder, value, given, float32), kind.size)
            for given, value in zip(signature.args, args, strict=True)
        ]
        return getattr(builder, instruction)(*operands)


for _operation, _instruction in _INSTRUCTIONS.items():
    _define(_operation, _instruction)
