"""Fitting the trees of many folds in one call, and scoring their test rows in another."""

from matai.base.arrays import Floats, Ints, Longs
from matai.jit import Struct, call, call_callback, kernel, offset_pointer
from matai.trees.kernels.bagging import load_rows
from matai.trees.kernels.growth_state import DONE, GrowthState
from matai.trees.kernels.layout import Nodes, Traversal
from matai.trees.kernels.random import seed_random
from matai.trees.structure import NONE

# `fit_folds` returns once the nodes and category codes exceed this count. That bounds memory, and
# keeps the trees in the CPU cache until they are scored.
MAX_BUFFERED_NODES = 8192


class FoldState(Struct):
    """The folds to fit, and their fitted trees. `FoldGrower` creates one as its `folds` attribute.

    A callback reads the current `fold`: the first `row_count` of `rows` and `weights`.
    """

    growth: GrowthState
    # The addresses of the kernel that fits one fold, and of its struct.
    callback: int
    callback_state: int
    # Every fold's training rows, as ascending table indices, in the layout of `PackedRows`.
    packed_rows: Ints
    offsets: Longs
    seeds: Longs
    fold_count: int

    fold: int
    rows: Ints
    weights: Floats
    row_count: int

    # Indexed by `[fold, tree]`, with `max_tree_count` columns. A callback that appends one tree
    # need not set these, or `tree_counts`.
    roots: Ints
    tree_weights: Floats
    max_tree_count: int
    # By fold.
    tree_counts: Ints
    node_counts: Ints


class FoldScoringState(Struct):
    """Every fold's test rows, as table indices in the layout of `PackedRows`, and their scores."""

    traversal: Traversal
    accumulate_tree_scores: int
    packed_rows: Ints
    offsets: Longs
    # A fold with at least this many trees adds up their votes instead of their values.
    min_voter_count: int
    scores: Floats


@kernel
def fit_folds(state: FoldState) -> int:
    """Fit folds from `state.fold` until none remains or `MAX_BUFFERED_NODES` is reached.

    Returns a status. Unless it is `DONE`, the nodes of the unfinished fold are discarded.
    """
    growth = state.growth
    nodes = growth.nodes
    while state.fold < state.fold_count and nodes.count + nodes.routes_length < MAX_BUFFERED_NODES:
        fold = state.fold
        root = nodes.count
        routes_length = nodes.routes_length
        state.rows = offset_pointer(state.packed_rows, state.offsets[fold])
        state.row_count = state.offsets[fold + 1] - state.offsets[fold]
        state.roots[fold * state.max_tree_count] = root
        load_rows(growth, state.rows, state.weights, state.row_count)
        seed_random(growth.search.selection.random_state, state.seeds[fold])
        status: int = call_callback(state.callback, state.callback_state)
        if status != DONE:
            nodes.count = root
            nodes.routes_length = routes_length
            return status
        state.node_counts[fold] = nodes.count - root
        state.fold += 1
    return DONE


@kernel
def score_folds(folds: FoldState, state: FoldScoringState, first_fold: int) -> None:
    """Add to `state.scores` the predictions of the folds from `first_fold` up to `folds.fold`."""
    feature_view = state.traversal.feature_view
    output_count = state.traversal.nodes.output_count
    for fold in range(first_fold, folds.fold):
        start = state.offsets[fold]
        feature_view.rows = offset_pointer(state.packed_rows, start)
        feature_view.row_count = state.offsets[fold + 1] - start
        first_tree = fold * folds.max_tree_count
        call(
            state.accumulate_tree_scores,
            state.traversal,
            folds.roots,
            folds.tree_weights,
            first_tree,
            first_tree + folds.tree_counts[fold],
            folds.tree_counts[fold] >= state.min_voter_count,
            offset_pointer(state.scores, start * output_count),
            output_count,
        )


@kernel
def compact_tree(nodes: Nodes, root: int, new_indices: Ints) -> int:
    """Remove the nodes that pruning detached from the last tree of `nodes`, which is at `root`.

    `new_indices` receives each node's new index, or -1. Returns the previous `nodes.count`.
    """
    end = nodes.count
    for node in range(root + 1, end):
        new_indices[node] = NONE
    new_indices[root] = nodes.count = root
    for node in range(root, end):
        if new_indices[node] != NONE:
            new_indices[node] = nodes.count
            nodes.count += 1
            for branch in range(nodes.branches[node]):
                new_indices[nodes.child[node] + branch] = 0
    output_count = nodes.output_count
    for node in range(root, end):
        index = new_indices[node]
        if index == NONE:
            continue
        nodes.child[index] = new_indices[nodes.child[node]] if nodes.branches[node] else NONE
        nodes.attribute[index] = nodes.attribute[node]
        nodes.route[index] = nodes.route[node]
        nodes.branches[index] = nodes.branches[node]
        nodes.missing[index] = nodes.missing[node]
        nodes.label[index] = nodes.label[node]
        nodes.threshold[index] = nodes.threshold[node]
        nodes.weight[index] = nodes.weight[node]
        for output in range(output_count):
            nodes.value[index * output_count + output] = nodes.value[node * output_count + output]
    return end
