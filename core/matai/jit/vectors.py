"""SIMD vectors of four or eight floats, for code that numba does not vectorize automatically.

Vectors support `+`, `-`, `*` and `/`, with a vector or a float as the right operand. numba passes
the first parameter of each intrinsic, the typing context. Callers omit it.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from matai.jit.pointers import emit_element_address

Vector = Any
LANE_COUNT = 8
LOG_DEGREE = 8
MAX_LOG_ERROR = 1e-7
_FRACTION_BITS = 52


class VectorType(types.Type):  # type: ignore[misc]
    """The numba type of a vector of `lane_count` floats."""

    def __init__(self, lane_count: int) -> None:
        self.layout = ir.VectorType(ir.DoubleType(), lane_count)
        super().__init__(f"Vector({lane_count})")


_VECTOR4 = VectorType(4)
_VECTOR8 = VectorType(LANE_COUNT)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, vector_type.layout)


def _make_constant(layout: Any, value: float) -> Any:
    return ir.Constant(layout, [value] * layout.count)


def _emit_broadcast(builder: Any, layout: Any, value: Any) -> Any:
    if value.type == layout:
        return value
    first = builder.insert_element(ir.Constant(layout, None), value, ir.IntType(32)(0))
    shuffle_mask = ir.Constant(ir.VectorType(ir.IntType(32), layout.count), None)
    return builder.shuffle_vector(first, first, shuffle_mask)


def _call_llvm_intrinsic(builder: Any, name: str, *vectors: Any) -> Any:
    layout = vectors[0].type
    function_type = ir.FunctionType(layout, [layout] * len(vectors))
    full_name = f"llvm.{name}.v{layout.count}f64"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, full_name), vectors
    )


def _define_operator(operations: tuple[Any, ...], instruction: str) -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, _: Any) -> Any:
            left, right = arguments
            if not isinstance(left, VectorType):
                return None
            return left(left, left if right == left else types.float64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        return getattr(builder, instruction)(left, _emit_broadcast(builder, left.type, right))

    for operation in operations:
        infer_global(operation)(Typing)
        lower_builtin(operation, VectorType, types.Any)(emit)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")


def _emit_vector_address(
    context: Any, builder: Any, arguments: Any, vector_type: VectorType
) -> Any:
    first = emit_element_address(
        context, builder, arguments[0], arguments[1], vector_type.layout.count
    )
    return builder.bitcast(first, vector_type.layout.as_pointer())


def _build_load(vector_type: VectorType, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_vector_address(context, builder, arguments, vector_type), align=8)

    return vector_type(pointer, types.int64), emit


def _build_broadcast(vector_type: VectorType) -> Any:
    return vector_type(types.float64), lambda _, builder, __, operands: _emit_broadcast(
        builder, vector_type.layout, *operands
    )


@intrinsic
def load_vector4(_: Any, pointer: Any, index: Any) -> Any:
    """Return the four floats `pointer[index : index + 4]` as a SIMD vector.

    `+`, `-`, `*` and `/` operate on all the elements (lanes) of a vector at once.
    """
    return _build_load(_VECTOR4, pointer)


@intrinsic
def load_vector8(_: Any, pointer: Any, index: Any) -> Any:
    """Return the eight floats `pointer[index : index + 8]` as a SIMD vector."""
    return _build_load(_VECTOR8, pointer)


@intrinsic
def broadcast4(_: Any, value: Any) -> Any:
    """Return a SIMD vector whose four elements all equal the float `value`."""
    return _build_broadcast(_VECTOR4)


@intrinsic
def broadcast8(_: Any, value: Any) -> Any:
    """Return a SIMD vector whose eight elements all equal the float `value`."""
    return _build_broadcast(_VECTOR8)


@intrinsic
def store_vector(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """Write the elements of the SIMD `vector` to the array `pointer`, starting at `index`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], _emit_vector_address(context, builder, arguments, vector), align=8
        )

    return types.void(pointer, types.int64, vector), emit


@intrinsic
def extract_lane(_: Any, vector: Any, lane: Any) -> Any:
    """Return the element at index `lane` of the SIMD `vector`, as a float."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float64(vector, types.int64), emit


@intrinsic
def select_if_less(_: Any, first: Any, second: Any, if_true: Any, if_false: Any) -> Any:
    """Return the SIMD vector `if_true if first < second else if_false`, computed element-wise.

    `first` must be a vector. The other arguments may be vectors or floats.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, *choices = (
            _emit_broadcast(builder, first.layout, operand) for operand in arguments
        )
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    operand_types = (
        operand if operand == first else types.float64 for operand in (second, if_true, if_false)
    )
    return first(first, *operand_types), emit


@intrinsic
def mask_less_than(_: Any, vector: Any, limit: Any) -> Any:
    """Return a bit mask of the lanes of `vector` that are less than the float `limit`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        less = builder.fcmp_ordered(
            "<", arguments[0], _emit_broadcast(builder, vector.layout, arguments[1])
        )
        return builder.zext(builder.bitcast(less, ir.IntType(vector.layout.count)), ir.IntType(64))

    return types.int64(vector, types.float64), emit


@intrinsic
def select_by_mask(_: Any, vector: Any, mask: Any, fill_value: Any) -> Any:
    """Return `vector` with `fill_value` in each lane whose bit in `mask` is clear."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lane_count = vector.layout.count
        flags = builder.trunc(arguments[1], ir.IntType(lane_count))
        lane_mask = builder.bitcast(flags, ir.VectorType(ir.IntType(1), lane_count))
        return builder.select(
            lane_mask, arguments[0], _emit_broadcast(builder, vector.layout, arguments[2])
        )

    return vector(vector, types.int64, types.float64), emit


def _emit_maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), second, first)


@intrinsic
def vector_max(_: Any, first: Any, second: Any) -> Any:
    """Return the element-wise maximum of the vectors `first` and `second`."""
    return first(first, first), lambda _, builder, __, operands: _emit_maximum(builder, *operands)


@intrinsic
def reduce_max(_: Any, vector: Any) -> Any:
    """Return the largest element of `vector`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        maximum = arguments[0]
        lane_count = vector.layout.count
        for level in range(lane_count.bit_length() - 1):
            partner_lanes = [lane ^ (1 << level) for lane in range(lane_count)]
            shuffle_mask = ir.Constant(ir.VectorType(ir.IntType(32), lane_count), partner_lanes)
            maximum = _emit_maximum(
                builder, maximum, builder.shuffle_vector(maximum, maximum, shuffle_mask)
            )
        return builder.extract_element(maximum, ir.IntType(32)(0))

    return types.float64(vector), emit


@intrinsic
def vector_sqrt(_: Any, vector: Any) -> Any:
    """Return the element-wise square root of `vector`."""
    return vector(vector), lambda _, builder, __, operands: _call_llvm_intrinsic(
        builder, "sqrt", *operands
    )


@intrinsic
def approximate_log2(_: Any, vector: Any) -> Any:
    """Return the element-wise log2 of `vector`, with an absolute error within `MAX_LOG_ERROR`.

    The result is finite for zero and negative elements.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        float_layout = vector.layout
        integer_layout = ir.VectorType(ir.IntType(64), vector.layout.count)

        def emit_float_bits(number: float) -> Any:
            return builder.bitcast(_make_constant(float_layout, number), integer_layout)

        bits = builder.bitcast(arguments[0], integer_layout)
        fraction = builder.and_(bits, _make_constant(integer_layout, (1 << _FRACTION_BITS) - 1))
        mantissa = builder.bitcast(builder.or_(fraction, emit_float_bits(1.0)), float_layout)
        # Writing the exponent into the fraction bits of 2 ** 52 avoids an int-to-float cast.
        exponent = builder.lshr(bits, _make_constant(integer_layout, _FRACTION_BITS))
        exponent = builder.bitcast(
            builder.or_(exponent, emit_float_bits(2.0**_FRACTION_BITS)), float_layout
        )
        exponent = builder.fsub(exponent, _make_constant(float_layout, 2.0**_FRACTION_BITS + 1023))
        polynomial = np.polynomial.Chebyshev.interpolate(np.log2, LOG_DEGREE, (1, 2))
        *lower_coefficients, leading_coefficient = polynomial.convert(
            kind=np.polynomial.Polynomial
        ).coef.real.tolist()
        total = _make_constant(float_layout, leading_coefficient)
        for coefficient in reversed(lower_coefficients):
            total = _call_llvm_intrinsic(
                builder, "fmuladd", total, mantissa, _make_constant(float_layout, coefficient)
            )
        return builder.fadd(total, exponent)

    return vector(vector), emit
