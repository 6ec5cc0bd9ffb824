"""LLVM function attributes that a kernel can set on itself."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def optimize_for_size(_: Any) -> Any:
    """Stop LLVM from unrolling and duplicating the loops of the calling kernel.

    That halves LLVM's time, and costs little in a kernel whose loops are short or complex.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), emit
