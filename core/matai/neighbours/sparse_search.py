"""Exact nearest-neighbour search over sparse rows.

An inverted index gives each training row's distance up to cancellation error. The rows that could
be among the k nearest are then measured term by term, so ties are those of the dense search.
"""

import math

import numpy as np

from matai.base.arrays import Array, Floats, Ints
from matai.components.sparse_matrix import SparseMatrix
from matai.jit import Struct, inlined, kernel
from matai.neighbours.distance import (
    CompressedMatrix,
    DistanceMetric,
    add_tie_tolerance,
    compute_difference,
    compute_extended_range,
    compute_sparse_distance,
    to_compressed_matrix,
)
from matai.neighbours.heap import DistanceHeap, allocate_heap, replace_heap_max, reset_heap

# A bound on an estimate's error, relative to the sum of its terms.
ESTIMATE_TOLERANCE = 1e-9
# A missing category differs from every category, as in the dense search.
MISSING_CATEGORY_DIFFERENCE = 1.0


class SparseIndex(Struct):
    metric: DistanceMetric
    rows: CompressedMatrix
    columns: CompressedMatrix
    row_count: int
    # By training row: its stored features' part of the squared distance from an all-zero query.
    base_distances: Floats
    max_base_distance: float


class SparseSearch(Struct):
    training: SparseIndex
    queries: CompressedMatrix
    # The result of `find_sparse_neighbours`: the rows in ascending order.
    neighbour_rows: Ints
    # The squared distance of each training row, and the k smallest.
    distances: Floats
    heap: DistanceHeap


@inlined
def _compute_term(query_value: float, training_value: float, is_nominal: int) -> float:
    """Return one feature's part of the squared distance."""
    value_range = compute_extended_range(query_value)
    difference = compute_difference(
        query_value, training_value, is_nominal, MISSING_CATEGORY_DIFFERENCE, value_range
    )
    return difference * difference


@kernel
def compute_base_distances(training: SparseIndex) -> None:
    metric = training.metric
    rows = training.rows
    for row in range(training.row_count):
        total = 0.0
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            feature = rows.indices[entry]
            total += _compute_term(
                metric.query_zeros[feature], rows.values[entry], metric.is_nominal[feature]
            )
        training.base_distances[row] = total


@inlined
def _estimate_distances(state: SparseSearch, query: int) -> float:
    """Fill `distances`, less a constant, and return a bound on their error."""
    training = state.training
    metric = training.metric
    queries = state.queries
    columns = training.columns
    distances = state.distances
    for row in range(training.row_count):
        distances[row] = training.base_distances[row]
    for entry in range(queries.offsets[query], queries.offsets[query + 1]):
        feature = queries.indices[entry]
        value = queries.values[entry]
        zero = metric.query_zeros[feature]
        is_nominal = metric.is_nominal[feature]
        implicit_term = _compute_term(value, metric.training_zeros[feature], is_nominal)
        for slot in range(columns.offsets[feature], columns.offsets[feature + 1]):
            stored = columns.values[slot]
            distances[columns.indices[slot]] += (
                _compute_term(value, stored, is_nominal)
                - _compute_term(zero, stored, is_nominal)
                - implicit_term
            )
    entry_count = queries.offsets[query + 1] - queries.offsets[query]
    return float(ESTIMATE_TOLERANCE * (1 + entry_count + training.max_base_distance))


@inlined
def _find_kth_distance(state: SparseSearch) -> float:
    heap = state.heap
    distances = state.distances
    reset_heap(heap)
    kth_distance = math.inf
    for row in range(state.training.row_count):
        if distances[row] < kth_distance:
            replace_heap_max(heap, distances[row])
            kth_distance = heap.distances[0]
    return kth_distance


@inlined
def find_sparse_neighbours(state: SparseSearch, query: int) -> int:
    """Find the k nearest rows to `query`, and those tied with the k-th. Return their number."""
    training = state.training
    distances = state.distances
    error_bound = _estimate_distances(state, query)
    cutoff = _find_kth_distance(state) + 2 * error_bound
    for row in range(training.row_count):
        if distances[row] <= cutoff:
            # With a weight of 0, the last argument is not written.
            distances[row] = compute_sparse_distance(
                training.metric, state.queries, query, training.rows, row, True, 0.0, distances
            )
        else:
            distances[row] = math.inf
    cutoff = add_tie_tolerance(_find_kth_distance(state))
    count = 0
    for row in range(training.row_count):
        if distances[row] <= cutoff:
            state.neighbour_rows[count] = row
            count += 1
    return count


def build_sparse_index(matrix: SparseMatrix, zeros: Floats, is_nominal: Array) -> SparseIndex:
    """Index the scaled `matrix`. `zeros` is each feature's value for an entry that it omits."""
    row_count, feature_count = matrix.shape
    metric = DistanceMetric(
        feature_count=feature_count,
        is_squared=True,
        is_nominal=is_nominal.astype(np.int32),
        missing_differences=np.full(feature_count, MISSING_CATEGORY_DIFFERENCE),
        query_zeros=zeros,
        # A zero outside [0, 1] occurs in no training row, and would only add cancellation.
        training_zeros=zeros.clip(0, 1),
    )
    index = SparseIndex(
        metric=metric,
        rows=to_compressed_matrix(matrix),
        columns=to_compressed_matrix(SparseMatrix.from_scipy(matrix.to_scipy().T)),
        row_count=row_count,
        base_distances=np.empty(row_count),
    )
    compute_base_distances(index)
    index.max_base_distance = float(index.base_distances.max())
    return index


def allocate_sparse_search(index: SparseIndex, queries: SparseMatrix, k: int) -> SparseSearch:
    """Return one thread's workspace for the `k` nearest neighbours of the scaled `queries`."""
    return SparseSearch(
        training=index,
        queries=to_compressed_matrix(queries),
        neighbour_rows=np.empty(index.row_count, np.int32),
        distances=np.empty(index.row_count),
        heap=allocate_heap(k),
    )
