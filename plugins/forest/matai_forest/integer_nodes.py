"""A node evaluator that grows the trees of `random_splits.py` faster, on integer row weights.

It makes the same random draws in the same order. A node gets its class weights from its parent's
split, so a leaf reads no rows. An entry packs one row into an integer:

    bits     62 .. 40     39 .. 32     31 .. 0
             weight       class        table row
"""

import math

import numpy as np

from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.helpers.trees import NONE
from matai.kernels import (
    RELATIVE_TOLERANCE,
    Callback,
    GrowthState,
    Struct,
    count_trailing_zeros,
    draw_feature,
    draw_uniform,
    get_dense_column,
    inlined,
    kernel,
    offset_pointer,
    optimize_for_size,
    popcount,
    prepare_node_search,
    propose_split,
    select,
)
from matai_forest.thresholds import draw_threshold

CLASS_SHIFT = 32
WEIGHT_SHIFT = 40
ROW_MASK = (1 << CLASS_SHIFT) - 1
CLASS_MASK = (1 << WEIGHT_SHIFT - CLASS_SHIFT) - 1
SUM_BITS = 63
# The codes of a feature with at most this many, including the missing code, fit in a bit mask.
MAX_MASK_CODES = 64


class RandomNodeState(Struct):
    growth: GrowthState
    # Two halves of `row_capacity` entries. A partition moves a node's entries to the other half.
    arena: Longs
    row_capacity: int
    # A split record is a channel count, then each channel's class, left weight and right weight.
    # `pending_splits` has a record of `record_length` for each index of `frontier.pending`.
    pending_splits: Ints
    parent_split: Ints
    record_length: int

    # The current node. A channel is a class that occurs in it.
    entries: Longs
    row_count: int
    weight: int
    channel_count: int
    channel_classes: Longs
    channel_weights: Longs
    # If `field_bits` is not 0, one integer holds the weights of all channels, and `increments` has
    # each row's weight shifted to its class's field.
    field_bits: int
    class_shifts: Longs
    increments: Longs

    # The current split: each row's code or value, and the weight of each channel on the right.
    codes: Ints
    values: Floats
    # 1 for a row on the right. It is stored, because LLVM compiles a conditional sum to a branch.
    sides: Ints
    right_weights: Longs
    # `[class, side]`, and zero between uses.
    side_weights: Longs


@inlined
def _load_root(state: RandomNodeState) -> None:
    """Pack the loaded rows, and describe them as the left side of `parent_split`."""
    growth = state.growth
    targets = growth.search.targets
    record = state.parent_split
    record[0] = targets.class_count
    for class_code in range(targets.class_count):
        record[3 * class_code + 1] = class_code
        record[3 * class_code + 2] = 0
    arena = state.arena
    rows = growth.arena.rows
    weights = growth.arena.weights
    class_codes = targets.class_codes
    for index in range(growth.arena.top):
        weight = int(weights[index])
        class_code = class_codes[rows[index]]
        arena[index] = weight << WEIGHT_SHIFT | class_code << CLASS_SHIFT | rows[index]
        record[3 * class_code + 2] += weight


@inlined
def _partition_parent(state: RandomNodeState) -> None:
    """Load `parent_split`, and partition the parent's entries between the two new nodes."""
    growth = state.growth
    frontier = growth.frontier
    nodes = growth.nodes
    parent = frontier.parent
    record = offset_pointer(state.pending_splits, frontier.pending_count * state.record_length)
    for index in range(3 * record[0] + 1):
        state.parent_split[index] = record[index]
    start = frontier.row_offset[parent - frontier.root]
    row_count = frontier.row_count[parent - frontier.root]
    new_start = start + select(start < state.row_capacity, state.row_capacity, -state.row_capacity)
    entries = offset_pointer(state.arena, start)
    destination = offset_pointer(state.arena, new_start)
    ranks = growth.search.features.ranks[nodes.attribute[parent]]
    codes = ranks.codes
    sides = state.sides
    if nodes.route[parent] != NONE:
        category_table = offset_pointer(nodes.routes, nodes.route[parent])
        right_mask = -1
        for index in range(category_table[0]):
            right_mask ^= 1 << category_table[2 + index]
        for index in range(row_count):
            sides[index] = right_mask >> codes[entries[index] & ROW_MASK] & 1
    else:
        levels = ranks.levels
        threshold = nodes.threshold[parent]
        for index in range(row_count):
            sides[index] = levels[codes[entries[index] & ROW_MASK]] > threshold
    left_count = 0
    for index in range(row_count):
        destination[left_count] = destination[left_count + row_count - 1 - index] = entries[index]
        left_count += 1 - sides[index]
    left_index = frontier.first_node - frontier.root
    frontier.row_offset[left_index] = new_start
    frontier.row_count[left_index] = left_count
    frontier.row_offset[left_index + 1] = new_start + left_count
    frontier.row_count[left_index + 1] = row_count - left_count


@inlined
def _load_node(state: RandomNodeState, node: int, side: int) -> None:
    """Set the channels and the prediction of `node`, from `side` of `parent_split`."""
    nodes = state.growth.nodes
    record = state.parent_split
    channel_classes = state.channel_classes
    channel_weights = state.channel_weights
    channel_count = 0
    weight = 0
    for index in range(record[0]):
        class_weight = record[3 * index + 2 + side]
        channel_classes[channel_count] = record[3 * index + 1]
        channel_weights[channel_count] = class_weight
        channel_count += class_weight > 0
        weight += class_weight
    value = offset_pointer(nodes.value, node * nodes.output_count)
    for output in range(nodes.output_count):
        value[output] = 0.0
    label = 0
    max_weight = 0
    for channel in range(channel_count):
        class_weight = channel_weights[channel]
        value[channel_classes[channel]] = class_weight / weight
        label = select(class_weight > max_weight, channel_classes[channel], label)
        max_weight = select(class_weight > max_weight, class_weight, max_weight)
    nodes.weight[node] = weight
    nodes.label[node] = label
    state.weight = weight
    state.channel_count = channel_count


@inlined
def _fill_increments(state: RandomNodeState) -> None:
    field_bits = SUM_BITS // state.channel_count
    state.field_bits = 0 if state.weight >> field_bits else field_bits
    if state.field_bits:
        class_shifts = state.class_shifts
        entries = state.entries
        increments = state.increments
        for channel in range(state.channel_count):
            class_shifts[state.channel_classes[channel]] = channel * field_bits
        for index in range(state.row_count):
            entry = entries[index]
            shift = class_shifts[entry >> CLASS_SHIFT & CLASS_MASK]
            increments[index] = entry >> WEIGHT_SHIFT << shift


@inlined
def _draw_right_categories(random_state: Longs, category_mask: int) -> int:
    """Return a random subset of `category_mask` that is neither empty nor all of it."""
    right_mask = 0
    while (right_mask == 0) | (right_mask == category_mask):
        right_mask = 0
        remaining_mask = category_mask
        while remaining_mask:
            is_right = draw_uniform(random_state) < 0.5
            right_mask |= select(is_right, remaining_mask & -remaining_mask, 0)
            remaining_mask &= remaining_mask - 1
    return right_mask


@inlined
def _sum_right_side(state: RandomNodeState) -> None:
    """Fill `right_weights` from `sides`."""
    sides = state.sides
    right_weights = state.right_weights
    field_bits = state.field_bits
    if field_bits:
        increments = state.increments
        total = 0
        for index in range(state.row_count):
            total += increments[index] * sides[index]
        for channel in range(state.channel_count):
            right_weights[channel] = total & (1 << field_bits) - 1
            total >>= field_bits
        return
    entries = state.entries
    side_weights = state.side_weights
    for index in range(state.row_count):
        entry = entries[index]
        side_weights[2 * (entry >> CLASS_SHIFT & CLASS_MASK) + sides[index]] += (
            entry >> WEIGHT_SHIFT
        )
    for channel in range(state.channel_count):
        offset = 2 * state.channel_classes[channel]
        right_weights[channel] = side_weights[offset + 1]
        side_weights[offset] = side_weights[offset + 1] = 0


@inlined
def _find_highest_bit(mask: int) -> int:
    for level in range(6):
        mask |= mask >> (1 << level)
    index: int = popcount(mask) - 1
    return index


@inlined
def _draw_split(state: RandomNodeState, feature: int) -> tuple[bool, float, int]:
    """Fill `sides`. Return whether `feature` varies, the threshold, and the left mask."""
    search = state.growth.search
    random_state = search.selection.random_state
    ranks = search.features.ranks[feature]
    entries = state.entries
    sides = state.sides
    if ranks.size > MAX_MASK_CODES:
        column = get_dense_column(state.growth.feature_view, feature)
        values = state.values
        min_value = math.inf
        max_value = -math.inf
        for index in range(state.row_count):
            value = column[entries[index] & ROW_MASK]
            values[index] = value
            min_value = min_value if min_value < value else value
            max_value = max_value if max_value > value else value
        if min_value == max_value:
            return False, 0.0, 0
        threshold = draw_threshold(random_state, min_value, max_value)
        for index in range(state.row_count):
            sides[index] = values[index] > threshold
        return True, threshold, 0
    column_codes = ranks.codes
    codes = state.codes
    code_mask = 0
    for index in range(state.row_count):
        code = column_codes[entries[index] & ROW_MASK]
        codes[index] = code
        code_mask |= 1 << code
    if not code_mask & code_mask - 1:
        return False, 0.0, 0
    threshold = 0.0
    left_mask = 0
    if search.features.category_counts[feature] >= 0:
        right_mask = _draw_right_categories(random_state, code_mask)
        left_mask = code_mask ^ right_mask
    else:
        levels = ranks.levels
        threshold = draw_threshold(
            random_state,
            levels[count_trailing_zeros(code_mask)],
            levels[_find_highest_bit(code_mask)],
        )
        left_level_count = 0
        for code in range(ranks.size - 1):
            left_level_count += levels[code] <= threshold
        right_mask = -1 << left_level_count
    for index in range(state.row_count):
        sides[index] = right_mask >> codes[index] & 1
    return True, threshold, left_mask


@inlined
def _compute_gain(state: RandomNodeState) -> tuple[float, int]:
    """Return the Gini gain of `right_weights`, or -inf if invalid, and the weight on the right."""
    left_squares = right_squares = total_squares = right_weight = 0
    for channel in range(state.channel_count):
        total = state.channel_weights[channel]
        right = state.right_weights[channel]
        left_squares += (total - right) * (total - right)
        right_squares += right * right
        total_squares += total * total
        right_weight += right
    left_weight = state.weight - right_weight
    gain = left_squares / left_weight + right_squares / right_weight - total_squares / state.weight
    min_weight = state.growth.search.scan.config.min_side_weight
    is_valid = (left_weight >= min_weight) & (right_weight >= min_weight)
    return gain if is_valid else -math.inf, right_weight


@inlined
def _propose_random_split(state: RandomNodeState, node: int) -> None:
    growth = state.growth
    search = growth.search
    best = search.scan.best
    constant_mask = search.node.constant_mask
    record = offset_pointer(
        state.pending_splits, growth.frontier.pending_count * state.record_length
    )
    best_feature = NONE
    best_gain = -math.inf
    best_threshold = 0.0
    best_left_mask = 0
    evaluated_count = 0
    for draw_index in range(search.features.count):
        if evaluated_count >= search.selection.max_features and best_feature != NONE:
            break
        feature = draw_feature(search, draw_index)
        if constant_mask[feature >> 6] >> (feature & 63) & 1:
            continue
        is_varying, threshold, left_mask = _draw_split(state, feature)
        if not is_varying:
            constant_mask[feature >> 6] |= 1 << (feature & 63)
            continue
        evaluated_count += 1
        _sum_right_side(state)
        gain, right_weight = _compute_gain(state)
        if gain > best_gain + state.weight * RELATIVE_TOLERANCE:
            best_feature = feature
            best_gain = gain
            best_threshold = threshold
            best_left_mask = left_mask
            best.missing_branch = int(2 * right_weight >= state.weight)
            for channel in range(state.channel_count):
                right = state.right_weights[channel]
                record[3 * channel + 1] = state.channel_classes[channel]
                record[3 * channel + 2] = state.channel_weights[channel] - right
                record[3 * channel + 3] = right
    if best_feature == NONE:
        return
    record[0] = state.channel_count
    search.gain = best_gain
    best.branch_count = 2
    best.default_branch = 1
    best.category_count = 0
    while best_left_mask:
        best.categories[best.category_count] = count_trailing_zeros(best_left_mask)
        best.category_count += 1
        best_left_mask &= best_left_mask - 1
    propose_split(growth, node, best_feature, best_threshold)


@kernel
def evaluate_random_nodes(state: RandomNodeState) -> int:
    """Compute the statistics of the new nodes, and propose their splits. Returns 0."""
    optimize_for_size()
    growth = state.growth
    frontier = growth.frontier
    if frontier.parent == NONE:
        _load_root(state)
    else:
        _partition_parent(state)
    for node in range(frontier.first_node, frontier.end_node):
        _load_node(state, node, node - frontier.first_node)
        if state.channel_count > 1 and prepare_node_search(growth, node):
            state.entries = offset_pointer(state.arena, frontier.row_offset[node - frontier.root])
            state.row_count = frontier.row_count[node - frontier.root]
            _fill_increments(state)
            _propose_random_split(state, node)
    return 0


@kernel
def skip_partition(growth: GrowthState, node: int, start: int, row_count: int) -> bool:
    """Do nothing, because `evaluate_random_nodes` partitions the entries."""
    return True


def create_node_evaluator(growth: GrowthState, row_capacity: int) -> Callback | None:
    """Return the evaluator for `row_capacity` rows, or None if it cannot grow the trees."""
    class_count = growth.search.targets.class_count
    if class_count > CLASS_MASK + 1 or growth.limits.best_first:
        return None
    record_length = 3 * class_count + 1
    state = RandomNodeState(
        growth=growth,
        arena=np.empty(2 * row_capacity, np.int64),
        row_capacity=row_capacity,
        # Pending nodes are disjoint, and each has at least two rows.
        pending_splits=np.empty((row_capacity // 2 + 1) * record_length, np.int32),
        parent_split=np.empty(record_length, np.int32),
        record_length=record_length,
        channel_classes=np.empty(class_count, np.int64),
        channel_weights=np.empty(class_count, np.int64),
        class_shifts=np.empty(class_count, np.int64),
        increments=np.empty(row_capacity, np.int64),
        codes=np.empty(row_capacity, np.int32),
        values=np.empty(row_capacity),
        sides=np.empty(row_capacity, np.int32),
        right_weights=np.empty(class_count, np.int64),
        side_weights=np.zeros(2 * class_count, np.int64),
    )
    growth.partition = skip_partition.address
    return Callback(evaluate_random_nodes, state)
