"""The nodes of a PART partial tree: creating a split's children, and loading a child's rows.

Most children of a multiway split are never expanded, so its rows are not partitioned. They are
linked by category, and a child's rows are copied to the top of the arena when it is expanded.
"""

from matai import Floats
from matai.helpers.arrays import Ints
from matai.helpers.trees import NONE
from matai.kernels import (
    GrowthState,
    Struct,
    call,
    compute_node_statistics,
    get_dense_codes,
    helper,
    inlined,
    offset_pointer,
    select,
    xlogx,
)
from matai_c45.pruning import ErrorEstimator
from matai_c45.split_selection import GainRatioState


class PartialTree(Struct):
    growth: GrowthState
    error_estimator: ErrorEstimator
    min_leaf: float
    # `chooser` is set only if `has_gain_ratio_chooser`.
    has_gain_ratio_chooser: bool
    chooser: GainRatioState
    # The address of the kernel that replaces `count_attribute` at the root, or 0.
    load_root_histogram: int

    # The arrays from here to `heap_size` are indexed by node.
    parent: Ints
    entropy: Floats
    # The index of the parent's branch that leads to the node: the code of a category.
    branch: Ints
    # For a child of a multiway split: the arena index of its first row, and its fraction of each
    # row with a missing value. For the split's node: the arena index of the first such row.
    first_row: Ints
    missing_fraction: Floats
    first_missing_row: Ints
    # The child whose expansion started last, or `NONE` once all the children are leaves.
    active_child: Ints
    # The index range of a node's children holds a heap of the `heap_size[node]` still to expand.
    heap: Ints
    heap_size: Ints

    # By arena index: the next row of the same category, or `NONE`.
    next_row: Ints
    # By category code, with the missing value last. They hold `NONE` and zeros between uses.
    category_heads: Ints
    category_sums: Floats
    category_buffer: Ints

    # The weight that a child of the root had when its subtree was last pruned to a leaf, at
    # `category_offsets[feature] + code`. Weights only decrease from rule to rule, so an equal
    # weight implies the same rows, and with the gain-ratio chooser the same result.
    category_offsets: Ints
    cached_leaf_weights: Floats
    # The weight of the root's active child. Its expansion sums the rows again, in another order.
    active_weight: float
    # By weight: the estimated errors of a pure leaf, or 0 if they have not been computed.
    pure_leaf_errors: Floats


@inlined
def is_multiway(tree: PartialTree, node: int) -> bool:
    """Return whether `node` splits on a feature with more than two categories."""
    growth = tree.growth
    return bool(growth.search.features.category_counts[growth.nodes.attribute[node]] > 2)


@helper
def add_node(tree: PartialTree, parent: int, branch: int, start: int, row_count: int) -> None:
    """Append a leaf at `branch` of `parent`, with the `row_count` arena rows from `start`."""
    growth = tree.growth
    nodes = growth.nodes
    node = nodes.count
    nodes.count += 1
    nodes.branches[node] = 0
    tree.parent[node] = parent
    tree.branch[node] = branch
    growth.frontier.row_offset[node] = start
    growth.frontier.row_count[node] = row_count
    tree.entropy[node] = 0.0
    if compute_node_statistics(growth, node, parent, start, row_count):
        scan = growth.search.scan
        information = xlogx(scan.xlogx_table, nodes.weight[node])
        for code in range(nodes.output_count):
            information -= xlogx(scan.xlogx_table, scan.histogram.total_sums[code])
        tree.entropy[node] = information / nodes.weight[node]


@inlined
def _add_binary_children(tree: PartialTree, node: int) -> bool:
    """Partition the rows of `node` in place. Two categories are split at a threshold of 0.5."""
    growth = tree.growth
    nodes = growth.nodes
    is_numeric = growth.search.features.category_counts[nodes.attribute[node]] < 0
    nodes.threshold[node] = growth.search.threshold if is_numeric else 0.5
    nodes.route[node] = NONE
    nodes.missing[node] = NONE
    nodes.branches[node] = 2
    start = growth.frontier.row_offset[node]
    if not call(growth.partition, growth, node, start, growth.frontier.row_count[node]):
        return False
    for branch in range(2):
        add_node(
            tree,
            node,
            branch,
            growth.branches.row_offset[branch],
            growth.branches.row_count[branch],
        )
    return True


@inlined
def _link_rows_by_category(tree: PartialTree, node: int, class_count: int) -> None:
    """Fill `category_heads`, `category_sums` and `next_row` from the rows of `node`."""
    growth = tree.growth
    codes = get_dense_codes(growth.search, growth.nodes.attribute[node])
    rows = growth.arena.rows
    weights = growth.arena.weights
    class_codes = growth.search.targets.class_codes
    heads = tree.category_heads
    sums = tree.category_sums
    next_row = tree.next_row
    start = growth.frontier.row_offset[node]
    for index in range(start + growth.frontier.row_count[node] - 1, start - 1, -1):
        row = rows[index]
        code = codes[row]
        next_row[index] = heads[code]
        heads[code] = index
        sums[code * class_count + class_codes[row]] += weights[index]


@inlined
def _add_multiway_children(tree: PartialTree, node: int, class_count: int) -> None:
    """Append a child for each category that occurs in `node`, in ascending order of code."""
    growth = tree.growth
    nodes = growth.nodes
    xlogx_table = growth.search.scan.xlogx_table
    missing_code = growth.search.features.category_counts[nodes.attribute[node]]
    heads = tree.category_heads
    present_codes = tree.category_buffer
    _link_rows_by_category(tree, node, class_count)
    child_count = 0
    for code in range(missing_code):
        present_codes[child_count] = code
        child_count += heads[code] != NONE
    missing_sums = offset_pointer(tree.category_sums, missing_code * class_count)
    has_missing = heads[missing_code] != NONE
    non_missing_weight = 0.0
    if has_missing:
        for index in range(child_count):
            for output in range(class_count):
                non_missing_weight += tree.category_sums[
                    present_codes[index] * class_count + output
                ]
    first_child = nodes.count
    for index in range(child_count):
        code = present_codes[index]
        child = first_child + index
        sums = offset_pointer(tree.category_sums, code * class_count)
        if has_missing:
            fraction = 0.0
            for output in range(class_count):
                fraction += sums[output]
            fraction /= non_missing_weight
            tree.missing_fraction[child] = fraction
            for output in range(class_count):
                sums[output] += fraction * missing_sums[output]
        weight = 0.0
        information = 0.0
        for output in range(class_count):
            weight += sums[output]
            information -= xlogx(xlogx_table, sums[output])
        label = 0
        for output in range(class_count):
            label = select(sums[output] > sums[label], output, label)
        for output in range(class_count):
            nodes.value[child * class_count + output] = sums[output] / weight
            sums[output] = 0.0
        nodes.weight[child] = weight
        nodes.label[child] = label
        nodes.branches[child] = 0
        tree.entropy[child] = (information + xlogx(xlogx_table, weight)) / weight
        tree.parent[child] = node
        tree.branch[child] = code
        tree.first_row[child] = heads[code]
        heads[code] = NONE
    tree.first_missing_row[node] = heads[missing_code]
    heads[missing_code] = NONE
    for output in range(class_count):
        missing_sums[output] = 0.0
    nodes.branches[node] = child_count
    nodes.count += child_count


@inlined
def add_children(tree: PartialTree, node: int) -> bool:
    """Split `node` as the last search found, and return False if the buffers are full."""
    growth = tree.growth
    nodes = growth.nodes
    feature = growth.search.feature
    max_child_count = max(2, growth.search.features.category_counts[feature])
    if nodes.count + max_child_count > min(nodes.capacity, growth.frontier.capacity):
        return False
    nodes.attribute[node] = feature
    nodes.child[node] = nodes.count
    if not is_multiway(tree, node):
        return _add_binary_children(tree, node)
    if nodes.output_count == 2:
        _add_multiway_children(tree, node, 2)
    else:
        _add_multiway_children(tree, node, nodes.output_count)
    return True


@inlined
def load_child_rows(tree: PartialTree, child: int) -> bool:
    """Copy the rows of a multiway split's `child` to the arena; return False if that is full."""
    growth = tree.growth
    arena = growth.arena
    parent = tree.parent[child]
    start = arena.top
    if start + growth.frontier.row_count[parent] > arena.capacity:
        return False
    rows = arena.rows
    weights = arena.weights
    next_row = tree.next_row
    end = start
    index = tree.first_row[child]
    while index != NONE:
        rows[end] = rows[index]
        weights[end] = weights[index]
        end += 1
        index = next_row[index]
    index = tree.first_missing_row[parent]
    while index != NONE:
        arena.has_uniform_weights = False
        rows[end] = rows[index]
        weights[end] = weights[index] * tree.missing_fraction[child]
        end += weights[end] > 0
        index = next_row[index]
    growth.frontier.row_offset[child] = start
    growth.frontier.row_count[child] = end - start
    arena.top = end
    return True
