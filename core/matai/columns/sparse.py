"""Conversion between columns and SciPy sparse matrices."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from matai.base.arrays import make_read_only
from matai.columns.column import Column, SparseColumn
from matai.columns.schema import Attribute

# A smaller table, or a denser column, is faster in dense storage.
MAX_DENSE_SIZE = 2_000_000
MAX_SPARSE_DENSITY = 0.1


def build_columns_from_sparse(attributes: Sequence[Attribute], matrix: Any) -> list[Column]:
    """Return a column for each of `attributes` from the sparse `matrix`, which may be modified."""
    row_count = matrix.shape[0]
    matrix = matrix.tocsc()
    if row_count * len(attributes) <= MAX_DENSE_SIZE:
        return list(map(Column, attributes, matrix.T.toarray(order="C"), strict=True))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    row_indices = make_read_only(matrix.indices.astype(np.int32))
    values = make_read_only(matrix.data.astype(np.float64))
    columns = (
        SparseColumn(attribute, row_indices[start:end], values[start:end], row_count)
        for attribute, (start, end) in zip(
            attributes, pairwise(matrix.indptr.tolist()), strict=True
        )
    )
    max_nonzero_count = MAX_SPARSE_DENSITY * row_count
    return [
        column
        if len(column.row_indices) <= max_nonzero_count
        else Column(column.attribute, column.values)
        for column in columns
    ]


def to_csc_matrix(columns: Sequence[Column], row_count: int) -> Any:
    """Return `columns` as a `csc_array` of `row_count` rows, storing NaN for missing values."""
    from scipy.sparse import csc_array

    entries = [
        (np.empty(0, np.int32), np.empty(0)),
        *(column.get_nonzero_entries() for column in columns),
    ]
    row_indices, values = (np.concatenate(arrays) for arrays in zip(*entries, strict=True))
    offsets = np.cumsum([len(entry[0]) for entry in entries])
    offsets = offsets.astype(np.int32) if offsets[-1] < 2**31 else offsets
    return csc_array((values, row_indices, offsets), shape=(row_count, len(columns)))
