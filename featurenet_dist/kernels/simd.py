"""Sixteen float32 lanes as a numba type.

numba's vectoriser cannot keep several vectors in registers across a loop. LLVM's portable `<16 x float>` can, and
becomes one AVX-512 register, two AVX2 or four NEON. Offsets count elements from the start of a C-ordered array, and
nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from featurenet_dist.kernels.jit import intrinsic

LANES = 16
#: For annotating kernels. Vectors exist only in compiled code.
Vector: TypeAlias = Any
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x16")


vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _VECTOR)


def padded(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + LANES, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)


def element_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of `array.flat[offset]`, for an intrinsic whose first arguments are those two."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


@intrinsic
def load(typer: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = element_pointer(context, builder, signature, args)
        return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)

    return (vector(array, offset), emit) if array.dtype == types.float32 and array.layout == "C" else None


@intrinsic
def store(typer: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = element_pointer(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)

    return (types.void(array, offset, vector), emit) if array.dtype == types.float32 and array.layout == "C" else None


@intrinsic
def element(typer: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, without numba's test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(element_pointer(context, builder, signature, args))

    return array.dtype(array, offset), emit


@intrinsic
def prefetch(typer: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(element_pointer(context, builder, signature, args), cgutils.voidptr_t)
        for_reading, keep_close, is_data = _INT(0), _INT(3), _INT(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, for_reading, keep_close, is_data])

    return types.void(array, offset), emit


@intrinsic
def splat(typer: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], signature.args[0], types.float32)
        first = builder.insert_element(ir.Constant(_VECTOR, None), number, _INT(0))
        return _shuffle(builder, first, first, [0] * LANES)

    return vector(value), emit


@intrinsic
def multiply_add(typer: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.fmuladd.v16f32", _VECTOR, list(args))

    return vector(vector, vector, vector), emit


@intrinsic
def rotate(typer: Any, value: Any) -> Any:
    """Every lane moves down by one, and the first comes round to the end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[0], [*range(1, LANES), 0])

    return vector(vector), emit


@intrinsic
def total(typer: Any, value: Any) -> Any:
    """The sum of the lanes, taken by halves."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for half in (8, 4, 2, 1):
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, [lane ^ half for lane in range(LANES)]))
        return builder.extract_element(sums, _INT(0))

    return types.float32(vector), emit


@intrinsic
def store_totals(typer: Any, array: Any, offset: Any, a: Any, b: Any, c: Any, e: Any) -> Any:
    """Store the sums of four vectors' lanes side by side, in fewer steps than four `total`s."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def add(first: Any, second: Any, lanes: list[int], apart: int) -> Any:
            others = [lane + apart for lane in lanes]
            return builder.fadd(_shuffle(builder, first, second, lanes), _shuffle(builder, first, second, others))

        # The shuffles stay within groups of four lanes until the last, since crossing them is slow with AVX2.
        a, b, c, e = (add(whole, whole, [*range(8)], 8) for whole in args[2:])
        interleaved = [0, 8, 1, 9, 4, 12, 5, 13]
        sums = add(add(a, b, interleaved, 2), add(c, e, interleaved, 2), [0, 1, 8, 9, 4, 5, 12, 13], 2)
        sums = add(sums, sums, [0, 1, 2, 3], 4)
        pointer = element_pointer(context, builder, signature, args)
        builder.store(sums, builder.bitcast(pointer, sums.type.as_pointer()), align=4)

    return types.void(array, offset, vector, vector, vector, vector), emit


@intrinsic
def above(typer: Any, a: Any, b: Any) -> Any:
    """An integer with a bit set for each lane where `a > b`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector, vector), emit


@intrinsic
def count_below(typer: Any, array: Any, offset: Any, value: Any) -> Any:
    """How many of the sixteen float64 from `offset` are under `value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        doubles, pointer = ir.VectorType(ir.DoubleType(), LANES), element_pointer(context, builder, signature, args)
        values = builder.load(builder.bitcast(pointer, doubles.as_pointer()), align=8)
        first = builder.insert_element(ir.Constant(doubles, None), args[2], _INT(0))
        are_below = builder.fcmp_ordered("<", values, _shuffle(builder, first, first, [0] * LANES))
        return builder.ctpop(builder.zext(builder.bitcast(are_below, ir.IntType(LANES)), ir.IntType(64)))

    return (types.int64(array, offset, types.float64), emit) if array.dtype == types.float64 else None


@intrinsic
def lowest_lane(typer: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    # Four perfect shuffles of 16 vectors are a transpose.
    half = LANES // 2
    low = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
    high = [lane + half for lane in low]
    for _ in range(4):
        rows = [_shuffle(builder, rows[i], rows[i + half], lanes) for i in range(half) for lanes in (low, high)]
    return rows


@intrinsic
def transpose(typer: Any, array: Any, offset: Any) -> Any:
    """Transpose, in place, the 16 × 16 square that starts at `offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(element_pointer(context, builder, signature, args), _VECTOR.as_pointer())
        pointers = [builder.gep(start, [_INT(row)]) for row in range(LANES)]
        columns = _transposed(builder, [builder.load(pointer, align=4) for pointer in pointers])
        for column, pointer in zip(columns, pointers, strict=True):
            builder.store(column, pointer, align=4)

    return types.void(array, offset), emit


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(typer: Any, a: Any, b: Any) -> Any:
        return vector(vector, vector), lambda context, builder, signature, args: build(builder, *args)

    return operation


def _define_operator(symbol: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    operation = _lanewise(build)
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if a == b == vector else None)


minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
