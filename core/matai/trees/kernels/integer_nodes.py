"""The node evaluator and the partition with which `grow_tree` grows trees on packed entries.

A node with two classes gets its children's class weights from the split, without reading their
rows. A node with more classes unpacks its entries into the general arena.
"""

from matai.base.arrays import TIE_TOLERANCE
from matai.jit import inlined, kernel, offset_pointer
from matai.jit.attributes import optimize_for_size
from matai.trees.kernels.grow import prepare_node_search
from matai.trees.kernels.growth_state import GrowthState
from matai.trees.kernels.integer_gini import select_gini_split
from matai.trees.kernels.integer_state import (
    CLASS_WEIGHT_SHIFT,
    FIELD_MASK,
    WEIGHT_SHIFT,
    IntegerNode,
    get_weight,
)
from matai.trees.kernels.nodes import compute_node_statistics, propose_split
from matai.trees.kernels.search import (
    RELATIVE_TOLERANCE,
    load_classes,
    reset_search,
    set_threshold,
)
from matai.trees.structure import NONE


@inlined
def _load_two_class_node(growth: GrowthState, node: int, summary: IntegerNode) -> bool:
    """Do the work of `compute_node_statistics` and `load_classes` from the node's `summary`."""
    nodes = growth.nodes
    weight = get_weight(summary.total)
    high_weight = summary.total >> CLASS_WEIGHT_SHIFT
    low_fraction = (weight - high_weight) / weight
    high_fraction = high_weight / weight
    value = offset_pointer(nodes.value, node * nodes.output_count)
    if nodes.output_count > 2:
        for output in range(nodes.output_count):
            value[output] = 0.0
    value[summary.low_class] = low_fraction
    value[summary.high_class] = high_fraction
    nodes.weight[node] = weight
    is_high = high_fraction > low_fraction + TIE_TOLERANCE
    nodes.label[node] = summary.low_class + is_high * (summary.high_class - summary.low_class)
    search = growth.search
    search.node.weight = weight
    search.scan.histogram.channel_count = 2
    search.scan.config.tolerance = weight * RELATIVE_TOLERANCE
    return (high_weight > 0) & (high_weight < weight)


@inlined
def _load_multiclass_node(growth: GrowthState, node: int, summary: IntegerNode) -> bool:
    """Fill `summary` from the node's entries, and return whether it has more than one class."""
    search = growth.search
    histogram = search.scan.histogram
    entries = search.integers.entries
    row_count = search.node.row_count
    rows = growth.arena.rows
    weights = growth.arena.weights
    total = 0
    for index in range(row_count):
        entry = entries[index]
        rows[index] = entry & FIELD_MASK
        weights[index] = entry >> WEIGHT_SHIFT
        total += entry
    if not compute_node_statistics(growth, node, growth.frontier.parent, 0, row_count):
        return False
    # `compute_node_statistics` lists the node's classes, and `load_classes` overwrites the list.
    summary.low_class = search.node.class_channel[0]
    summary.high_class = search.node.class_channel[1]
    load_classes(search)
    if histogram.channel_count == 2:
        row_channel = search.node.row_channel
        for index in range(row_count):
            entry = entries[index]
            class_weight = (entry >> WEIGHT_SHIFT) * row_channel[index] << CLASS_WEIGHT_SHIFT
            entries[index] = entry + class_weight
            total += class_weight
    else:
        summary.high_class = NONE
        # Channels are read four at a time.
        for offset in range(3):
            histogram.total_sums[histogram.channel_count + offset] = 0.0
    summary.total = total
    return True


@kernel
def evaluate_integer_nodes(growth: GrowthState) -> int:
    """Compute the statistics of the new nodes, and propose their splits. Returns 0."""
    optimize_for_size()
    search = growth.search
    state = search.integers
    frontier = growth.frontier
    if frontier.parent == NONE:
        arena = state.arena
        rows = growth.arena.rows
        weights = growth.arena.weights
        for index in range(growth.arena.top):
            arena[index] = int(weights[index]) << WEIGHT_SHIFT | rows[index]
    for node in range(frontier.first_node, frontier.end_node):
        local_index = node - frontier.root
        summary = state.nodes[local_index]
        state.entries = offset_pointer(state.arena, frontier.row_offset[local_index])
        search.node.row_count = frontier.row_count[local_index]
        parent = state.nodes[frontier.parent - frontier.root if local_index else 0]
        if local_index and parent.high_class != NONE:
            summary.low_class = parent.low_class
            summary.high_class = parent.high_class
            summary.total = parent.first_branch_total
            if node > frontier.first_node:
                summary.total = parent.total - parent.first_branch_total
            is_impure = _load_two_class_node(growth, node, summary)
        else:
            is_impure = _load_multiclass_node(growth, node, summary)
        if not (is_impure and prepare_node_search(growth, node)):
            continue
        state.total = summary.total
        reset_search(search)
        select_gini_split(search)
        if search.feature != NONE:
            set_threshold(search)
            summary.first_branch_total = state.first_branch_total
            summary.cut_code = search.scan.best.low_code
            propose_split(growth, node, search.feature, search.threshold)
    return 0


@kernel
def partition_entries(growth: GrowthState, node: int, start: int, row_count: int) -> bool:
    """Do the work of `partition_rows` on entries, whose order does not matter."""
    optimize_for_size()
    nodes = growth.nodes
    state = growth.search.integers
    ranks = growth.search.features.ranks[nodes.attribute[node]]
    codes = ranks.codes
    missing_code = ranks.size - 1
    entries = offset_pointer(state.arena, start)
    new_start = start + (state.row_capacity if start < state.row_capacity else -state.row_capacity)
    # The first branch fills the new range from its start, and the second from its end.
    destination = offset_pointer(state.arena, new_start)
    is_first = state.row_buckets
    if nodes.route[node] != NONE:
        category_table = offset_pointer(nodes.routes, nodes.route[node])
        first_mask = int(nodes.missing[node] == 0) << missing_code
        for index in range(category_table[0]):
            first_mask |= 1 << category_table[2 + index]
        for index in range(row_count):
            is_first[index] = first_mask >> codes[entries[index] & FIELD_MASK] & 1
    else:
        cut_code = state.nodes[node - growth.frontier.root].cut_code
        first_missing_code = missing_code if nodes.missing[node] == 0 else NONE
        for index in range(row_count):
            code = codes[entries[index] & FIELD_MASK]
            is_first[index] = (code <= cut_code) | (code == first_missing_code)
    first_count = 0
    for index in range(row_count):
        entry = entries[index]
        destination[first_count] = entry
        destination[first_count + row_count - 1 - index] = entry
        first_count += is_first[index]
    growth.branches.row_offset[0] = new_start
    growth.branches.row_count[0] = first_count
    growth.branches.row_offset[1] = new_start + first_count
    growth.branches.row_count[1] = row_count - first_count
    return True
