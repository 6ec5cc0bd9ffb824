"""Compiled kernels over NumPy arrays.

A kernel receives each array as a raw pointer, and each `Struct` as a pointer to its fields. It
cannot allocate and does not check bounds, so the caller is responsible for the sizes of its
arguments. With MATAI_CHECKED=1, every index is bounds-checked.
"""

from matai.jit.compiler import (
    Callback,
    Kernel,
    compile_in_subprocess,
    helper,
    inlined,
    kernel,
    vectorized_kernel,
)
from matai.jit.intrinsics import (
    allocate_stack_floats,
    call,
    call_callback,
    call_returning_float,
    count_trailing_zeros,
    offset_pointer,
    popcount,
    prefetch,
    select,
    to_ordered_bits,
    wrapping_multiply,
)
from matai.jit.structs import InlineStruct, Struct, StructArray

__all__ = [
    "Callback",
    "InlineStruct",
    "Kernel",
    "Struct",
    "StructArray",
    "allocate_stack_floats",
    "call",
    "call_callback",
    "call_returning_float",
    "compile_in_subprocess",
    "count_trailing_zeros",
    "helper",
    "inlined",
    "kernel",
    "offset_pointer",
    "popcount",
    "prefetch",
    "select",
    "to_ordered_bits",
    "vectorized_kernel",
    "wrapping_multiply",
]
