"""Exhaustive search for the nearest neighbours of a dataset's own rows."""

from matai.base.arrays import Floats, Ints
from matai.base.cancel import stop_if_cancelled
from matai.jit import Struct, inlined, kernel, offset_pointer, vectorized_kernel
from matai.neighbours.distance import (
    CompressedMatrix,
    DistanceMetric,
    compute_difference,
    compute_sparse_distance,
)

# Cancellation is checked between batches of queries that read about this many values.
BATCH_VALUES = 100_000_000


class NeighbourSearchState(Struct):
    metric: DistanceMetric
    row_count: int
    # A dense table as `[feature, row]`, and whether each feature has a missing value.
    dense_values: Floats
    has_missing: Ints
    # A sparse table, in place of those two.
    sparse_rows: CompressedMatrix
    k: int
    # By query: its row, and the range of rows to search.
    query_rows: Ints
    range_starts: Ints
    range_ends: Ints
    # `[query, slot]`, not sorted by distance, and padded with -1.
    neighbour_indices: Ints
    # `[query, entry]`: the k smallest distances so far and their slots, from which a search
    # continues. They are in eviction order: by descending distance, and then by ascending slot.
    nearest_distances: Floats
    nearest_slots: Ints
    # Workspace: the distance to each row of the range, and `k + row_count` entries for a window.
    distances: Floats
    window_distances: Floats
    window_slots: Ints


@inlined
def load_window(state: NeighbourSearchState, query: int, distances: Floats, slots: Ints) -> None:
    """Copy the k entries of `query` to `distances` and `slots`, for `replace_farthest`."""
    for entry in range(state.k):
        distances[entry] = state.nearest_distances[query * state.k + entry]
        slots[entry] = state.nearest_slots[query * state.k + entry]


@inlined
def store_window(state: NeighbourSearchState, query: int, distances: Floats, slots: Ints) -> None:
    """Copy the first k of `distances` and `slots` to the entries of `query`."""
    for entry in range(state.k):
        state.nearest_distances[query * state.k + entry] = distances[entry]
        state.nearest_slots[query * state.k + entry] = slots[entry]


@inlined
def replace_farthest(distances: Floats, slots: Ints, k: int, distance: float) -> int:
    """Evict entry 0 of `k` entries in eviction order, and insert `distance`. Return its slot.

    The result is in entries 1 to `k`. A new nearest row, as in sorted data, takes constant time.
    """
    slot = slots[0]
    index = k
    # Entry 0 is farther than `distance`, so it ends both loops.
    while distances[index - 1] < distance:
        distances[index] = distances[index - 1]
        slots[index] = slots[index - 1]
        index -= 1
    while distances[index - 1] == distance and slots[index - 1] > slot:
        distances[index] = distance
        slots[index] = slots[index - 1]
        index -= 1
    distances[index] = distance
    slots[index] = slot
    return int(slot)


@inlined
def _select_nearest(state: NeighbourSearchState, query: int) -> None:
    """Update the query's neighbours from `distances`."""
    k = state.k
    distances = state.distances
    window_distances = state.window_distances
    window_slots = state.window_slots
    row = state.query_rows[query]
    start = state.range_starts[query]
    neighbours = offset_pointer(state.neighbour_indices, query * k)
    if k == 1:
        # A running minimum needs no window.
        min_distance = state.nearest_distances[query]
        for offset in range(state.range_ends[query] - start):
            if distances[offset] < min_distance and start + offset != row:
                min_distance = distances[offset]
                neighbours[0] = start + offset
        state.nearest_distances[query] = min_distance
        return
    load_window(state, query, window_distances, window_slots)
    kth_distance = window_distances[0]
    for offset in range(state.range_ends[query] - start):
        if distances[offset] < kth_distance and start + offset != row:
            slot = replace_farthest(window_distances, window_slots, k, distances[offset])
            neighbours[slot] = start + offset
            window_distances = offset_pointer(window_distances, 1)
            window_slots = offset_pointer(window_slots, 1)
            kth_distance = window_distances[0]
    store_window(state, query, window_distances, window_slots)


@inlined
def _compute_dense_distances(
    state: NeighbourSearchState, query: int, values: Floats, stride: int, count: int
) -> None:
    """Fill `distances` for `count` rows. Feature f of the first is at `values[f * stride]`."""
    metric = state.metric
    distances = state.distances
    is_squared = metric.is_squared
    row = state.query_rows[query]
    for index in range(count):
        distances[index] = 0.0
    for feature in range(metric.feature_count):
        value = state.dense_values[feature * state.row_count + row]
        others = offset_pointer(values, feature * stride)
        is_nominal = metric.is_nominal[feature]
        missing_difference = metric.missing_differences[feature]
        if is_squared and not is_nominal and not state.has_missing[feature]:
            for index in range(count):
                distances[index] += (value - others[index]) * (value - others[index])
            continue
        for index in range(count):
            difference = compute_difference(
                value, others[index], is_nominal, missing_difference, 1.0
            )
            distances[index] += difference * difference if is_squared else difference


@vectorized_kernel
def find_dense_nearest(state: NeighbourSearchState, queries: Ints, query_count: int) -> None:
    for position in range(query_count):
        query = queries[position]
        start = state.range_starts[query]
        values = offset_pointer(state.dense_values, start)
        count = state.range_ends[query] - start
        _compute_dense_distances(state, query, values, state.row_count, count)
        _select_nearest(state, query)


@vectorized_kernel
def count_nearer_samples(
    state: NeighbourSearchState,
    queries: Ints,
    query_count: int,
    samples: Floats,
    sample_count: int,
    counts: Ints,
) -> None:
    """Count the `[feature, sample]` rows that are nearer to each query than its k-th neighbour."""
    for position in range(query_count):
        query = queries[position]
        _compute_dense_distances(state, query, samples, sample_count, sample_count)
        kth_distance = state.nearest_distances[query * state.k]
        count = 0
        for sample in range(sample_count):
            count += state.distances[sample] < kth_distance
        counts[position] = count


@vectorized_kernel
def add_dense_differences(
    state: NeighbourSearchState, query_count: int, weights: Floats, sums: Floats
) -> None:
    metric = state.metric
    k = state.k
    for feature in range(metric.feature_count):
        values = offset_pointer(state.dense_values, feature * state.row_count)
        is_nominal = metric.is_nominal[feature]
        missing_difference = metric.missing_differences[feature]
        total = 0.0
        for pair in range(query_count * k):
            if state.neighbour_indices[pair] >= 0:
                value = values[state.query_rows[pair // k]]
                other = values[state.neighbour_indices[pair]]
                difference = compute_difference(value, other, is_nominal, missing_difference, 1.0)
                total += weights[pair] * difference
        sums[feature] = total


@kernel
def find_sparse_nearest(state: NeighbourSearchState, queries: Ints, query_count: int) -> None:
    rows = state.sparse_rows
    for position in range(query_count):
        query = queries[position]
        row = state.query_rows[query]
        start = state.range_starts[query]
        for offset in range(state.range_ends[query] - start):
            # With a weight of 0, the last argument is not written.
            state.distances[offset] = compute_sparse_distance(
                state.metric, rows, row, rows, start + offset, False, 0.0, state.distances
            )
        _select_nearest(state, query)


@kernel
def add_sparse_differences(
    state: NeighbourSearchState, query_count: int, weights: Floats, sums: Floats
) -> None:
    rows = state.sparse_rows
    k = state.k
    for pair in range(query_count * k):
        neighbour = state.neighbour_indices[pair]
        if neighbour >= 0:
            row = state.query_rows[pair // k]
            compute_sparse_distance(
                state.metric, rows, row, rows, neighbour, False, weights[pair], sums
            )


def search_exhaustively(state: NeighbourSearchState, queries: Ints, is_sparse: bool) -> None:
    """Update the neighbours of each of `queries` with every row of its range."""
    max_length = int((state.range_ends[queries] - state.range_starts[queries]).max(initial=0))
    batch_size = 1 + BATCH_VALUES // (max_length * state.metric.feature_count + 1)
    find_nearest = find_sparse_nearest if is_sparse else find_dense_nearest
    for start in range(0, len(queries), batch_size):
        stop_if_cancelled()
        batch = queries[start : start + batch_size]
        find_nearest(state, batch, len(batch))
