"""Weakest-link pruning (Breiman and others, 1984), for all penalties at once."""

import math

from matai.base.arrays import Floats, Ints
from matai.jit import Struct, call, helper, inlined, kernel, offset_pointer
from matai.trees.kernels.folds import FoldState
from matai.trees.kernels.growth_state import DONE
from matai.trees.kernels.layout import Nodes, Traversal
from matai.trees.kernels.nodes import make_leaf
from matai.trees.kernels.random import seed_random
from matai.trees.kernels.traversal import traverse_row
from matai.trees.structure import NONE

INNER_FOLD_COUNT = 5
RELATIVE_TOLERANCE = 1e-9
# Effective alphas below this fraction of the largest node cost are rounding errors.
ROUNDING_TOLERANCE = 1e-13


class PruningState(Struct):
    """By node: its cost, and a skew max-heap of its unpruned subtrees by effective alpha."""

    is_classification: bool
    cost: Floats
    effective_alpha: Floats
    cost_reduction: Floats
    extra_leaf_count: Floats
    heap: Ints
    left: Ints
    right: Ints
    # The index of the first candidate penalty at which the node is part of the pruned tree.
    first_candidate: Ints


class PenaltyPath(Struct):
    """The `count` descending `penalties` at which a tree's pruned subtree changes."""

    count: int
    penalties: Floats
    # Each subtree is evaluated at the geometric mean of its penalty range, and the root at
    # infinity.
    candidates: Floats
    # Each candidate's validation loss minus the previous candidate's.
    loss_deltas: Floats


class ValidationRows(Struct):
    """The table indices, weights and targets of `count` rows."""

    rows: Ints
    weights: Floats
    targets: Floats
    count: int


class PrunedFoldState(Struct):
    """The state of `fit_pruned_fold`."""

    folds: FoldState
    traversal: Traversal
    pruning: PruningState
    path: PenaltyPath
    validation: ValidationRows
    # A negative penalty is selected by cross-validation. `inner_folds` then has the inner fold of
    # each of `folds.packed_rows`.
    penalty: float
    inner_folds: Ints
    new_indices: Ints
    # Kernel addresses.
    grow_tree: int
    compute_alphas: int
    add_validation_losses: int
    select_penalty: int
    compact_tree: int


@helper
def _merge_heaps(state: PruningState, first: int, second: int) -> int:
    root = NONE
    tail = NONE
    while first != NONE and second != NONE:
        if state.effective_alpha[first] < state.effective_alpha[second]:
            first, second = second, first
        if tail == NONE:
            root = first
        else:
            state.left[tail] = first
        tail = first
        first = state.right[first]
        state.right[tail] = state.left[tail]
    remainder = first if first != NONE else second
    if tail == NONE:
        return remainder
    state.left[tail] = remainder
    return root


@inlined
def _list_penalties(nodes: Nodes, state: PruningState, root: int, path: PenaltyPath) -> None:
    """Fill `path` with the distinct effective alphas, by heapsort."""
    heap = NONE
    for node in range(root, nodes.count):
        # Every leaf has an alpha of zero, so the last node represents them all.
        if nodes.branches[node] or node == nodes.count - 1:
            state.left[node] = state.right[node] = NONE
            heap = _merge_heaps(state, heap, node)
    count = 0
    previous_alpha = math.inf
    while heap != NONE:
        alpha = state.effective_alpha[heap]
        if not count or previous_alpha > alpha * (1 + RELATIVE_TOLERANCE):
            path.penalties[count] = alpha
            path.candidates[count] = (
                math.sqrt(alpha) * math.sqrt(path.penalties[count - 1]) if count else math.inf
            )
            path.loss_deltas[count] = 0.0
            count += 1
        previous_alpha = alpha
        heap = _merge_heaps(state, state.left[heap], state.right[heap])
    path.count = count


@kernel
def compute_alphas(nodes: Nodes, state: PruningState, root: int, path: PenaltyPath) -> int:
    """Fill `state.effective_alpha` for the last tree of `nodes`, which is at `root`.

    A node's effective alpha is the penalty, per leaf and unit of weight, at which it becomes a
    leaf. The cost is the misclassified weight or the squared error. If `path` is empty, it receives
    the tree's penalties. Returns `path.count`.
    """
    alphas = state.effective_alpha
    max_cost = 0.0
    for node in range(nodes.count - 1, root - 1, -1):
        value = nodes.value[node * nodes.output_count + nodes.label[node]]
        # In regression: the squared error, minus a sum that is the same for every subtree.
        deviation = value - nodes.value[root]
        cost = 1 - value if state.is_classification else -deviation * deviation
        cost_reduction = state.cost[node] = nodes.weight[node] * cost / nodes.weight[root]
        max_cost = abs(cost_reduction) if abs(cost_reduction) > max_cost else max_cost
        state.heap[node] = state.left[node] = state.right[node] = NONE
        alphas[node] = 0.0
        if nodes.branches[node] == 0:
            continue
        heap = NONE
        extra_leaf_count = nodes.branches[node] - 1.0
        for child in range(nodes.child[node], nodes.child[node] + nodes.branches[node]):
            cost_reduction -= state.cost[child]
            heap = _merge_heaps(state, heap, state.heap[child])
        while heap != NONE and alphas[heap] >= cost_reduction / extra_leaf_count:
            cost_reduction += state.cost_reduction[heap]
            extra_leaf_count += state.extra_leaf_count[heap]
            heap = _merge_heaps(state, state.left[heap], state.right[heap])
        state.cost_reduction[node] = cost_reduction
        state.extra_leaf_count[node] = extra_leaf_count
        alphas[node] = cost_reduction / extra_leaf_count
        state.heap[node] = _merge_heaps(state, heap, node)
    for node in range(root, nodes.count):
        if not alphas[node] > ROUNDING_TOLERANCE * max_cost:
            alphas[node] = 0.0
        for child in range(nodes.child[node], nodes.child[node] + nodes.branches[node]):
            if alphas[child] > alphas[node]:
                alphas[child] = alphas[node]
    if not path.count:
        _list_penalties(nodes, state, root, path)
    return path.count


@kernel
def add_validation_losses(
    traversal: Traversal,
    state: PruningState,
    root: int,
    validation: ValidationRows,
    path: PenaltyPath,
) -> int:
    """Add to `path` the loss on `validation` of the tree at `root`, pruned with each candidate.

    `state` has the tree's effective alphas. A node contributes its loss for the range of candidates
    at which it is a leaf of the pruned tree. Returns `DONE`.
    """
    nodes = traversal.nodes
    first_candidate = state.first_candidate
    first_candidate[root] = 0
    for node in range(root, nodes.count):
        low = 0
        high = path.count if nodes.branches[node] else 0
        while low < high:
            middle = (low + high) >> 1
            if path.candidates[middle] >= state.effective_alpha[node] * (1 - RELATIVE_TOLERANCE):
                low = middle + 1
            else:
                high = middle
        for branch in range(nodes.branches[node]):
            first_candidate[nodes.child[node] + branch] = low
    for row_index in range(validation.count):
        target = validation.targets[row_index]
        for index in range(traverse_row(traversal, root, validation.rows[row_index])):
            node = traversal.visited_nodes[index]
            residual = nodes.value[node] - target
            loss = (nodes.label[node] != target) if state.is_classification else residual * residual
            loss *= traversal.fractions[index] * validation.weights[row_index]
            path.loss_deltas[first_candidate[node]] += loss
            if not traversal.is_terminal[index]:
                path.loss_deltas[first_candidate[nodes.child[node]]] -= loss
    return DONE


@kernel
def select_penalty(path: PenaltyPath) -> int:
    """Return the index of the penalty with the lowest loss. Ties go to the smallest tree."""
    losses = path.loss_deltas
    min_loss = max_loss = losses[0]
    for index in range(1, path.count):
        losses[index] += losses[index - 1]
        min_loss = losses[index] if losses[index] < min_loss else min_loss
        max_loss = losses[index] if losses[index] > max_loss else max_loss
    index = 0
    while losses[index] > min_loss + RELATIVE_TOLERANCE * abs(max_loss):
        index += 1
    return index


@inlined
def _load_inner_fold(state: PrunedFoldState, inner_fold: int) -> None:
    """Copy the rows of `inner_fold` to `state.validation`, and the fold's others to the arena."""
    folds = state.folds
    arena = folds.growth.arena
    targets = folds.growth.search.targets
    validation = state.validation
    inner_folds = offset_pointer(state.inner_folds, folds.offsets[folds.fold])
    count = 0
    for index in range(folds.row_count):
        arena.rows[index - count] = validation.rows[count] = folds.rows[index]
        arena.weights[index - count] = validation.weights[count] = folds.weights[index]
        count += inner_folds[index] == inner_fold
    for index in range(count):
        row = validation.rows[index]
        validation.targets[index] = (
            targets.responses[2 * row + 1] if targets.response_width else targets.class_codes[row]
        )
    arena.top = folds.row_count - count
    validation.count = count


@kernel
def fit_pruned_fold(state: PrunedFoldState) -> int:
    """Grow and prune the tree of the current fold of `state.folds`, and return a status."""
    growth = state.folds.growth
    nodes = growth.nodes
    path = state.path
    root = nodes.count
    status: int = call(state.grow_tree, growth)
    if status != DONE:
        return status
    path.count = 0
    call(state.compute_alphas, nodes, state.pruning, root, path)
    max_alpha = state.penalty * (1 + RELATIVE_TOLERANCE)
    if state.penalty < 0:
        inner_root = nodes.count
        routes_length = nodes.routes_length
        for inner_fold in range(INNER_FOLD_COUNT):
            _load_inner_fold(state, inner_fold)
            if path.count == 1 or not state.validation.count or not growth.arena.top:
                continue
            seed_random(growth.search.selection.random_state, state.folds.seeds[state.folds.fold])
            status = call(state.grow_tree, growth)
            if status != DONE:
                return status
            call(state.compute_alphas, nodes, state.pruning, inner_root, path)
            call(
                state.add_validation_losses,
                state.traversal,
                state.pruning,
                inner_root,
                state.validation,
                path,
            )
            nodes.count = inner_root
            nodes.routes_length = routes_length
        max_alpha = path.penalties[call(state.select_penalty, path)]
    for node in range(root, nodes.count):
        if state.pruning.effective_alpha[node] <= max_alpha:
            make_leaf(growth, node)
    call(state.compact_tree, nodes, root, state.new_indices)
    return DONE
