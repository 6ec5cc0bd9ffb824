"""Traversal of fitted trees."""

from matai.base.arrays import TIE_TOLERANCE, Floats, Ints
from matai.jit import helper, inlined, kernel, offset_pointer, select
from matai.trees.kernels.layout import Nodes, Traversal
from matai.trees.kernels.sparse import find_sorted_index, get_feature_value
from matai.trees.structure import NONE

ALL_BRANCHES = -1
NO_BRANCH = -2
# The maximum number of rows that are traversed together.
BLOCK_SIZE = 256


@inlined
def select_branch(nodes: Nodes, node: int, value: float) -> int:
    """Return the branch that `value` takes at internal `node`, `ALL_BRANCHES` or `NO_BRANCH`."""
    branch: int = nodes.missing[node]
    if value != value:
        return branch
    if nodes.route[node] == NONE:
        return int(value > nodes.threshold[node])
    code = int(value)
    if nodes.has_bitsets and nodes.bitset_offset[node] != NONE and code >= 0:
        words = offset_pointer(nodes.bitsets, nodes.bitset_offset[node])
        word: int = words[1 + select(code >> 5 < words[0], code >> 5, words[0])]
        return ~word >> (code & 31) & 1
    category_table = offset_pointer(nodes.routes, nodes.route[node])
    index = find_sorted_index(offset_pointer(category_table, 2), category_table[0], code)
    if category_table[1] == NONE:
        return index if index >= 0 else NO_BRANCH
    return int(index < 0)


@kernel
def fill_category_bitsets(nodes: Nodes) -> None:
    """Fill `nodes.bitsets` from the category list of each node that has a `bitset_offset`."""
    for node in range(nodes.count):
        if nodes.bitset_offset[node] != NONE:
            category_table = offset_pointer(nodes.routes, nodes.route[node])
            words = offset_pointer(nodes.bitsets, nodes.bitset_offset[node])
            words[0] = (category_table[1 + category_table[0]] >> 5) + 1
            for index in range(2, 2 + category_table[0]):
                words[1 + (category_table[index] >> 5)] |= 1 << (category_table[index] & 31)


@inlined
def argmax_with_tolerance(values: Floats, count: int) -> int:
    """Return the index of the largest of the first `count` `values`, or the first of any that tie.

    Values that differ by at most `TIE_TOLERANCE` are tied, so rounding does not affect the result.
    """
    best_index = 0
    max_value = values[0]
    for index in range(1, count):
        if values[index] > max_value + TIE_TOLERANCE:
            best_index = index
            max_value = values[index]
    return best_index


@inlined
def find_leaves(traversal: Traversal, root: int, rows: Ints, row_count: int) -> None:
    """Find the leaf of the tree at `root` that each row reaches, in `traversal.leaf_indices`.

    `rows` holds `row_count` table indices, at most `BLOCK_SIZE`. A row that takes several branches
    or none, because of a missing value or an unseen category, stops at that internal node.
    `predict_class` handles both cases.
    """
    leaf_indices = traversal.leaf_indices
    for index in range(row_count):
        leaf_indices[index] = root
    traverse_block(traversal, rows, row_count)


@helper
def traverse_block(traversal: Traversal, rows: Ints, row_count: int) -> None:
    """Advance `leaf_indices` for all `rows` one level at a time, so the CPU overlaps rows."""
    nodes = traversal.nodes
    leaf_indices = traversal.leaf_indices
    active_rows = traversal.active_rows
    columns = traversal.feature_view.columns
    is_sparse = traversal.feature_view.is_sparse
    node_features = nodes.attribute
    first_children = nodes.child
    route_offsets = nodes.route
    thresholds = nodes.threshold
    active_count = 0
    for index in range(row_count):
        active_rows[active_count] = index
        active_count += node_features[leaf_indices[index]] != NONE
    while active_count:
        next_active_count = 0
        for position in range(active_count):
            index = active_rows[position]
            node = leaf_indices[index]
            if is_sparse:
                value = get_feature_value(traversal.feature_view, node_features[node], rows[index])
            else:
                value = columns[node_features[node]].values[rows[index]]
            branch = int(value > thresholds[node])
            if route_offsets[node] != NONE or value != value:
                branch = select_branch(nodes, node, value)
                if branch < 0:
                    continue
            node = first_children[node] + branch
            leaf_indices[index] = node
            active_rows[next_active_count] = index
            next_active_count += node_features[node] != NONE
        active_count = next_active_count


@helper
def traverse_row(traversal: Traversal, start_node: int, row: int) -> int:
    """List the nodes that table row `row` reaches from `start_node`, and return their count.

    Fills `visited_nodes`, `fractions` and `is_terminal` of `traversal`.
    """
    nodes = traversal.nodes
    visited_nodes = traversal.visited_nodes
    fractions = traversal.fractions
    visited_nodes[0] = start_node
    fractions[0] = 1.0
    index = 0
    visited_count = 1
    while index < visited_count:
        node = visited_nodes[index]
        previous_count = visited_count
        if nodes.attribute[node] != NONE:
            branch = select_branch(
                nodes, node, get_feature_value(traversal.feature_view, nodes.attribute[node], row)
            )
            first_child = nodes.child[node]
            if branch >= 0:
                visited_nodes[visited_count] = first_child + branch
                fractions[visited_count] = fractions[index]
                visited_count += 1
            elif branch == ALL_BRANCHES:
                total_weight = 0.0
                for child in range(first_child, first_child + nodes.branches[node]):
                    total_weight += nodes.weight[child]
                for child in range(first_child, first_child + nodes.branches[node]):
                    if nodes.weight[child] > 0:
                        visited_nodes[visited_count] = child
                        fractions[visited_count] = (
                            fractions[index] * nodes.weight[child] / total_weight
                        )
                        visited_count += 1
        traversal.is_terminal[index] = visited_count == previous_count
        index += 1
    return visited_count


@helper
def blend_leaf_values(traversal: Traversal, node: int, row: int) -> Floats:
    """Return the weighted mean prediction for `row`, which stopped at the internal `node`."""
    nodes = traversal.nodes
    blended_values = traversal.blended_values
    for output in range(nodes.output_count):
        blended_values[output] = 0.0
    for index in range(traverse_row(traversal, node, row)):
        if traversal.is_terminal[index]:
            value = offset_pointer(nodes.value, traversal.visited_nodes[index] * nodes.output_count)
            for output in range(nodes.output_count):
                blended_values[output] += traversal.fractions[index] * value[output]
    return blended_values


@inlined
def predict_class(traversal: Traversal, node: int, row: int) -> int:
    """Return the predicted class index of table row `row`, given the `node` from `find_leaves`.

    If `node` is internal, the class comes from the weighted mean of the leaves that the row reaches
    in `traversal`.
    """
    majority_class: int = traversal.nodes.label[node]
    if traversal.nodes.attribute[node] == NONE:
        return majority_class
    return argmax_with_tolerance(
        blend_leaf_values(traversal, node, row), traversal.nodes.output_count
    )
