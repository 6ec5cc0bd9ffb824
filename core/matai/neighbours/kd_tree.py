"""A k-d tree (Friedman, Bentley and Finkel, 1977) whose leaves are blocks of rows."""

import math

from matai.base.arrays import Floats, Ints
from matai.jit import inlined, offset_pointer, to_ordered_bits, vectorized_kernel
from matai.jit.vectors import broadcast4, load_vector4, select_if_less, vector_max
from matai.neighbours.block_vectors import BLOCK_SIZE
from matai.neighbours.distance import sum_lanes
from matai.neighbours.layout import DenseIndex

# About this many of a node's rows are sampled to choose its split feature.
SPLIT_SAMPLE_SIZE = 32


@inlined
def _choose_split_feature(index: DenseIndex, node: int, start: int, end: int) -> int:
    """Return the feature that varies most between consecutive sampled rows."""
    feature_count = index.feature_count
    # The node's bounds are set later, so their memory is free.
    variations = offset_pointer(index.tree.lower_bounds, node * feature_count)
    for feature in range(feature_count):
        variations[feature] = 0.0
    step = 1 + (end - start) // SPLIT_SAMPLE_SIZE
    for position in range(start + step, end, step):
        values = offset_pointer(index.values, index.row_order[position] * feature_count)
        previous = offset_pointer(index.values, index.row_order[position - step] * feature_count)
        for feature in range(feature_count):
            difference = abs(values[feature] - previous[feature])
            difference = difference if difference == difference else 0.0
            variations[feature] += difference if difference < 1.0 else 1.0
    best_feature = 0
    for feature in range(feature_count):
        if variations[feature] > variations[best_feature]:
            best_feature = feature
    return best_feature


@inlined
def _partition_keys(keys: Floats, order: Ints, low: int, high: int, middle: int) -> None:
    """Quickselect in `range(low, high)`, so that no key before `middle` exceeds a later key."""
    while low < middle < high:
        margin = (high - low) // 4
        first = keys[low + margin]
        last = keys[high - 1 - margin]
        pivot = max(min(first, last), min(max(first, last), keys[(low + high) // 2]))
        # Counting is vectorised, and saves most of the passes over tied keys.
        remaining_keys = offset_pointer(keys, low)
        equal_start = low
        equal_end = low
        for offset in range(high - low):
            equal_start += remaining_keys[offset] < pivot
            equal_end += remaining_keys[offset] <= pivot
        if equal_start == low and equal_end == high:
            break
        includes_pivot = equal_start == low or equal_end <= middle
        # Lomuto's partition, with unconditional swaps to avoid branch mispredictions.
        boundary = low
        for position in range(low, high):
            key = keys[position]
            keys[position] = keys[boundary]
            keys[boundary] = key
            order[position], order[boundary] = order[boundary], order[position]
            boundary += (key < pivot) | (includes_pivot & (key == pivot))
        if boundary <= middle:
            low = boundary
        else:
            high = boundary


@inlined
def _split_node(index: DenseIndex, node: int) -> None:
    tree = index.tree
    first_block = tree.first_blocks[node]
    end_block = tree.end_blocks[node]
    middle_block = (first_block + end_block) // 2
    tree.first_blocks[2 * node] = first_block
    tree.end_blocks[2 * node] = middle_block
    tree.first_blocks[2 * node + 1] = middle_block
    tree.end_blocks[2 * node + 1] = end_block
    start = first_block * BLOCK_SIZE
    end = min(end_block * BLOCK_SIZE, index.row_count)
    feature = _choose_split_feature(index, node, start, end)
    for position in range(start, end):
        value = index.values[index.row_order[position] * index.feature_count + feature]
        tree.sort_keys[position] = value if value == value else math.inf
    _partition_keys(tree.sort_keys, index.row_order, start, end, middle_block * BLOCK_SIZE)


@inlined
def _copy_block_rows(index: DenseIndex, block: int) -> None:
    feature_count = index.feature_count
    for position in range(block * BLOCK_SIZE, min((block + 1) * BLOCK_SIZE, index.row_count)):
        values = offset_pointer(index.values, index.row_order[position] * feature_count)
        for feature in range(feature_count):
            index.ordered_values[position * feature_count + feature] = values[feature]


@inlined
def _set_leaf_bounds(index: DenseIndex, node: int) -> None:
    feature_count = index.feature_count
    lows = offset_pointer(index.tree.lower_bounds, node * feature_count)
    highs = offset_pointer(index.tree.upper_bounds, node * feature_count)
    for feature in range(feature_count):
        lows[feature] = math.inf
        highs[feature] = -math.inf
    start = index.tree.first_blocks[node] * BLOCK_SIZE
    for position in range(start, min(start + BLOCK_SIZE, index.row_count)):
        values = offset_pointer(index.ordered_values, position * feature_count)
        for feature in range(feature_count):
            value = values[feature]
            low = lows[feature]
            high = highs[feature]
            lows[feature] = value if value < low else low
            highs[feature] = value if value > high else high
    for feature in range(feature_count):
        if lows[feature] > highs[feature]:
            lows[feature] = 0.0
            highs[feature] = 1.0


@inlined
def _find_run_ends(index: DenseIndex, block: int) -> int:
    """Return a bit mask of the lanes of `block` whose row is not identical to the next lane's."""
    feature_count = index.feature_count
    run_ends = -1
    for lane in range(min(BLOCK_SIZE, index.row_count - block * BLOCK_SIZE) - 1):
        values = offset_pointer(index.ordered_values, (block * BLOCK_SIZE + lane) * feature_count)
        others = offset_pointer(values, feature_count)
        feature = 0
        while feature < feature_count and (
            to_ordered_bits(values[feature]) == to_ordered_bits(others[feature])
        ):
            feature += 1
        if feature == feature_count:
            run_ends ^= 1 << lane
    return run_ends


@vectorized_kernel
def build_kd_tree(index: DenseIndex) -> int:
    """Fill `tree`, `row_order`, `ordered_values` and `run_ends`. Return the tree's `node_count`."""
    tree = index.tree
    feature_count = index.feature_count
    node_count = 2
    while node_count < 2 * index.block_count:
        node_count *= 2
    for node in range(node_count):
        tree.first_blocks[node] = 0
        tree.end_blocks[node] = 0
    tree.end_blocks[1] = index.block_count
    # In depth-first order, a small subtree's rows stay in the cache until it is complete.
    node = 1
    while node:
        block = tree.first_blocks[node]
        if tree.end_blocks[node] - block > 1:
            _split_node(index, node)
            node *= 2
            continue
        _copy_block_rows(index, block)
        _set_leaf_bounds(index, node)
        index.run_ends[block] = _find_run_ends(index, block)
        while node & 1:
            node >>= 1
        if node:
            node += 1
    for node in range(node_count - 1, 0, -1):
        if tree.end_blocks[node] - tree.first_blocks[node] > 1:
            for feature in range(feature_count):
                parent = node * feature_count + feature
                left = 2 * node * feature_count + feature
                right = left + feature_count
                tree.lower_bounds[parent] = min(tree.lower_bounds[left], tree.lower_bounds[right])
                tree.upper_bounds[parent] = max(tree.upper_bounds[left], tree.upper_bounds[right])
    return node_count


@inlined
def compute_node_bound(index: DenseIndex, node: int, query: Floats, scales: Floats) -> float:
    """Return a lower bound on the distances from `query` to the rows of `node`."""
    tree = index.tree
    total = broadcast4(0.0)
    for feature in range(0, index.feature_count, 4):
        value = load_vector4(query, feature)
        offset = node * index.feature_count + feature
        below = load_vector4(tree.lower_bounds, offset) - value
        above = value - load_vector4(tree.upper_bounds, offset)
        term = vector_max(below, above)
        term = select_if_less(broadcast4(0.0), term, term, 0.0)
        if index.is_squared:
            term *= term
        term *= load_vector4(scales, feature)
        max_term = load_vector4(index.missing_factors, feature)
        total += select_if_less(term, max_term, term, max_term)
    return sum_lanes(total)
