"""SIMD vectors with one float32 lane for each row of a block.

A block's matrix is stored as `[column, lane]`. numba passes the first parameter of each intrinsic,
the typing context. Callers omit it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from matai.jit.pointers import WORD_TYPE, emit_element_address

Floats32 = NDArray[np.float32]

# One bit of a 64-bit mask for each row. With AVX2, eight accumulators hide the latency of an FMA.
BLOCK_SIZE = 64
# `add_mismatches` counts in bytes.
MAX_MISMATCH_COLUMNS = 255

_FLOAT_LAYOUT = ir.VectorType(ir.FloatType(), BLOCK_SIZE)
_BYTE_LAYOUT = ir.VectorType(ir.IntType(8), BLOCK_SIZE)


class BlockVectorType(types.Type):  # type: ignore[misc]
    """The numba type of a vector of `BLOCK_SIZE` float32 values."""


_BLOCK_VECTOR = BlockVectorType("BlockVector")


@register_model(BlockVectorType)
class _BlockVectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _FLOAT_LAYOUT)


def _emit_broadcast(builder: Any, value: Any) -> Any:
    undefined = ir.Constant(ir.VectorType(value.type, BLOCK_SIZE), ir.Undefined)
    first = builder.insert_element(undefined, value, ir.IntType(32)(0))
    shuffle_mask = ir.Constant(ir.VectorType(ir.IntType(32), BLOCK_SIZE), None)
    return builder.shuffle_vector(first, undefined, shuffle_mask)


def _emit_load(context: Any, builder: Any, pointer: Any, index: Any, layout: Any) -> Any:
    address = emit_element_address(context, builder, pointer, index, BLOCK_SIZE)
    return builder.load(builder.bitcast(address, layout.as_pointer()), align=1)


def _call_llvm_intrinsic(builder: Any, name: str, *vectors: Any) -> Any:
    function_type = ir.FunctionType(_FLOAT_LAYOUT, [_FLOAT_LAYOUT] * len(vectors))
    full_name = f"llvm.{name}.v{BLOCK_SIZE}f32"
    function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
    return builder.call(function, vectors)


def _emit_column_loop(
    context: Any, builder: Any, arguments: Any, emit_step: Callable[[Any, Any, Any], Any]
) -> Any:
    """Emit `total = emit_step(total, matrix[column], query[column])` for each column."""
    initial, matrix, query, column_count = arguments
    total = cgutils.alloca_once_value(builder, initial)
    with cgutils.for_range(builder, column_count) as loop:
        offset = builder.mul(loop.index, WORD_TYPE(BLOCK_SIZE))
        lanes = _emit_load(context, builder, matrix, offset, initial.type)
        value = builder.load(emit_element_address(context, builder, query, loop.index))
        builder.store(emit_step(builder.load(total), lanes, _emit_broadcast(builder, value)), total)
    return builder.load(total)


@intrinsic
def store_float32(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Round `value` to float32, and write it to `pointer[index]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = emit_element_address(context, builder, *arguments[:2])
        builder.store(builder.fptrunc(arguments[2], ir.FloatType()), address)

    return types.void(pointer, types.int64, types.float64), emit


@intrinsic
def load_block_vector(_: Any, pointer: Any, index: Any) -> Any:
    """Return `pointer[index : index + BLOCK_SIZE]` as a vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_load(context, builder, arguments[0], arguments[1], _FLOAT_LAYOUT)

    return _BLOCK_VECTOR(pointer, types.int64), emit


@intrinsic
def add_products(_: Any, vector: Any, matrix: Any, query: Any, column_count: Any) -> Any:
    """Return `vector` plus each lane's dot product with `query`, over `column_count` columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def emit_step(total: Any, lanes: Any, value: Any) -> Any:
            return _call_llvm_intrinsic(builder, "fmuladd", lanes, value, total)

        return _emit_column_loop(context, builder, arguments, emit_step)

    return vector(vector, matrix, query, types.int64), emit


@intrinsic
def add_absolute_differences(
    _: Any, vector: Any, matrix: Any, query: Any, column_count: Any
) -> Any:
    """Return `vector` plus each lane's Manhattan distance from `query`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def emit_step(total: Any, lanes: Any, value: Any) -> Any:
            difference = builder.fsub(value, lanes)
            return builder.fadd(total, _call_llvm_intrinsic(builder, "fabs", difference))

        return _emit_column_loop(context, builder, arguments, emit_step)

    return vector(vector, matrix, query, types.int64), emit


@intrinsic
def add_mismatches(_: Any, vector: Any, matrix: Any, query: Any, column_count: Any) -> Any:
    """Return `vector` plus the number of each lane's bytes that differ from those of `query`.

    `column_count` must be at most `MAX_MISMATCH_COLUMNS`.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def emit_step(total: Any, lanes: Any, value: Any) -> Any:
            is_match = builder.icmp_unsigned("==", lanes, value)
            return builder.add(total, builder.sext(is_match, _BYTE_LAYOUT))

        initial = _emit_broadcast(builder, builder.trunc(arguments[3], ir.IntType(8)))
        counts = _emit_column_loop(context, builder, (initial, *arguments[1:]), emit_step)
        return builder.fadd(arguments[0], builder.uitofp(counts, _FLOAT_LAYOUT))

    return vector(vector, matrix, query, types.int64), emit


@intrinsic
def mask_less_equal(_: Any, vector: Any, limit: Any) -> Any:
    """Return a bit mask of the lanes of `vector` that are at most `limit`, rounded to float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limits = _emit_broadcast(builder, builder.fptrunc(arguments[1], ir.FloatType()))
        return builder.bitcast(builder.fcmp_ordered("<=", arguments[0], limits), WORD_TYPE)

    return types.int64(vector, types.float64), emit
