"""Column statistics that do not overflow near the float64 limits."""

import math
from typing import Any

import numpy as np

from matai.base.arrays import Floats
from matai.columns.schema import Attribute
from matai.components.sparse_matrix import SparseMatrix


def compute_weighted_mean(values: Floats, weights: Floats) -> float:
    """Return the mean of the finite, non-empty `values`, weighted by `weights`."""
    fractions = weights / weights.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        # Shifting by the first value makes the mean of a constant column exact.
        mean = float(values[0] + fractions @ (values - values[0]))
    if math.isfinite(mean):
        return mean
    # A difference overflowed. Halved values cannot.
    halves = values / 2
    return 2 * float(np.clip(fractions @ halves, halves.min(), halves.max()))


def compute_weighted_std(values: Floats, weights: Floats, mean: float) -> float:
    """Return the population standard deviation of `values` about `mean`, weighted by `weights`."""
    deviations = np.abs(values - mean)
    # In this unit, the squares neither overflow nor underflow.
    unit = deviations.max() or 1
    return float(unit * np.sqrt(np.average((deviations / unit) ** 2, weights=weights)))


def compute_mean_or_mode(feature: Attribute, values: Floats, weights: Floats) -> float:
    """Return the mean of `values`, or their mode if `feature` is categorical, or 0 if empty.

    `values` must be finite, and each counts by its entry in `weights`.
    """
    if not len(values):
        return 0.0
    if feature.has_labels:
        return float(np.bincount(values.astype(np.intp), weights).argmax())
    return compute_weighted_mean(values, weights)


def find_finite_ranges(matrix: Floats | SparseMatrix) -> Floats:
    """Return the finite minima and maxima of the columns of `matrix`, as two rows.

    Both are NaN for a column without a finite value.
    """
    if isinstance(matrix, SparseMatrix):
        return matrix.find_column_ranges()
    is_infinite = np.isinf(matrix)
    if np.count_nonzero(is_infinite):
        matrix = np.where(is_infinite, np.nan, matrix)
    return np.array([np.fmin.reduce(matrix), np.fmax.reduce(matrix)])


def find_binary_scale(magnitudes: Any) -> Any:
    """Return the largest powers of two not above `magnitudes`. Dividing by them is exact."""
    return np.ldexp(0.5, np.frexp(magnitudes)[1])
