"""Exact Shapley values of trees, as integrals evaluated by Gauss-Legendre quadrature.

An excluded feature sends a row down every branch in proportion to training weight (Lundberg and
others, 2020). Each feature on a path therefore has two fractions: `zero` if it is excluded, and
`one` if the row's value is used. With g(t) = zero + (one - zero) t, a leaf contributes to feature i

    value * integral from 0 to 1 of (one_i - zero_i) / g_i(t) * product of every g(t).

Products are propagated down the tree, and their sums over leaves are propagated up.
"""

from matai.base.arrays import Floats, Ints, Longs
from matai.jit import Struct, inlined, kernel, offset_pointer
from matai.jit.vectors import broadcast4, extract_lane, load_vector4, store_vector
from matai.trees.kernels.layout import FeatureView, Nodes
from matai.trees.kernels.sparse import get_feature_value
from matai.trees.kernels.traversal import ALL_BRANCHES, NO_BRANCH, select_branch
from matai.trees.structure import NONE


class ShapleyState(Struct):
    """The inputs, outputs and traversal stack of `add_shapley_values`."""

    nodes: Nodes
    feature_view: FeatureView
    uses_votes: bool
    # By row: the output column to explain. Then `[row, feature]`, with the expected value last.
    columns: Longs
    contributions: Floats
    # The quadrature points and weights, padded to a multiple of four.
    points: Floats
    weights: Floats
    point_count: int
    # By node: its fraction of its parent's weight.
    parent_fraction: Floats

    # By feature: the deepest level whose incoming edge tests it, or 0 if there is none.
    feature_level: Ints
    # By level: its node, the next branch to visit, the row's branch, and the earlier level of the
    # same feature, which this level shadows.
    node: Ints
    next_branch: Ints
    row_branch: Ints
    shadowed_level: Ints
    one_fraction: Floats
    zero_fraction: Floats
    # `[level, point]`: the product along the path, the sum over descendant leaves, and 1 / g.
    products: Floats
    sums: Floats
    inverses: Floats


@kernel
def count_path_features(nodes: Nodes, parents: Ints, distinct_counts: Ints) -> None:
    """Fill `distinct_counts` with the number of distinct features tested above each of `nodes`."""
    for node in range(nodes.count):
        parent = parents[node]
        distinct_counts[node] = 0
        if parent != NONE:
            ancestor = parents[parent]
            while ancestor != NONE and nodes.attribute[ancestor] != nodes.attribute[parent]:
                ancestor = parents[ancestor]
            distinct_counts[node] = distinct_counts[parent] + (ancestor == NONE)


@inlined
def _get_leaf_value(state: ShapleyState, node: int, column: int) -> float:
    nodes = state.nodes
    value: float = nodes.value[
        node * nodes.output_count + (column if nodes.output_count > 1 else 0)
    ]
    if state.uses_votes:
        return 1.0 if nodes.label[node] == column else 0.0
    return value


@inlined
def _enter_node(state: ShapleyState, level: int, node: int, row: int) -> None:
    nodes = state.nodes
    state.node[level] = node
    state.next_branch[level] = 0
    state.row_branch[level] = select_branch(
        nodes, node, get_feature_value(state.feature_view, nodes.attribute[node], row)
    )
    for index in range(level * state.point_count, (level + 1) * state.point_count, 4):
        store_vector(state.sums, index, broadcast4(0.0))


@inlined
def _push_level(
    state: ShapleyState, level: int, shadowed_level: int, one_fraction: float, zero_fraction: float
) -> None:
    """Initialize `level + 1`, whose incoming edge replaces the factor of `shadowed_level`."""
    point_count = state.point_count
    state.one_fraction[level + 1] = one_fraction
    state.zero_fraction[level + 1] = zero_fraction
    state.shadowed_level[level + 1] = shadowed_level
    products = offset_pointer(state.products, level * point_count)
    inverses = offset_pointer(state.inverses, shadowed_level * point_count)
    for index in range(0, point_count, 4):
        factors = load_vector4(state.points, index) * (one_fraction - zero_fraction) + zero_fraction
        store_vector(
            products,
            point_count + index,
            load_vector4(products, index) * factors * load_vector4(inverses, index),
        )
        store_vector(state.inverses, (level + 1) * point_count + index, broadcast4(1.0) / factors)


@inlined
def _pop_level(state: ShapleyState, level: int, child_sums: Floats, scale: float) -> float:
    """Add the sums of the finished `level` to its parent's, and return the edge's contribution."""
    point_count = state.point_count
    shadowed_level = state.shadowed_level[level]
    contribution = broadcast4(0.0)
    fraction_difference = state.one_fraction[level] - state.zero_fraction[level]
    shadowed_difference = state.one_fraction[shadowed_level] - state.zero_fraction[shadowed_level]
    sums = offset_pointer(state.sums, (level - 1) * point_count)
    for index in range(0, point_count, 4):
        scaled_sums = load_vector4(child_sums, level * point_count + index) * scale
        store_vector(sums, index, load_vector4(sums, index) + scaled_sums)
        change = load_vector4(state.inverses, level * point_count + index) * fraction_difference
        change -= (
            load_vector4(state.inverses, shadowed_level * point_count + index) * shadowed_difference
        )
        contribution += change * scaled_sums * load_vector4(state.weights, index)
    total: float = (
        extract_lane(contribution, 0)
        + extract_lane(contribution, 1)
        + extract_lane(contribution, 2)
        + extract_lane(contribution, 3)
    )
    return total


@inlined
def _explain_row(
    state: ShapleyState, root: int, row: int, column: int, scale: float, contributions: Floats
) -> None:
    nodes = state.nodes
    level = 0
    _enter_node(state, 0, root, row)
    while level >= 0:
        node = state.node[level]
        branch = state.next_branch[level]
        row_branch = state.row_branch[level]
        feature = nodes.attribute[node]
        state.next_branch[level] = branch + 1
        # A category with no branch ends at the node, like a leaf with zero training weight.
        if branch >= nodes.branches[node] + (row_branch == NO_BRANCH):
            if level:
                feature = nodes.attribute[state.node[level - 1]]
                contributions[feature] += scale * _pop_level(state, level, state.sums, 1.0)
                state.feature_level[feature] = state.shadowed_level[level]
            level -= 1
            continue
        ends_at_node = branch == nodes.branches[node]
        shadowed_level = state.feature_level[feature]
        child = node if ends_at_node else nodes.child[node] + branch
        branch_fraction = 0.0 if ends_at_node else state.parent_fraction[child]
        row_fraction = (
            branch_fraction
            if row_branch == ALL_BRANCHES
            else 1.0
            if ends_at_node or row_branch == branch
            else 0.0
        )
        one_fraction = state.one_fraction[shadowed_level] * row_fraction
        zero_fraction = state.zero_fraction[shadowed_level] * branch_fraction
        is_leaf = ends_at_node or nodes.branches[child] == 0
        value = _get_leaf_value(state, child, column) if is_leaf else 1.0
        if value == 0 or one_fraction + zero_fraction < 1e-290:
            continue
        _push_level(state, level, shadowed_level, one_fraction, zero_fraction)
        if is_leaf:
            contributions[feature] += scale * _pop_level(state, level + 1, state.products, value)
        else:
            level += 1
            state.feature_level[feature] = level
            _enter_node(state, level, child, row)


@kernel
def add_shapley_values(state: ShapleyState, root: int, scale: float, only_column: int) -> None:
    """Add the Shapley values of the tree at `root`, times `scale`, to `state.contributions`.

    Only rows that explain `only_column` are updated, or all rows if it is -1.
    """
    for index in range(state.point_count):
        state.products[index] = state.inverses[index] = 1.0
    state.one_fraction[0] = state.zero_fraction[0] = 1.0
    if state.nodes.branches[root]:
        for row_index in range(state.feature_view.row_count):
            if only_column < 0 or state.columns[row_index] == only_column:
                contributions = offset_pointer(
                    state.contributions, row_index * (state.feature_view.feature_count + 1)
                )
                _explain_row(
                    state,
                    root,
                    state.feature_view.rows[row_index],
                    state.columns[row_index],
                    scale,
                    contributions,
                )


@kernel
def compute_node_fractions(nodes: Nodes, parent_fraction: Floats, root_fraction: Floats) -> None:
    """Fill in each node's weight as a fraction of its parent's and of its root's.

    `root_fraction` must be initialized to ones.
    """
    for node in range(nodes.count):
        first_child = nodes.child[node]
        total_weight = 0.0
        for child in range(first_child, first_child + nodes.branches[node]):
            total_weight += nodes.weight[child]
        for child in range(first_child, first_child + nodes.branches[node]):
            parent_fraction[child] = (
                nodes.weight[child] / total_weight if total_weight > 0 else 1 / nodes.branches[node]
            )
            root_fraction[child] = root_fraction[node] * parent_fraction[child]
