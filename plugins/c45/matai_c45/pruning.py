"""C4.5's collapsing, pruning and subtree raising, with stacks in place of recursion."""

import math
from functools import cache
from statistics import NormalDist

from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.helpers.trees import NONE
from matai.kernels import (
    BUFFER_FULL,
    CANCELLED,
    DONE,
    GrowthState,
    Struct,
    call,
    compute_node_statistics,
    has_uniform_weights,
    helper,
    inlined,
    kernel,
    make_leaf,
)

TOLERANCE = 1e-6
COLLAPSE_TOLERANCE = 1e-3
PRUNE_TOLERANCE = 0.1 + TOLERANCE


class ErrorEstimator(Struct):
    """A confidence level, and the corresponding quantile of the standard normal distribution."""

    confidence: float
    z_score: float


@cache
def get_error_estimator(confidence: float | None) -> ErrorEstimator:
    """Return the estimator for `confidence`. None disables error-based pruning."""
    z_score = NormalDist().inv_cdf(1 - confidence) if confidence else 0.0
    return ErrorEstimator(confidence=confidence or 0.0, z_score=z_score)


class PruningState(Struct):
    growth: GrowthState
    # With a confidence of zero, subtrees are collapsed but not pruned.
    error_estimator: ErrorEstimator
    subtree_raising: bool
    errors: Floats
    class_weights: Floats
    # The tree to prune, which is the last in `growth.nodes`.
    root: int
    compact_tree: int
    new_indices: Ints
    # By node: the next training value above its threshold. It moves with the threshold.
    successors: Floats

    # The stack of nodes being pruned, and for each node, the range of its rows in the arena.
    stack: Ints
    parent: Ints
    start: Longs
    size: Ints
    arena_mark: Longs
    is_expanded: Ints
    # The same, for evaluating a node's rows on its heaviest child in subtree raising.
    probe_stack: Ints
    probe_start: Longs
    probe_size: Ints
    probe_arena_mark: Longs


@inlined
def _compute_error_upper_bound(weight: float, errors: float, z: float) -> float:
    if errors + 0.5 >= weight:
        return weight
    rate = (errors + 0.5) / weight
    margin = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + margin) / (1 + z * z / weight)


@helper
def _estimate_errors(estimator: ErrorEstimator, weight: float, errors: float) -> float:
    if weight < TOLERANCE:
        return 0.0
    if errors >= 1:
        return _compute_error_upper_bound(weight, errors, estimator.z_score)
    bound_at_zero: float = weight * (1 - estimator.confidence ** (1 / weight))
    bound_at_one = _compute_error_upper_bound(weight, 1.0, estimator.z_score) if weight > 1 else 1.0
    return bound_at_zero + errors * (bound_at_one - bound_at_zero)


@inlined
def _compute_training_errors(growth: GrowthState, node: int) -> float:
    nodes = growth.nodes
    errors: float = nodes.weight[node] * (
        1 - nodes.value[node * nodes.output_count + nodes.label[node]]
    )
    return errors


@inlined
def estimate_leaf_errors(estimator: ErrorEstimator, growth: GrowthState, node: int) -> float:
    """Return the pessimistic estimate of the errors of `node` as a leaf."""
    return _estimate_errors(
        estimator, growth.nodes.weight[node], _compute_training_errors(growth, node)
    )


@inlined
def _collapse_subtrees(pruner: PruningState) -> None:
    growth = pruner.growth
    nodes = growth.nodes
    for node in range(nodes.count - 1, pruner.root - 1, -1):
        leaf_errors = _compute_training_errors(growth, node)
        pruner.errors[node] = 0.0 if nodes.branches[node] else leaf_errors
        for child in range(nodes.child[node], nodes.child[node] + nodes.branches[node]):
            pruner.errors[node] += pruner.errors[child]
        if pruner.errors[node] >= leaf_errors - COLLAPSE_TOLERANCE:
            make_leaf(growth, node)


@inlined
def _estimate_errors_for_rows(pruner: PruningState, start: int, size: int) -> float:
    growth = pruner.growth
    class_weights = pruner.class_weights
    rows = growth.arena.rows
    weights = growth.arena.weights
    class_codes = growth.search.targets.class_codes
    for code in range(growth.nodes.output_count):
        class_weights[code] = 0.0
    for index in range(start, start + size):
        class_weights[class_codes[rows[index]]] += weights[index]
    weight = 0.0
    max_class_weight = 0.0
    for code in range(growth.nodes.output_count):
        weight += class_weights[code]
        max_class_weight = (
            class_weights[code] if class_weights[code] > max_class_weight else max_class_weight
        )
    return _estimate_errors(pruner.error_estimator, weight, weight - max_class_weight)


@inlined
def _estimate_errors_if_raised(
    pruner: PruningState, node: int, heaviest_child: int, upper_bound: float
) -> float:
    """Return the estimated errors of `heaviest_child` on all the rows of `node`.

    The sum stops as soon as it exceeds `upper_bound`.
    """
    growth = pruner.growth
    nodes = growth.nodes
    pruner.probe_stack[0] = heaviest_child
    pruner.probe_arena_mark[heaviest_child] = growth.arena.top
    pruner.probe_start[heaviest_child] = pruner.start[node]
    pruner.probe_size[heaviest_child] = pruner.size[node]
    errors = 0.0
    stack_size = 1
    while stack_size and errors <= upper_bound:
        stack_size -= 1
        probe = pruner.probe_stack[stack_size]
        start, size = pruner.probe_start[probe], pruner.probe_size[probe]
        growth.arena.top = pruner.probe_arena_mark[probe]
        if nodes.branches[probe] == 0:
            errors += _estimate_errors_for_rows(pruner, start, size) if size else 0.0
            continue
        if not call(growth.partition, growth, probe, start, size):
            growth.is_full = True
            break
        for branch in range(nodes.branches[probe]):
            child = nodes.child[probe] + branch
            pruner.probe_stack[stack_size] = child
            pruner.probe_start[child] = growth.branches.row_offset[branch]
            pruner.probe_size[child] = growth.branches.row_count[branch]
            pruner.probe_arena_mark[child] = growth.arena.top
            stack_size += 1
    return errors


@inlined
def _prune_node(pruner: PruningState, node: int) -> bool:
    """Keep `node`, whose children are already pruned, make it a leaf, or raise its heaviest child.

    Return True if the child was raised, in which case `node` must be pruned again.
    """
    growth = pruner.growth
    nodes = growth.nodes
    leaf_errors = estimate_leaf_errors(pruner.error_estimator, growth, node)
    pruner.errors[node] = leaf_errors
    if nodes.branches[node] == 0:
        return False
    subtree_errors = 0.0
    heaviest_child = nodes.child[node]
    for child in range(nodes.child[node], nodes.child[node] + nodes.branches[node]):
        subtree_errors += pruner.errors[child]
        if nodes.weight[child] > nodes.weight[heaviest_child] - TOLERANCE:
            heaviest_child = child
    raised_errors = math.inf
    if pruner.subtree_raising and nodes.branches[heaviest_child]:
        raised_errors = _estimate_errors_if_raised(
            pruner, node, heaviest_child, subtree_errors + PRUNE_TOLERANCE
        )
    if (
        leaf_errors <= subtree_errors + PRUNE_TOLERANCE
        and leaf_errors <= raised_errors + PRUNE_TOLERANCE
    ):
        make_leaf(growth, node)
        return False
    pruner.errors[node] = subtree_errors
    if raised_errors > subtree_errors + PRUNE_TOLERANCE:
        return False
    nodes.attribute[node] = nodes.attribute[heaviest_child]
    nodes.threshold[node] = nodes.threshold[heaviest_child]
    pruner.successors[node] = pruner.successors[heaviest_child]
    nodes.route[node] = nodes.route[heaviest_child]
    nodes.child[node] = nodes.child[heaviest_child]
    nodes.missing[node] = nodes.missing[heaviest_child]
    nodes.branches[node] = nodes.branches[heaviest_child]
    return True


@inlined
def _prune_subtrees(pruner: PruningState) -> None:
    growth = pruner.growth
    nodes = growth.nodes
    root = pruner.stack[0] = pruner.root
    pruner.start[root] = pruner.is_expanded[root] = 0
    pruner.size[root] = pruner.arena_mark[root] = growth.arena.top
    stack_size = 1
    while stack_size and not growth.is_full and not growth.cancel_flag[0]:
        node = pruner.stack[stack_size - 1]
        growth.arena.top = pruner.arena_mark[node]
        if pruner.is_expanded[node]:
            pruner.is_expanded[node] = False
            if not _prune_node(pruner, node):
                stack_size -= 1
            continue
        pruner.is_expanded[node] = True
        start, size = pruner.start[node], pruner.size[node]
        compute_node_statistics(growth, node, pruner.parent[node], start, size)
        if nodes.branches[node] and not call(growth.partition, growth, node, start, size):
            growth.is_full = True
        for branch in range(nodes.branches[node]):
            child = nodes.child[node] + branch
            pruner.stack[stack_size] = child
            pruner.start[child] = growth.branches.row_offset[branch]
            pruner.size[child] = growth.branches.row_count[branch]
            pruner.arena_mark[child] = growth.arena.top
            pruner.parent[child] = node
            pruner.is_expanded[child] = 0
            stack_size += 1


@kernel
def prune_tree(pruner: PruningState) -> int:
    """Prune the tree in place with the rows in the arena, and return a status."""
    growth = pruner.growth
    nodes = growth.nodes
    growth.is_full = False
    growth.arena.has_uniform_weights = has_uniform_weights(growth)
    _collapse_subtrees(pruner)
    if pruner.error_estimator.confidence:
        _prune_subtrees(pruner)
    if growth.is_full or growth.cancel_flag[0]:
        return BUFFER_FULL if growth.is_full else CANCELLED
    for node in range(
        pruner.root, call(pruner.compact_tree, nodes, pruner.root, pruner.new_indices)
    ):
        index = pruner.new_indices[node]
        if index != NONE:
            pruner.successors[index] = (
                pruner.successors[node] if nodes.branches[index] else math.nan
            )
    return DONE
