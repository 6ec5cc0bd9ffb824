"""Elementary functions and reductions on SIMD vectors of four floats.

numba passes the first parameter of each intrinsic, the typing context. Callers omit it.
"""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from matai.base.arrays import Floats
from matai.jit import inlined
from matai.jit.vectors import Vector, broadcast4, extract_lane, load_vector4, store_vector

# The square of exp(MIN_EXPONENT) is still a normal float. Subnormal arithmetic is slow.
MIN_EXPONENT = -300.0
# Their sum is ln(2). The first has enough trailing zero bits to multiply by an exponent exactly.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# Adding this rounds a float to an integer, and leaves its biased exponent in the lowest bits.
_ROUNDING_OFFSET = 1.5 * 2.0**52 + 1023


def _splat(layout: Any, value: float) -> Any:
    return ir.Constant(layout, [value] * layout.count)


def _emit_multiply_add(builder: Any, *operands: Any) -> Any:
    layout = operands[0].type
    function_type = ir.FunctionType(layout, [layout] * 3)
    name = f"llvm.fmuladd.v{layout.count}f64"
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, operands)


def _emit_polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    total = _splat(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _emit_multiply_add(builder, total, x, _splat(x.type, coefficient))
    return total


@intrinsic
def vector_exp(_: Any, vector: Any) -> Any:
    """Return the element-wise exp of `vector`, which is at most 0, clipped at `MIN_EXPONENT`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        layout = vector.layout
        minimum = _splat(layout, MIN_EXPONENT)
        x = builder.select(builder.fcmp_ordered("<", arguments[0], minimum), minimum, arguments[0])
        offset = _splat(layout, _ROUNDING_OFFSET)
        shifted = _emit_multiply_add(builder, x, _splat(layout, 1 / math.log(2)), offset)
        exponent = builder.fsub(shifted, offset)
        for part in (_LN2_HIGH, _LN2_LOW):
            x = _emit_multiply_add(builder, exponent, _splat(layout, -part), x)
        series = _emit_polynomial(builder, x, [1 / math.factorial(power) for power in range(13)])
        integer_layout = ir.VectorType(ir.IntType(64), layout.count)
        bits = builder.shl(builder.bitcast(shifted, integer_layout), _splat(integer_layout, 52))
        return builder.fmul(series, builder.bitcast(bits, layout))

    return vector(vector), emit


@intrinsic
def vector_log1p(_: Any, vector: Any) -> Any:
    """Return the element-wise `log(1 + vector)`, for elements in [0, 1], by the series of atanh."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ratio = builder.fdiv(arguments[0], builder.fadd(arguments[0], _splat(vector.layout, 2.0)))
        coefficients = [2 / (2 * power + 1) for power in range(16)]
        series = _emit_polynomial(builder, builder.fmul(ratio, ratio), coefficients)
        return builder.fmul(ratio, series)

    return vector(vector), emit


@inlined
def sum_lanes(vector: Vector) -> float:
    """Return the sum of the four elements of `vector`."""
    first_half: float = extract_lane(vector, 0) + extract_lane(vector, 1)
    second_half: float = extract_lane(vector, 2) + extract_lane(vector, 3)
    return first_half + second_half


@inlined
def compute_dot(first: Floats, second: Floats, count: int) -> float:
    """Return `first @ second`, over `count` rounded up to a multiple of 4."""
    even = broadcast4(0.0)
    odd = broadcast4(0.0)
    index = 0
    while index + 4 < count:
        even += load_vector4(first, index) * load_vector4(second, index)
        odd += load_vector4(first, index + 4) * load_vector4(second, index + 4)
        index += 8
    if index < count:
        even += load_vector4(first, index) * load_vector4(second, index)
    return sum_lanes(even + odd)


@inlined
def add_scaled(target: Floats, source: Floats, factor: float, count: int) -> None:
    """Add `factor * source` to `target`, over `count` rounded up to a multiple of 4."""
    index = 0
    while index < count:
        total = load_vector4(target, index) + load_vector4(source, index) * factor
        store_vector(target, index, total)
        index += 4


@inlined
def fill_zeros(target: Floats, count: int) -> None:
    """Set the first `count` elements of `target` to 0."""
    for index in range(count):
        target[index] = 0.0


@inlined
def pad_to_vector(count: int) -> int:
    """Return `count` rounded up to a multiple of 4."""
    return (count + 3) & -4
