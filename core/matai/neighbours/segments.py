"""Continuing an exhaustive search with indexes, so that every neighbour keeps its slot.

A neighbour's slot depends on each earlier row that was among the k nearest. So a range is cut into
segments of geometrically growing length, and each is indexed. Only the rows of a segment that are
within the k-th distance so far can be neighbours, and they are replayed in row order. A query for
which many rows are that near, as in sorted data, searches the segment exhaustively.
"""

import numpy as np

from matai.base.arrays import Floats, Ints
from matai.jit import call, inlined, kernel, offset_pointer
from matai.neighbours.brute_force import (
    NeighbourSearchState,
    count_nearer_samples,
    load_window,
    replace_farthest,
    search_exhaustively,
    store_window,
)
from matai.neighbours.dense_index import build_dense_index
from matai.neighbours.dense_search import search_in_parallel
from matai.neighbours.distance import DistanceMetric, compute_difference
from matai.neighbours.layout import DenseSearch

# These rows of a range have been searched exhaustively.
FIRST_SEGMENT_ROWS = 128
GROWTH_FACTOR = 4
# An index sums a distance's terms in another order, which changes it by less than this ratio.
SUMMATION_FACTOR = 1 + 1e-9
# If more than `MAX_NEARER_SAMPLES` of these evenly spaced rows of a segment are within a query's
# k-th distance, an exhaustive search is faster than replaying the candidates.
SAMPLE_COUNT = 32
MAX_NEARER_SAMPLES = 3


@inlined
def _compute_sequential_distance(metric: DistanceMetric, values: Floats, others: Floats) -> float:
    """Return the distance between two rows, rounded exactly as in `find_dense_nearest`."""
    distance = 0.0
    for feature in range(metric.feature_count):
        difference = compute_difference(
            values[feature],
            others[feature],
            metric.is_nominal[feature],
            metric.missing_differences[feature],
            1.0,
        )
        distance += difference * difference if metric.is_squared else difference
    return distance


@kernel
def replay_segment(
    state: NeighbourSearchState,
    queries: Ints,
    first_row: int,
    search: DenseSearch,
    window_distances: Floats,
    window_slots: Ints,
) -> None:
    """Update the neighbours of `queries` with the indexed rows, which start at `first_row`."""
    feature_count = state.metric.feature_count
    for position in range(search.first_query, search.end_query):
        count = call(search.find_address, search, position)
        if count < 0:
            return
        if not count:
            continue
        query = queries[position]
        distances = window_distances
        slots = window_slots
        load_window(state, query, distances, slots)
        values = offset_pointer(search.query_values, position * feature_count)
        for neighbour in range(count):
            row = search.neighbour_rows[neighbour]
            if search.distances[row] > distances[0] * SUMMATION_FACTOR:
                continue
            others = offset_pointer(search.index.values, row * feature_count)
            distance = _compute_sequential_distance(state.metric, values, others)
            if distance < distances[0] and first_row + row != state.query_rows[query]:
                slot = replace_farthest(distances, slots, state.k, distance)
                state.neighbour_indices[query * state.k + slot] = first_row + row
                distances = offset_pointer(distances, 1)
                slots = offset_pointer(slots, 1)
        store_window(state, query, distances, slots)


def _search_with_index(
    state: NeighbourSearchState, queries: Ints, first_row: int, end_row: int
) -> None:
    """Update the neighbours of `queries` with an index of `range(first_row, end_row)`."""
    metric = state.metric
    rows = state.dense_values.T
    index = build_dense_index(
        rows[first_row:end_row], metric.is_nominal, metric.is_squared, metric.missing_differences
    )
    window_size = state.k + end_row - first_row

    def replay_queries(search: DenseSearch) -> None:
        window = np.empty(window_size), np.empty(window_size, np.int32)
        replay_segment(state, queries, first_row, search, *window)

    query_values = np.ascontiguousarray(rows[state.query_rows[queries]])
    radii = state.nearest_distances[queries, 0] * SUMMATION_FACTOR
    search_in_parallel(replay_queries, index, query_values, 0, radii)


def search_segments(state: NeighbourSearchState, queries: Ints, start: int, end: int) -> None:
    """Extend the search for `queries` from the first segment to all of `range(start, end)`."""
    first_row = start + FIRST_SEGMENT_ROWS
    while first_row < end:
        end_row = min(start + (first_row - start) * GROWTH_FACTOR, end)
        # No row is nearer than 0.
        queries = queries[state.nearest_distances[queries, 0] > 0]
        sample_rows = np.linspace(first_row, end_row - 1, SAMPLE_COUNT).astype(np.int64)
        samples = np.ascontiguousarray(state.dense_values[:, sample_rows])
        counts = np.empty(len(queries), np.int32)
        count_nearer_samples(state, queries, len(queries), samples, SAMPLE_COUNT, counts)
        is_exhaustive = counts > MAX_NEARER_SAMPLES
        state.range_starts[queries] = first_row
        state.range_ends[queries] = end_row
        search_exhaustively(state, queries[is_exhaustive], is_sparse=False)
        if not is_exhaustive.all():
            _search_with_index(state, queries[~is_exhaustive], first_row, end_row)
        first_row = end_row
