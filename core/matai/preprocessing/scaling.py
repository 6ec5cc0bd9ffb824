"""Centring and scaling columns."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.rounding import is_constant_range
from matai.components.sparse_matrix import SparseMatrix
from matai.preprocessing.statistics import find_finite_ranges

# Sums of products of values up to this magnitude stay finite.
MAX_SCALED_VALUE = 1e100


def scale_in_place(
    values: Floats,
    centres: Floats | float,
    scales: Floats | float,
    *,
    tolerances: Floats | float | None = None,
    limit: float | None = MAX_SCALED_VALUE,
) -> Floats:
    """Overwrite `values` with `(values - centres) / scales`, and return them.

    A deviation from the centre of at most `tolerances` is rounding error, and becomes 0. Results
    are clipped to a magnitude of `limit`. If `limit` is None, they may overflow to infinity.
    """
    with np.errstate(over="ignore"):
        values -= centres
        if tolerances is not None:
            values[np.abs(values) <= tolerances] = 0
        values /= scales
    return values if limit is None else values.clip(-limit, limit, out=values)


class RangeScaler(NamedTuple):
    """Min-max scaling of each numeric feature to [0, 1]. Category codes are unchanged."""

    minimums: Floats
    # Half of a range cannot overflow.
    half_ranges: Floats
    # By feature: values this close to the minimum differ from it only by rounding.
    tolerances: Floats | None

    @staticmethod
    def fit(matrix: Floats | SparseMatrix, is_nominal: Array) -> RangeScaler:
        """Return the scaler for the columns of `matrix`. `is_nominal` marks those to skip."""
        ranges = find_finite_ranges(matrix)
        minimums, maximums = np.where(np.isnan(ranges) | is_nominal, 0, ranges)
        half_ranges = maximums / 2 - minimums / 2
        is_constant = is_constant_range(minimums, maximums)
        tolerances = 2 * np.where(is_constant, half_ranges, 0)
        half_ranges = np.where(is_constant | (half_ranges == 0), 0.5, half_ranges)
        return RangeScaler(minimums, half_ranges, tolerances if tolerances.any() else None)

    def scale_dense(self, values: Floats, order: Literal["C", "F"] = "C") -> Floats:
        """Return a scaled copy of `values` in memory layout `order`. Infinity becomes -1 or 2."""
        halves = np.multiply(values, 0.5, order=order)
        tolerances = None if self.tolerances is None else self.tolerances / 2
        scaled = scale_in_place(halves, self.minimums / 2, self.half_ranges, tolerances=tolerances)
        is_infinite = np.isinf(values)
        if np.count_nonzero(is_infinite):
            scaled[is_infinite] = np.where(values[is_infinite] > 0, 2, -1)
        return scaled

    def scale_sparse(self, matrix: SparseMatrix) -> SparseMatrix:
        """Return `matrix` with its stored values scaled. The others stand for `scale_zeros()`."""
        columns = matrix.column_indices
        tolerances = None if self.tolerances is None else self.tolerances[columns]
        entry_scaler = RangeScaler(self.minimums[columns], self.half_ranges[columns], tolerances)
        return replace(matrix, values=entry_scaler.scale_dense(matrix.values))

    def scale_zeros(self) -> Floats:
        """Return each feature's scaled value of zero."""
        return self.scale_dense(np.zeros(len(self.minimums)))
