"""Assembling a SIMD vector from scalars. numba passes the typing context, which callers omit."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from matai.jit.vectors import VectorType


@intrinsic
def pack_vector4(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Return the SIMD vector of the floats `first`, `second`, `third` and `fourth`.

    If they come from `extract_lane`, the compiler emits shuffles, so this can transpose vectors.
    """
    vector_type = VectorType(4)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(vector_type.layout, None)
        for lane, value in enumerate(arguments):
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        return vector

    return vector_type(*[types.float64] * 4), emit
