"""Array types and numerical helpers."""

from matai.base.arrays import Array, Bytes, Ints, Longs, allocate_aligned, argmax_with_tolerance
from matai.base.rounding import widen_float32
from matai.components.sparse_matrix import SparseMatrix

__all__ = [
    "Array",
    "Bytes",
    "Ints",
    "Longs",
    "SparseMatrix",
    "allocate_aligned",
    "argmax_with_tolerance",
    "widen_float32",
]
