"""The boosting rounds of an alternating tree: find the best node and test, then attach it."""

import math

from matai.helpers.trees import NONE
from matai.kernels import (
    BUFFER_FULL,
    CANCELLED,
    DONE,
    RELATIVE_TOLERANCE,
    call,
    draw_uniform,
    get_dense_column,
    helper,
    inlined,
    kernel,
    offset_pointer,
    seed_random,
)
from matai_adtree.scoring import gather_node_weights, score_node, set_responses
from matai_adtree.state import BoostingState

# Weka's tolerance for ties in Z.
Z_TIE_TOLERANCE = 1e-9
SEARCH_STRATEGIES = ("all", "heaviest", "z_pure", "random")
ALL, HEAVIEST, Z_PURE, RANDOM = range(4)


@inlined
def _compute_gain_upper_bound(state: BoostingState) -> float:
    """Return weight minus Z-pure for the last gathered node, which bounds its subtree's gains."""
    root_sum = math.sqrt(state.positive_weight + 1) + math.sqrt(state.negative_weight + 1)
    return state.positive_weight + state.negative_weight - 2 * root_sum


@inlined
def _search_node(state: BoostingState, node: int) -> None:
    """Store the best test for `node`, and its gain, in `state`."""
    search = state.search
    scan = search.scan
    search.node.rows = offset_pointer(state.rows, state.start[node])
    search.node.weights = state.node_row_weights
    search.node.row_count = state.size[node]
    for word in range((search.features.count >> 6) + 1):
        search.node.constant_mask[word] = 0
    state.last_search_round[node] = state.round_count + 1
    state.best_gain[node] = -math.inf
    if not call(state.find_split_address, search):
        return
    state.best_feature[node] = search.feature
    state.best_gain[node] = search.gain
    if search.features.category_counts[search.feature] >= 0:
        state.best_operand[node] = scan.best.categories[0]
        return
    # The engine tests <= and this model tests <. They differ when the values are adjacent floats.
    levels = search.features.ranks[search.feature].levels
    is_strictly_between = search.threshold > levels[scan.best.low_code]
    state.best_operand[node] = (
        search.threshold if is_strictly_between else levels[scan.best.high_code]
    )


@inlined
def _select_next_node(state: BoostingState, node: int) -> int:
    """Return the child prediction node of `node` that `state.strategy` follows, or `NONE`."""
    best_child = NONE
    best_priority = -math.inf
    test = state.last_child_test[node]
    while test != NONE:
        for child in range(2 * test + 2, 2 * test, -1):
            gather_node_weights(state, child)
            if state.strategy == RANDOM:
                priority = draw_uniform(state.search.selection.random_state)
            elif state.strategy == HEAVIEST:
                priority = state.positive_weight + state.negative_weight
            else:
                priority = _compute_gain_upper_bound(state)
            if priority >= best_priority:
                best_child = child
                best_priority = priority
        test = state.previous_sibling[test]
    return best_child


@inlined
def _find_best_node(state: BoostingState) -> int:
    """Return the prediction node with the best test, or `NONE`.

    The search is depth-first: oldest test first, true branch first. The earliest node wins a tie.
    """
    best_node = NONE
    gain_threshold = -math.inf
    stack_size = 1
    state.stack[0] = 0
    while stack_size:
        stack_size -= 1
        node = state.stack[stack_size]
        if state.depth[node] >= state.max_depth or state.size[node] == 0:
            continue
        is_stale = gather_node_weights(state, node)
        if not state.is_logit and (
            state.positive_weight <= 0
            or state.negative_weight <= 0
            or _compute_gain_upper_bound(state) <= gain_threshold
        ):
            continue
        if is_stale:
            _search_node(state, node)
        gain = state.best_gain[node]
        if gain > gain_threshold:
            best_node = node
            gain_threshold = gain + (
                gain * RELATIVE_TOLERANCE if state.is_logit else Z_TIE_TOLERANCE
            )
        if state.strategy != ALL:
            state.stack[0] = _select_next_node(state, node)
            stack_size = 1 if state.stack[0] != NONE else 0
            continue
        test = state.last_child_test[node]
        while test != NONE:
            state.stack[stack_size] = 2 * test + 2
            state.stack[stack_size + 1] = 2 * test + 1
            stack_size += 2
            test = state.previous_sibling[test]
    return best_node


@helper
def _initialize_node(state: BoostingState, node: int, size: int, depth: int) -> None:
    """Assign the next `size` rows of the arena to the new `node`."""
    state.start[node] = state.arena_size
    state.size[node] = size
    state.depth[node] = depth
    state.last_child_test[node] = NONE
    state.last_search_round[node] = 0
    weight = 0.0
    for index in range(state.arena_size, state.arena_size + size):
        weight += state.sample_weights[state.rows[index]]
    state.weight[node] = weight
    state.arena_size += size


@inlined
def _attach_best_test(state: BoostingState, node: int) -> int:
    """Return the index of the best test for `node`, adding the test unless the node has it."""
    feature = state.best_feature[node]
    operand = state.best_operand[node]
    test = state.last_child_test[node]
    while test != NONE:
        if state.feature[test] == feature and state.operand[test] == operand:
            return int(test)
        test = state.previous_sibling[test]
    test = state.test_count
    state.test_count += 1
    state.parent[test] = node
    state.feature[test] = feature
    state.operand[test] = operand
    state.previous_sibling[test] = state.last_child_test[node]
    state.last_child_test[node] = test
    values = get_dense_column(state.feature_values, feature)
    is_categorical = state.search.features.category_counts[feature] >= 0
    rows = offset_pointer(state.rows, state.start[node])
    for side in range(2):
        child_rows = offset_pointer(state.rows, state.arena_size)
        size = 0
        for index in range(state.size[node]):
            value = values[rows[index]]
            is_satisfied = value == operand if is_categorical else value < operand
            # Branch-free append. Side 0 is the true branch, and NaN goes to neither side.
            child_rows[size] = rows[index]
            size += (is_satisfied != side) & (value == value)
        _initialize_node(state, 2 * test + 1 + side, size, state.depth[node] + 1)
    return int(test)


@inlined
def _start_fold(state: BoostingState) -> None:
    """Point `state` at the results of the next fold, and initialize the root with its rows."""
    folds = state.folds
    fold = folds.completed_count
    first_round = fold * state.max_rounds
    state.root = offset_pointer(folds.root, fold * state.score_count)
    state.parent = offset_pointer(folds.parent, first_round)
    state.feature = offset_pointer(folds.feature, first_round)
    state.operand = offset_pointer(folds.operand, first_round)
    state.round_tests = offset_pointer(folds.round_tests, first_round)
    state.increments = offset_pointer(folds.increments, 2 * first_round * state.score_count)
    state.weight = offset_pointer(folds.weight, 2 * first_round + fold)
    state.round_count = state.test_count = 0
    seed_random(state.search.selection.random_state, folds.seeds[fold])
    row_count = folds.offsets[fold + 1] - folds.offsets[fold]
    for index in range(row_count):
        row = state.rows[index] = folds.packed_rows[folds.offsets[fold] + index]
        state.boosting_weights[row] = state.sample_weights[row] = folds.weights[index]
        state.last_update_round[row] = 0
        if state.is_logit:
            for column in range(state.score_count):
                state.raw_scores[row * state.score_count + column] = 0.0
            set_responses(state, row)
    _initialize_node(state, 0, row_count, 0)
    if not state.is_logit:
        score_node(state, 0, state.root)


@inlined
def _run_rounds(state: BoostingState) -> int:
    while state.round_count < state.max_rounds:
        if state.arena_size + state.size[0] > state.arena_capacity:
            return BUFFER_FULL
        node = _find_best_node(state)
        if state.search.cancel_flag[0]:
            return CANCELLED
        if node == NONE:
            break
        test = _attach_best_test(state, node)
        state.round_tests[state.round_count] = test
        increments = offset_pointer(state.increments, 2 * state.round_count * state.score_count)
        state.round_count += 1
        for side in range(2):
            score_node(
                state, 2 * test + 1 + side, offset_pointer(increments, side * state.score_count)
            )
    return DONE


@kernel
def fit_alternating_trees(state: BoostingState) -> int:
    """Fit the remaining folds, and return `DONE`, `CANCELLED` or `BUFFER_FULL`.

    After `BUFFER_FULL`, a call with a larger arena resumes the current round.
    """
    folds = state.folds
    while folds.completed_count < folds.count:
        if state.arena_size == 0:
            _start_fold(state)
        status = _run_rounds(state)
        if status != DONE:
            return status
        folds.test_counts[folds.completed_count] = state.test_count
        folds.round_counts[folds.completed_count] = state.round_count
        folds.completed_count += 1
        state.arena_size = 0
    return DONE
