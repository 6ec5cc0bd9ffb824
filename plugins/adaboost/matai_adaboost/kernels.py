"""AdaBoost's kernels."""

import math

from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.helpers.trees import NONE
from matai.kernels import (
    BLOCK_SIZE,
    DONE,
    FoldState,
    Struct,
    Traversal,
    call,
    find_leaves,
    inlined,
    kernel,
    load_rows,
    offset_pointer,
    predict_class,
    seed_random,
)
from matai_adaboost.stumps import StumpState

WEKA_TOLERANCE = 1e-6
SAMME_TOLERANCE = 1e-12


class BoostingState(Struct):
    weights: Floats
    is_misclassified: Ints
    row_count: int
    total_weight: float
    class_count: int
    is_m1: bool
    member_weights: Floats
    max_rounds: int
    round_count: int
    is_finished: bool
    # What the last update multiplied the weights of correct and of misclassified rows by.
    factors: Floats


class TreeBoostingState(Struct):
    boosting: BoostingState
    folds: FoldState
    traversal: Traversal
    stumps: StumpState
    # The sum of the initial weights, or 0 in a batch, where they are all 1.
    total_weight: float
    # The seed of each round, if the recipe samples features.
    has_seeds: bool
    seeds: Longs
    # By table row: whether its leaf predicts another class.
    is_leaf_error: Ints
    # Kernel addresses. The last two are 0 if they are not used.
    grow_tree: int
    finish_round: int
    load_stump_rows: int
    mark_by_traversal: int


@kernel
def finish_round(boosting: BoostingState) -> int:
    """Set the newest member's weight, reweight the rows, and return whether to retain it."""
    weights = boosting.weights
    is_misclassified = boosting.is_misclassified
    misclassified_weight = 0.0
    total_weight = 0.0
    for row in range(boosting.row_count):
        total_weight += weights[row]
        misclassified_weight += weights[row] * is_misclassified[row]
    error = misclassified_weight / total_weight
    if boosting.is_m1:
        is_perfect = error < WEKA_TOLERANCE
        is_too_weak = error > 0.5 - WEKA_TOLERANCE
    else:
        is_perfect = error < 1e-300
        is_too_weak = error > 1 - 1 / boosting.class_count - SAMME_TOLERANCE
    if is_perfect or is_too_weak:
        boosting.is_finished = True
        is_retained = boosting.round_count == 0 or (is_perfect and not boosting.is_m1)
        boosting.member_weights[boosting.round_count] = 1.0
        boosting.round_count += is_retained
        return is_retained
    odds = (1 - error) / error * (1 if boosting.is_m1 else boosting.class_count - 1)
    boosting.member_weights[boosting.round_count] = math.log(odds)
    correct_factor = boosting.total_weight / (
        total_weight - misclassified_weight + misclassified_weight * odds
    )
    # A table lookup avoids a branch that the CPU cannot predict.
    factors = boosting.factors
    factors[0] = correct_factor
    factors[1] = correct_factor * odds
    for row in range(boosting.row_count):
        weights[row] *= factors[is_misclassified[row]]
    boosting.round_count += 1
    boosting.is_finished = boosting.round_count == boosting.max_rounds
    return True


@kernel
def mark_by_traversal(state: TreeBoostingState, root: int) -> int:
    """Fill `is_misclassified` from the predictions of the tree at `root`, and return `DONE`."""
    traversal = state.traversal
    row_count = state.boosting.row_count
    class_codes = state.folds.growth.search.targets.class_codes
    for start in range(0, row_count, BLOCK_SIZE):
        block_size = BLOCK_SIZE if start + BLOCK_SIZE < row_count else row_count - start
        rows = offset_pointer(state.folds.rows, start)
        is_misclassified = offset_pointer(state.boosting.is_misclassified, start)
        find_leaves(traversal, root, rows, block_size)
        for index in range(block_size):
            predicted = predict_class(traversal, traversal.leaf_indices[index], rows[index])
            is_misclassified[index] = predicted != class_codes[rows[index]]
    return DONE


@inlined
def _mark_by_leaf_rows(state: TreeBoostingState, root: int, stump_feature: int) -> None:
    """Fill `is_misclassified` from the leaves' arena ranges, which hold each row once.

    Unless `stump_feature` is `NONE`, they hold only that feature's representative rows.
    """
    folds = state.folds
    growth = folds.growth
    class_codes = growth.search.targets.class_codes
    is_leaf_error = state.is_leaf_error
    is_misclassified = state.boosting.is_misclassified
    for node in range(root, growth.nodes.count):
        if not growth.nodes.branches[node]:
            rows = offset_pointer(growth.arena.rows, growth.frontier.row_offset[node - root])
            label = growth.nodes.label[node]
            for index in range(growth.frontier.row_count[node - root]):
                is_leaf_error[rows[index]] = class_codes[rows[index]] != label
    if stump_feature == NONE:
        for index in range(folds.row_count):
            is_misclassified[index] = is_leaf_error[folds.rows[index]]
        return
    codes = growth.search.features.ranks[stump_feature].codes
    class_count = growth.search.targets.class_count
    representatives = offset_pointer(
        state.stumps.representatives, state.stumps.slot_offsets[stump_feature]
    )
    for index in range(folds.row_count):
        row = folds.rows[index]
        slot = codes[row] * class_count + class_codes[row]
        is_misclassified[index] = is_leaf_error[representatives[slot]]


@inlined
def _start_fold(state: TreeBoostingState) -> None:
    boosting = state.boosting
    folds = state.folds
    search = folds.growth.search
    # Each class is marked in `total_sums`, which the next split search overwrites.
    is_present = search.scan.histogram.total_sums
    for class_code in range(search.targets.class_count):
        is_present[class_code] = 0.0
    for index in range(folds.row_count):
        boosting.weights[index] = folds.weights[index]
        is_present[search.targets.class_codes[folds.rows[index]]] = 1.0
    boosting.class_count = 0
    for class_code in range(search.targets.class_count):
        boosting.class_count += is_present[class_code] > 0
    boosting.row_count = folds.row_count
    boosting.total_weight = state.total_weight or folds.row_count
    boosting.member_weights = offset_pointer(folds.tree_weights, folds.fold * folds.max_tree_count)
    boosting.round_count = 0
    boosting.is_finished = False


@kernel
def boost_trees(state: TreeBoostingState) -> int:
    """Run the rounds of the current fold of `state.folds`, and return a status."""
    boosting = state.boosting
    folds = state.folds
    growth = folds.growth
    _start_fold(state)
    while not boosting.is_finished:
        stump_feature = NONE
        if state.load_stump_rows:
            stump_feature = call(
                state.load_stump_rows,
                state.stumps,
                boosting.weights,
                boosting.is_misclassified,
                boosting.factors[0] if boosting.round_count else 0.0,
                boosting.factors[1] / boosting.factors[0],
            )
        else:
            load_rows(growth, folds.rows, boosting.weights, folds.row_count)
        seed = state.seeds[boosting.round_count] if state.has_seeds else 0
        seed_random(growth.search.selection.random_state, seed)
        root = growth.nodes.count
        folds.roots[folds.fold * folds.max_tree_count + boosting.round_count] = root
        status: int = call(state.grow_tree, growth)
        if status != DONE:
            return status
        if state.mark_by_traversal:
            call(state.mark_by_traversal, state, root)
        else:
            _mark_by_leaf_rows(state, root, stump_feature)
        if not call(state.finish_round, boosting):
            growth.nodes.count = root
    if boosting.is_m1 and boosting.round_count == 1 and not state.total_weight:
        # In a batch, a lone M1 member is scored by its class fractions.
        boosting.member_weights[0] = 1.0
    folds.tree_counts[folds.fold] = boosting.round_count
    return DONE
