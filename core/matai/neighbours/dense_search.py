"""Exact search of a dense index.

A query first descends the k-d tree, if there is one. If that would visit too many blocks, it scans
every block instead, together with the other queries of its tile, so that a block is loaded into the
cache once for all of them. Either way, the prefilter selects the rows of a block whose exact
distance is computed, and the result is the same. A run of identical rows is one candidate.
"""

import math
from collections.abc import Callable

import numpy as np

from matai.base.arrays import Floats, Ints
from matai.base.cancel import get_cancel_flag, stop_if_cancelled
from matai.base.parallel import get_fit_thread_count, side_by_side
from matai.jit import count_trailing_zeros, helper, inlined, kernel, offset_pointer, prefetch
from matai.neighbours.block_vectors import BLOCK_SIZE, mask_less_equal
from matai.neighbours.distance import (
    add_tie_tolerance,
    compute_dense_distance,
    compute_extended_range,
)
from matai.neighbours.heap import DistanceHeap, replace_heap_max, reset_heap
from matai.neighbours.kd_tree import compute_node_bound
from matai.neighbours.layout import VECTOR_PADDING, DenseIndex, DenseSearch
from matai.neighbours.prefilter import (
    compute_block_bounds,
    compute_bound_limit,
    encode_row,
    select_nearest_lanes,
)

TILE_SIZE = 64
# A query of a full tile can store this many candidates, plus `CANDIDATES_PER_NEIGHBOUR` times k.
BASE_CANDIDATE_CAPACITY = 1024
CANDIDATES_PER_NEIGHBOUR = 8
MAX_STACK_SIZE = 64
MAX_PREFETCH_FEATURES = 4
VALUES_PER_CACHE_LINE = 8
GOLDEN_FRACTION = 0.618
# A block costs about this many times as much in a tree search as in a scan.
TREE_COST_RATIO = 4
# Once this many more of a tile's tree searches were abandoned than finished, the others visit only
# `SEED_BLOCK_COUNT` blocks, which give the scan an initial cutoff.
MAX_EXCESS_FAILURES = 3
SEED_BLOCK_COUNT = 2
# A thread is worth starting for this many pairs of values.
MIN_TASK_VALUES = 50_000_000
TASKS_PER_THREAD = 4


@inlined
def _get_query_offset(search: DenseSearch, slot: int) -> int:
    return slot * (search.index.feature_count + VECTOR_PADDING)


@inlined
def _select_heap(search: DenseSearch, slot: int) -> DistanceHeap:
    heap = search.heap
    heap.k = search.k
    heap.distances = offset_pointer(search.heap_distances, slot * search.k)
    return heap


@inlined
def _mark_neighbour(search: DenseSearch, row: int, distance: float) -> None:
    search.distances[row] = distance
    search.row_bits[row >> 6] |= 1 << (row & 63)
    search.word_bits[row >> 12] |= 1 << ((row >> 6) & 63)


@inlined
def _get_run_length(index: DenseIndex, position: int) -> int:
    run_ends = index.run_ends[position // BLOCK_SIZE]
    return int(count_trailing_zeros(run_ends >> (position % BLOCK_SIZE))) + 1


@inlined
def _add_candidate(search: DenseSearch, slot: int, position: int, distance: float) -> None:
    """Append a run to the candidates of `slot`. On overflow, the tile ends at `slot`."""
    count = search.candidate_counts[slot]
    search.candidate_counts[slot] = count + 1
    if count == search.candidate_capacity:
        # This overwrites the candidates of the later slots, whose queries move to the next tile.
        search.tile_end = search.tile_start + slot + 1
    search.candidate_positions[slot * search.candidate_capacity + count] = position
    search.candidate_distances[slot * search.candidate_capacity + count] = distance


@helper
def _visit_block(search: DenseSearch, block: int, slots: Ints, slot_count: int) -> None:
    """Add the rows of `block` that are within the cutoff to the candidates of each of `slots`."""
    index = search.index
    prefilter = index.prefilter
    lane_count = index.row_count - block * BLOCK_SIZE
    valid_lanes = -1 if lane_count >= BLOCK_SIZE else ~(-1 << lane_count)
    for slot_index in range(slot_count):
        slot = slots[slot_index]
        if search.tile_start + slot >= search.tile_end:
            break
        bounds = compute_block_bounds(
            index,
            block,
            offset_pointer(search.tile_columns, slot * prefilter.column_count),
            offset_pointer(search.tile_codes, slot * prefilter.nominal_count),
        )
        cutoff = search.cutoffs[slot]
        bias = search.biases[slot]
        lanes = valid_lanes & mask_less_equal(bounds, compute_bound_limit(index, cutoff, bias))
        if not lanes:
            continue
        query = offset_pointer(search.tile_values, _get_query_offset(search, slot))
        scales = offset_pointer(search.tile_scales, _get_query_offset(search, slot))
        heap = _select_heap(search, slot)
        # Visiting the nearest rows first lowers the cutoff, so that the others are rejected.
        nearest_lanes = lanes
        if cutoff == math.inf:
            nearest_lanes = select_nearest_lanes(index, bounds, lanes, bias, search.k)
        while lanes:
            lane = count_trailing_zeros(lanes & nearest_lanes or lanes)
            position = block * BLOCK_SIZE + lane
            run_length = _get_run_length(index, position)
            lanes &= ~(~(-2 << (run_length - 1)) << lane)
            distance = compute_dense_distance(
                index, position, query, scales, search.has_missing[slot] != 0
            )
            if distance > cutoff:
                continue
            _add_candidate(search, slot, position, distance)
            while run_length and search.k and distance < heap.distances[0]:
                run_length -= 1
                replace_heap_max(heap, distance)
                kth_cutoff = add_tie_tolerance(heap.distances[0])
                if kth_cutoff < cutoff:
                    cutoff = kth_cutoff
                    lanes &= mask_less_equal(bounds, compute_bound_limit(index, cutoff, bias))
        search.cutoffs[slot] = cutoff


@inlined
def _scan_blocks(search: DenseSearch, slot_count: int) -> None:
    """Visit every block for the first `slot_count` of `scan_slots`.

    In sorted data, consecutive blocks would each lower the cutoff a little, and most rows would be
    candidates. An odd stride modulo a power of two visits each block once, in a scattered order.
    """
    block_count = search.index.block_count
    modulus = 1
    while modulus < block_count:
        modulus *= 2
    stride = int(modulus * GOLDEN_FRACTION) | 1
    for step in range(modulus):
        block = step * stride & (modulus - 1)
        if block < block_count:
            _visit_block(search, block, search.scan_slots, slot_count)


@inlined
def _prefetch_block(index: DenseIndex, block: int) -> None:
    """Prefetch the rows of a small `block`, which would otherwise miss the cache one at a time."""
    if index.feature_count <= MAX_PREFETCH_FEATURES:
        start = block * BLOCK_SIZE * index.feature_count
        end = min((block + 1) * BLOCK_SIZE, index.row_count) * index.feature_count
        for offset in range(start, end, VALUES_PER_CACHE_LINE):
            prefetch(index.ordered_values, offset)


@helper
def _search_tree(search: DenseSearch, slots: Ints, max_block_count: int) -> bool:
    """Search for `slots[0]` by branch and bound. Return False if it needs too many blocks."""
    index = search.index
    tree = index.tree
    slot = slots[0]
    query = offset_pointer(search.tile_values, _get_query_offset(search, slot))
    scales = offset_pointer(search.tile_scales, _get_query_offset(search, slot))
    search.node_stack[0] = 1
    search.node_bounds[0] = 0.0
    stack_size = 1
    block_count = 0
    while stack_size:
        stack_size -= 1
        node = search.node_stack[stack_size]
        # A second tolerance allows for rounding error in the bound.
        if search.node_bounds[stack_size] > add_tie_tolerance(search.cutoffs[slot]):
            continue
        if block_count == max_block_count:
            return False
        if tree.end_blocks[node] - tree.first_blocks[node] == 1:
            _prefetch_block(index, tree.first_blocks[node])
            _visit_block(search, tree.first_blocks[node], slots, 1)
            block_count += 1
            continue
        left_bound = compute_node_bound(index, 2 * node, query, scales)
        right_bound = compute_node_bound(index, 2 * node + 1, query, scales)
        # The nearer child goes on top of the stack.
        search.node_stack[stack_size] = 2 * node + (left_bound <= right_bound)
        search.node_bounds[stack_size] = max(left_bound, right_bound)
        search.node_stack[stack_size + 1] = 2 * node + (left_bound > right_bound)
        search.node_bounds[stack_size + 1] = min(left_bound, right_bound)
        stack_size += 2
    return True


@inlined
def _load_query(search: DenseSearch, slot: int) -> None:
    index = search.index
    query = search.tile_start + slot
    values = offset_pointer(search.query_values, query * index.feature_count)
    offset = _get_query_offset(search, slot)
    has_missing = index.has_missing != 0
    for feature in range(index.feature_count):
        value = values[feature]
        has_missing |= value != value
        value_range = compute_extended_range(0.0 if index.is_nominal[feature] else value)
        search.tile_values[offset + feature] = value
        search.tile_scales[offset + feature] = 1 / (
            value_range * value_range if index.is_squared else value_range
        )
    search.has_missing[slot] = has_missing
    search.biases[slot] = encode_row(
        index,
        values,
        offset_pointer(search.tile_columns, slot * index.prefilter.column_count),
        offset_pointer(search.tile_codes, slot * index.prefilter.nominal_count),
        True,
    )
    search.cutoffs[slot] = math.inf if search.k else search.radii[query]


@inlined
def _clear_candidates(search: DenseSearch, slot: int) -> None:
    search.candidate_counts[slot] = 0
    reset_heap(_select_heap(search, slot))


@inlined
def _search_tile(search: DenseSearch, first_query: int) -> None:
    """Find the final cutoff and the candidates of each query of the tile at `first_query`."""
    index = search.index
    search.tile_start = first_query
    search.tile_end = min(first_query + search.tile_size, search.end_query)
    search.candidate_capacity = search.buffer_size // search.tile_size
    scan_count = 0
    excess_failures = 0
    for slot in range(search.tile_end - search.tile_start):
        if first_query + slot == search.tile_end:
            break
        _load_query(search, slot)
        _clear_candidates(search, slot)
        search.scan_slots[scan_count] = slot
        if index.tree.node_count:
            max_block_count = SEED_BLOCK_COUNT if search.k else 0
            if excess_failures < MAX_EXCESS_FAILURES:
                max_block_count = index.block_count // TREE_COST_RATIO
            if _search_tree(search, offset_pointer(search.scan_slots, scan_count), max_block_count):
                excess_failures -= 1
                continue
            excess_failures += 1
            _clear_candidates(search, slot)
        scan_count += 1
    if scan_count:
        _scan_blocks(search, scan_count)
    # Many ties need a larger part of the buffer. A tile of one query has an entry for every row.
    tile_size = min(2 * search.tile_size, search.slot_count)
    for slot in range(search.tile_end - search.tile_start):
        required_capacity = min(2 * search.candidate_counts[slot], index.row_count)
        if tile_size * required_capacity > search.buffer_size:
            tile_size = search.buffer_size // required_capacity
    search.tile_size = tile_size


@inlined
def _collect_marked_rows(search: DenseSearch) -> int:
    """Move the marked rows to `neighbour_rows` in ascending order, and return their number."""
    count = 0
    for group in range((search.index.row_count >> 12) + 1):
        words = search.word_bits[group]
        search.word_bits[group] = 0
        while words:
            word = (group << 6) + count_trailing_zeros(words)
            words ^= 1 << (word & 63)
            bits = search.row_bits[word]
            search.row_bits[word] = 0
            while bits:
                bit = count_trailing_zeros(bits)
                bits ^= 1 << bit
                search.neighbour_rows[count] = (word << 6) + bit
                count += 1
    return count


@kernel
def find_dense_neighbours(search: DenseSearch, query: int) -> int:
    """Find the k nearest rows to `query`, and those tied with the k-th. Return their number.

    Call it for each query in turn, from `search.first_query`. The result is -1 after cancellation.
    """
    if query == search.first_query:
        search.tile_end = query
    if query == search.tile_end:
        if search.cancel_flag[0]:
            return -1
        _search_tile(search, query)
    slot = query - search.tile_start
    start = slot * search.candidate_capacity
    for candidate in range(start, start + search.candidate_counts[slot]):
        distance = search.candidate_distances[candidate]
        if distance <= search.cutoffs[slot]:
            position = search.candidate_positions[candidate]
            for offset in range(_get_run_length(search.index, position)):
                _mark_neighbour(search, search.index.row_order[position + offset], distance)
    return _collect_marked_rows(search)


def allocate_dense_search(index: DenseIndex, queries: Floats, k: int) -> DenseSearch:
    """Return one thread's workspace for the `k` nearest neighbours of the scaled `queries`."""
    row_count = index.row_count
    feature_count = index.feature_count
    slot_count = min(TILE_SIZE, len(queries))
    capacity = min(row_count, BASE_CANDIDATE_CAPACITY + CANDIDATES_PER_NEIGHBOUR * k)
    buffer_size = max(slot_count * capacity, row_count)
    return DenseSearch(
        index=index,
        k=k,
        query_values=queries,
        end_query=len(queries),
        neighbour_rows=np.empty(row_count, np.int32),
        distances=np.empty(row_count),
        find_address=find_dense_neighbours.address,
        cancel_flag=get_cancel_flag(),
        tile_size=slot_count,
        slot_count=slot_count,
        tile_values=np.zeros(slot_count * (feature_count + VECTOR_PADDING)),
        tile_scales=np.zeros(slot_count * (feature_count + VECTOR_PADDING)),
        tile_columns=np.empty(slot_count * 3 * feature_count, np.float32),
        tile_codes=np.empty(slot_count * feature_count, np.uint8),
        has_missing=np.empty(slot_count, np.int32),
        biases=np.empty(slot_count),
        cutoffs=np.empty(slot_count),
        candidate_counts=np.empty(slot_count, np.int64),
        heap_distances=np.empty(slot_count * k),
        heap=DistanceHeap(),
        buffer_size=buffer_size,
        candidate_positions=np.empty(buffer_size + row_count, np.int32),
        candidate_distances=np.empty(buffer_size + row_count),
        row_bits=np.zeros((row_count >> 6) + 1, np.int64),
        word_bits=np.zeros((row_count >> 12) + 1, np.int64),
        scan_slots=np.empty(slot_count, np.int32),
        node_stack=np.empty(MAX_STACK_SIZE, np.int32),
        node_bounds=np.empty(MAX_STACK_SIZE),
    )


def search_in_parallel(
    consume: Callable[[DenseSearch], object],
    index: DenseIndex,
    queries: Floats,
    k: int,
    radii: Floats | None = None,
) -> None:
    """Split `queries` among the allowed threads, and call `consume` with a search for each part.

    `consume` is a kernel that calls `find_address` for each query of the search's range.
    """
    query_count = len(queries)
    thread_count = get_fit_thread_count()
    task_count = 1
    if thread_count > 1:
        max_task_count = 1 + queries.size * index.row_count // MIN_TASK_VALUES
        task_count = min(thread_count * TASKS_PER_THREAD, max_task_count, query_count)

    def run_task(task: int) -> None:
        search = allocate_dense_search(index, queries, k)
        search.first_query = task * query_count // task_count
        search.end_query = (task + 1) * query_count // task_count
        if radii is not None:
            search.radii = radii
        consume(search)
        stop_if_cancelled()

    side_by_side(run_task, range(task_count))
