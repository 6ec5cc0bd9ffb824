"""The distance between two min-max scaled rows, to which each feature adds at most about 1."""

import math

from matai.base.arrays import Floats, Ints, Longs
from matai.components.sparse_matrix import SparseMatrix
from matai.jit import Struct, inlined
from matai.jit.vectors import (
    Vector,
    broadcast4,
    extract_lane,
    load_vector4,
    select_if_less,
    vector_max,
)
from matai.neighbours.layout import DenseIndex

# Distances within this ratio are tied.
TIE_FACTOR = 1 + 1e-12
# So are those this close, such as the squared distances of duplicate rows after a projection.
ABSOLUTE_TIE_TOLERANCE = 1e-24


class DistanceMetric(Struct):
    feature_count: int
    # True for the squared Euclidean distance, and False for the Manhattan distance.
    is_squared: bool
    is_nominal: Ints
    # By categorical feature: the difference if either value is missing.
    missing_differences: Floats
    # By feature: the scaled value of an implicit zero in a sparse query, and in a training row.
    query_zeros: Floats
    training_zeros: Floats


class CompressedMatrix(Struct):
    """A CSR or CSC matrix."""

    values: Floats
    indices: Ints
    offsets: Longs


def to_compressed_matrix(matrix: SparseMatrix) -> CompressedMatrix:
    """Return a struct for kernels that shares the arrays of `matrix`."""
    return CompressedMatrix(
        values=matrix.values, indices=matrix.column_indices, offsets=matrix.row_offsets
    )


@inlined
def add_tie_tolerance(distance: float) -> float:
    """Return the largest distance that is tied with `distance`."""
    return distance * TIE_FACTOR + ABSOLUTE_TIE_TOLERANCE


@inlined
def compute_extended_range(value: float) -> float:
    """Return the length of the smallest interval that contains [0, 1] and `value`."""
    upper_bound = value if value > 1 else 1.0
    lower_bound = value if value < 0 else 0.0
    return upper_bound - lower_bound


@inlined
def compute_missing_difference(value: float, other: float) -> float:
    """Return the largest possible difference, at most 1, if `value` or `other` is NaN."""
    observed = value if value == value else other
    farthest = observed if observed > 0.5 else 1 - observed
    return farthest if farthest < 1 else 1.0


@inlined
def compute_difference(
    value: float, other: float, is_nominal: int, missing_difference: float, value_range: float
) -> float:
    """Return the absolute difference between `value` and `other` of one feature.

    If `is_nominal`, it is 0, 1 or, for a missing value, `missing_difference`. Otherwise it is in
    units of `value_range`.
    """
    if is_nominal:
        is_missing = (value != value) | (other != other)
        mismatch = 1.0 if value != other else 0.0
        return missing_difference if is_missing else mismatch
    difference = abs(value - other) / value_range
    return difference if difference == difference else compute_missing_difference(value, other)


@inlined
def sum_lanes(vector: Vector) -> float:
    """Return the sum of the four lanes of `vector`."""
    low_sum = extract_lane(vector, 0) + extract_lane(vector, 1)
    return float(low_sum + (extract_lane(vector, 2) + extract_lane(vector, 3)))


@inlined
def compute_dense_distance(
    index: DenseIndex, position: int, query: Floats, scales: Floats, has_missing: bool
) -> float:
    """Return the distance from `query` to the row at `position` of `index.ordered_values`.

    This is `compute_difference`, vectorised. `scales` multiplies each feature's term.
    `has_missing` may be false only if both are complete.
    """
    total = broadcast4(0.0)
    for feature in range(0, index.feature_count, 4):
        value = load_vector4(query, feature)
        other = load_vector4(index.ordered_values, position * index.feature_count + feature)
        term = value - other
        term = term * term if index.is_squared else vector_max(term, other - value)
        term *= load_vector4(scales, feature)
        max_term = load_vector4(index.max_terms, feature)
        capped = select_if_less(term, max_term, term, max_term)
        if has_missing:
            observed = select_if_less(value, math.inf, value, other)
            farthest = vector_max(observed, broadcast4(1.0) - observed)
            farthest = select_if_less(farthest, 1.0, farthest, 1.0)
            if index.is_squared:
                farthest *= farthest
            farthest *= load_vector4(index.missing_factors, feature)
            capped = select_if_less(term, math.inf, capped, farthest)
        total += capped
    return sum_lanes(total)


@inlined
def compute_sparse_distance(
    metric: DistanceMetric,
    queries: CompressedMatrix,
    query: int,
    rows: CompressedMatrix,
    row: int,
    extends_ranges: bool,
    weight: float,
    sums: Floats,
) -> float:
    """Return the `metric` distance between `queries[query]` and `rows[row]`, both in CSR format.

    With `extends_ranges`, a query's value outside [0, 1] extends its feature's range. Unless
    `weight` is 0, add `weight` times each feature's difference to `sums`.
    """
    query_entry = queries.offsets[query]
    query_end = queries.offsets[query + 1]
    row_entry = rows.offsets[row]
    row_end = rows.offsets[row + 1]
    distance = 0.0
    while query_entry < query_end or row_entry < row_end:
        feature = metric.feature_count
        if query_entry < query_end:
            feature = queries.indices[query_entry]
        if row_entry < row_end and rows.indices[row_entry] < feature:
            feature = rows.indices[row_entry]
        query_value = metric.query_zeros[feature]
        if query_entry < query_end and queries.indices[query_entry] == feature:
            query_value = queries.values[query_entry]
            query_entry += 1
        row_value = metric.training_zeros[feature]
        if row_entry < row_end and rows.indices[row_entry] == feature:
            row_value = rows.values[row_entry]
            row_entry += 1
        difference = compute_difference(
            query_value,
            row_value,
            metric.is_nominal[feature],
            metric.missing_differences[feature],
            compute_extended_range(query_value) if extends_ranges else 1.0,
        )
        distance += difference * difference if metric.is_squared else difference
        if weight:
            sums[feature] += weight * difference
    return distance
