"""The structs of a dense index and its search."""

from matai.base.arrays import Bytes, Floats, Ints, Longs
from matai.jit import InlineStruct, Struct
from matai.neighbours.block_vectors import Floats32
from matai.neighbours.heap import DistanceHeap

# Rows are loaded four values at a time, which may read this far past the last feature.
VECTOR_PADDING = 3


class KdTree(InlineStruct):
    """Node n has children 2n and 2n + 1, and the root is 1. A leaf is one block of rows."""

    # One more than the largest node number, or 0 if the index has no tree.
    node_count: int
    # By node: its range of blocks, which is empty for an unused node number.
    first_blocks: Ints
    end_blocks: Ints
    # `[node, feature]`: the bounds of the non-missing values. A missing value is never nearer.
    lower_bounds: Floats
    upper_bounds: Floats
    sort_keys: Floats


class Prefilter(InlineStruct):
    """The rows in the reduced precision from which lower bounds on distances are computed."""

    numeric_count: int
    numeric_features: Ints
    nominal_count: int
    nominal_features: Ints
    # The numeric features with a missing value, if the distance is squared.
    incomplete_count: int
    incomplete_features: Ints
    # By feature.
    centres: Floats
    # `numeric_count + 2 * incomplete_count`.
    column_count: int
    relative_error: float
    # `[block, 1 + column, lane]`, where each row's bias comes first.
    block_columns: Floats32
    # `[block, categorical feature, lane]`.
    block_codes: Bytes


class DenseIndex(Struct):
    """Min-max scaled rows, in blocks. Set `values` and `row_count`, then call `build_index`."""

    # `[row, feature]`.
    values: Floats
    # The same in block order, so that a block is contiguous, followed by `VECTOR_PADDING` values.
    # Without a tree, the two share their memory.
    ordered_values: Floats
    row_count: int
    feature_count: int
    # True for the squared Euclidean distance, and False for the Manhattan distance.
    is_squared: bool
    is_nominal: Ints
    # By feature, padded with 0: the largest term of a distance, and the factor of the term of a
    # missing value.
    max_terms: Floats
    missing_factors: Floats
    has_missing: bool
    block_count: int
    # The row indices in block order. Every block but the last is full.
    row_order: Ints
    # By block: a bit for the last lane of each run. A run is consecutive lanes of identical rows.
    run_ends: Longs
    prefilter: Prefilter
    tree: KdTree
    build_tree_address: int


class DenseSearch(Struct):
    """One thread's queries and workspace. A slot is a query's position in the current tile."""

    index: DenseIndex
    # The number of neighbours, or 0 to find every row within the query's entry of `radii`.
    k: int
    radii: Floats
    # `[query, feature]`, scaled, and the range of queries to search.
    query_values: Floats
    first_query: int
    end_query: int
    # The result of `find_dense_neighbours`: the rows in ascending order, and by row, its distance.
    neighbour_rows: Ints
    distances: Floats
    find_address: int
    cancel_flag: Ints

    # The current tile, and the limits on the sizes of the next and of any tile.
    tile_start: int
    tile_end: int
    tile_size: int
    slot_count: int
    # `[slot, padded feature]`: the values, and the factors by which they extend the ranges.
    tile_values: Floats
    tile_scales: Floats
    # `[slot, column]` and `[slot, categorical feature]`, for the prefilter.
    tile_columns: Floats32
    tile_codes: Bytes
    # By slot.
    has_missing: Ints
    biases: Floats
    cutoffs: Floats
    candidate_counts: Longs
    # `[slot, entry]`, and a view of one slot's heap.
    heap_distances: Floats
    heap: DistanceHeap
    # `[slot, candidate]`: the runs that were within the cutoff when they were visited, by their
    # first position in `row_order`. The slots share `buffer_size` entries equally. The arrays have
    # one more entry for each row, so the last slot of a tile can exceed its capacity.
    buffer_size: int
    candidate_capacity: int
    candidate_positions: Ints
    candidate_distances: Floats
    # A bit for each neighbour's row, and a bit for each nonzero word of those.
    row_bits: Longs
    word_bits: Longs
    # The slots that need a scan.
    scan_slots: Ints
    # The nodes still to visit, and a lower bound on each one's distances.
    node_stack: Ints
    node_bounds: Floats
