"""Mapping category codes to the columns of a sparse one-hot encoding."""

import numpy as np

from matai.base.arrays import Array


def find_indicator_columns(codes: Array, column_codes: Array, code_count: int) -> Array:
    """Return the index in `column_codes` of each of `codes`, or -1 if it has no column.

    All codes are integers below `code_count`.
    """
    columns_by_code = np.full(code_count, -1)
    columns_by_code[column_codes] = np.arange(len(column_codes))
    return np.asarray(columns_by_code[codes])
