"""Machine operations for kernels that have no Python syntax.

numba passes the first parameter of each intrinsic, the typing context. Callers omit it.
"""

import zlib
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from matai.jit.pointers import (
    IS_CHECKED,
    WORD_TYPE,
    PointerType,
    emit_bounded_pointer,
    emit_element_address,
    emit_pointer_offset,
    emit_raw_pointer,
    fail_if,
)

STACK_FLOAT_COUNT = 4
_INTEGER_TYPES = (types.Integer, types.Boolean)


@intrinsic
def offset_pointer(_: Any, pointer: Any, start: Any) -> Any:
    """Return a pointer to element `start` of the array `pointer`: a kernel's `pointer[start:]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_pointer_offset(builder, *arguments)

    return pointer(pointer, types.int64), emit


@intrinsic
def allocate_stack_floats(_: Any) -> Any:
    """Return a stack buffer of `STACK_FLOAT_COUNT` floats, which LLVM can keep in registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        buffer = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), STACK_FLOAT_COUNT))
        return emit_bounded_pointer(
            builder, builder.bitcast(buffer, ir.DoubleType().as_pointer()), STACK_FLOAT_COUNT
        )

    return PointerType(types.float64)(), emit


@intrinsic
def count_trailing_zeros(_: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of `word`, which must not be zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    """Return the number of bits that are 1 in the 64-bit integer `word`."""
    return types.int64(types.int64), lambda _, builder, __, operands: builder.ctpop(*operands)


@intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return the integer `if_true` if `condition` holds, else `if_false`, without branching.

    This is faster than a conditional expression when the CPU cannot predict `condition`.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        selected = builder.select(*arguments)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def to_ordered_bits(_: Any, value: Any) -> Any:
    """Return an integer with the same sort order as the float `value`. 0.0 and -0.0 map to 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        bits = builder.bitcast(builder.fadd(arguments[0], ir.DoubleType()(0)), word)
        return builder.xor(bits, builder.lshr(builder.ashr(bits, word(63)), word(1)))

    return types.int64(types.float64), emit


@intrinsic
def wrapping_multiply(_: Any, first: Any, second: Any) -> Any:
    """Return `first * second` modulo 2**64. numba's `*` may assume that there is no overflow."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.mul(*arguments)

    return types.int64(types.int64, types.int64), emit


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Ask the CPU to start loading `pointer[index]` into its cache, to speed up a later read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            emit_raw_pointer(builder, emit_pointer_offset(builder, *arguments)), cgutils.voidptr_t
        )
        read_access, high_locality, data_cache = map(ir.IntType(32), (0, 3, 1))
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[ir.IntType(32)] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, read_access, high_locality, data_cache])

    return types.void(pointer, types.int64), emit


@intrinsic
def to_float_pointer(_: Any, pointer: Any, count: Any) -> Any:
    """Return `pointer` as a C pointer to `count` floats, for `numba.carray`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_element_address(context, builder, arguments[0], WORD_TYPE(0), arguments[1])

    return types.CPointer(types.float64)(pointer, types.int64), emit


def hash_signature(return_type: Any, argument_types: Iterable[Any]) -> int:
    """Return a checksum of `return_type` and `argument_types`, for checked calls by address."""
    return zlib.crc32(" ".join(map(str, (return_type, *argument_types))).encode())


def _build_indirect_call(
    return_type: Any, argument_types: Any, check_signature: bool = True
) -> tuple[Any, Any]:
    """Return the signature and code generator for calling an address with a tuple of arguments."""
    parameter_types = [
        types.int64 if isinstance(numba_type, _INTEGER_TYPES) else numba_type
        for numba_type in argument_types
    ]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = arguments[0]
        operands = cgutils.unpack_tuple(builder, arguments[1])
        values = [
            context.cast(builder, *cast_arguments)
            for cast_arguments in zip(operands, argument_types, parameter_types, strict=True)
        ]
        if IS_CHECKED:
            fail_if(context, builder, cgutils.is_null(builder, address), "a callee is not set")
            words = builder.inttoptr(address, WORD_TYPE.as_pointer())
            address, signature_hash = (
                builder.load(builder.gep(words, [WORD_TYPE(index)])) for index in range(2)
            )
            is_mismatch = builder.icmp_signed(
                "!=", signature_hash, WORD_TYPE(hash_signature(return_type, parameter_types))
            )
            if check_signature:
                fail_if(context, builder, is_mismatch, "the argument types do not match the callee")
        convention = context.call_conv
        function = builder.inttoptr(
            address, convention.get_function_type(return_type, parameter_types).as_pointer()
        )
        result, exception = (
            cgutils.alloca_once(builder, output_type.pointee)
            for output_type in function.type.pointee.args[:2]
        )
        status = builder.call(function, [result, exception, *values])
        with builder.if_then(cgutils.is_not_null(builder, status), likely=False):
            builder.store(builder.load(exception), builder.function.args[1])
            builder.ret(status)
        return builder.load(result)

    return return_type(types.int64, types.StarArgTuple.from_types(argument_types)), emit


@intrinsic
def call(_: Any, address: Any, *arguments: Any) -> Any:
    """Call the kernel at `address` from another kernel with `arguments`, and return its int result.

    `address` is the callee's `Kernel.address`, usually stored in an int field of a struct. A call
    by address avoids compiling the callee again as part of the caller.
    """
    return _build_indirect_call(types.int64, arguments)


@intrinsic
def call_returning_float(_: Any, address: Any, *arguments: Any) -> Any:
    """Call the kernel at `address` with `arguments`, and return its float result."""
    return _build_indirect_call(types.float64, arguments)


@intrinsic
def call_callback(_: Any, address: Any, *state: Any) -> Any:
    """Call the `Callback` at `address` on the struct at address `state`; return its int result."""
    return _build_indirect_call(types.int64, state, check_signature=False)
