"""PART's covering loop: take a rule from a partial tree, remove its rows, and repeat."""

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Ints
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.trees import CONDITION_WIDTH, EQUAL, GREATER, LESS_EQUAL, NONE
from matai.kernels import (
    BUFFER_FULL,
    CANCELLED,
    DONE,
    Callback,
    Grower,
    RuleFoldState,
    RuleListBuilder,
    Struct,
    acquire_workspace,
    append_rule,
    call,
    evaluate_condition,
    get_dense_column,
    inlined,
    kernel,
    offset_pointer,
    pack_table_rows,
)
from matai.trees import Recipe, RuleList
from matai_c45.base import GainRatioChooser
from matai_c45.partial_tree_nodes import PartialTree
from matai_c45.partial_trees import PURE_LEAF_CACHE_SIZE, find_largest_leaf, grow_partial_tree
from matai_c45.pruning import TOLERANCE, get_error_estimator
from matai_c45.root_histograms import (
    RootHistograms,
    allocate_root_histograms,
    clear_root_histograms,
    load_root_histogram,
    update_root_histograms,
)
from matai_c45.split_selection import GainRatioState
from matai_c45.thresholds import (
    allocate_code_marks,
    fill_split_tolerances,
    lower_to_training_values,
    round_thresholds,
)

# The rule buffers initially hold a rule for each row, plus this many.
SPARE_RULE_CAPACITY = 2048


class CoveringState(Struct):
    tree: PartialTree
    folds: RuleFoldState
    # In a batch, the chooser is told each fold's row count.
    is_batch: bool
    root: RootHistograms
    # The rows that the rules so far have not fully covered, and their remaining weights.
    rows: Ints
    weights: Floats
    row_count: int
    # The most recent rule: its conditions from the root down, and its class weights.
    conditions: Floats
    condition_count: int
    class_weights: Floats
    # The arguments of `lower_to_training_values`, by condition of `folds`.
    features: Ints
    thresholds: Floats
    successors: Floats
    threshold_capacity: int
    code_marks: Ints
    # Kernel addresses.
    fill_split_tolerances: int
    lower_to_training_values: int


@inlined
def _extract_rule(state: CoveringState, leaf: int) -> None:
    tree = state.tree
    nodes = tree.growth.nodes
    for output in range(nodes.output_count):
        state.class_weights[output] = (
            nodes.weight[leaf] * nodes.value[leaf * nodes.output_count + output]
        )
    state.condition_count = 0
    node = leaf
    while node:
        node = tree.parent[node]
        state.condition_count += 1
    node = leaf
    for index in range(state.condition_count - 1, -1, -1):
        parent = tree.parent[node]
        condition = offset_pointer(state.conditions, index * CONDITION_WIDTH)
        condition[0] = nodes.attribute[parent]
        if tree.growth.search.features.category_counts[nodes.attribute[parent]] < 0:
            condition[1] = GREATER if tree.branch[node] else LESS_EQUAL
            condition[2] = nodes.threshold[parent]
        else:
            condition[1] = EQUAL
            condition[2] = tree.branch[node]
        condition[3] = min(nodes.weight[node] / nodes.weight[parent], 1.0)
        node = parent


@inlined
def _reduce_covered_weights(state: CoveringState) -> None:
    """Reduce each row's weight by the fraction of it that the most recent rule covers."""
    growth = state.tree.growth
    rows = state.rows
    # The indices of the rows that satisfy the conditions so far, and the fraction that does.
    indices = growth.arena.rows
    coverage = growth.arena.weights
    match_count = state.row_count
    for condition_index in range(state.condition_count):
        condition = offset_pointer(state.conditions, condition_index * CONDITION_WIDTH)
        values = get_dense_column(growth.feature_view, int(condition[0]))
        candidate_count = match_count
        match_count = 0
        for position in range(candidate_count):
            index = indices[position] if condition_index else position
            fraction = coverage[position] if condition_index else 1.0
            fraction *= evaluate_condition(condition, values[rows[index]])
            indices[match_count] = index
            coverage[match_count] = fraction
            match_count += fraction > 0
    for position in range(match_count):
        fraction = coverage[position]
        index = indices[position]
        weight = state.weights[index] * (1 - fraction) if fraction < 1 - TOLERANCE else 0.0
        if state.tree.load_root_histogram:
            weight_change = weight - state.weights[index]
            update_root_histograms(state.root, int(rows[index]), weight_change, -int(weight == 0))
        state.weights[index] = weight


@inlined
def _load_remaining_rows(state: CoveringState) -> None:
    """Remove the rows that have no weight left, and copy the others to the arena."""
    arena = state.tree.growth.arena
    rows = state.rows
    weights = state.weights
    arena_rows = arena.rows
    arena_weights = arena.weights
    remaining_count = 0
    for index in range(state.row_count):
        weight = weights[index]
        rows[remaining_count] = arena_rows[remaining_count] = rows[index]
        weights[remaining_count] = arena_weights[remaining_count] = weight
        remaining_count += weight > 0
    state.row_count = arena.top = remaining_count


@inlined
def _start_fold(state: CoveringState) -> None:
    folds = state.folds
    tree = state.tree
    search = tree.growth.search
    if state.is_batch:
        tree.chooser.training_row_count = folds.row_count
    call(state.fill_split_tolerances, search, folds.rows, folds.row_count, state.code_marks)
    state.row_count = folds.row_count
    for index in range(folds.row_count):
        state.rows[index] = folds.rows[index]
        state.weights[index] = folds.weights[index]
    if tree.load_root_histogram:
        clear_root_histograms(state.root)
        for index in range(folds.row_count):
            update_root_histograms(state.root, int(folds.rows[index]), folds.weights[index], 1)
    for slot in range(tree.category_offsets[search.features.count]):
        tree.cached_leaf_weights[slot] = 0.0


@inlined
def _lower_thresholds(state: CoveringState, first_condition: int) -> None:
    """Move the thresholds of the conditions from `first_condition` to training values."""
    folds = state.folds
    for index in range(first_condition, folds.condition_count):
        state.features[index] = int(folds.conditions[index * CONDITION_WIDTH])
        state.thresholds[index] = folds.conditions[index * CONDITION_WIDTH + 2]
    call(
        state.lower_to_training_values,
        state.tree.growth.search,
        offset_pointer(state.features, first_condition),
        offset_pointer(state.thresholds, first_condition),
        offset_pointer(state.successors, first_condition),
        folds.condition_count - first_condition,
        folds.rows,
        folds.row_count,
        state.code_marks,
    )


@kernel
def fit_part_fold(state: CoveringState) -> int:
    """Append the rules of the current fold to `state.folds`, and return a status."""
    tree = state.tree
    growth = tree.growth
    folds = state.folds
    if state.threshold_capacity < folds.condition_capacity:
        return BUFFER_FULL
    first_condition = folds.condition_count
    _start_fold(state)
    while True:
        _load_remaining_rows(state)
        if state.row_count:
            grow_partial_tree(tree)
            if growth.is_full or growth.cancel_flag[0]:
                return BUFFER_FULL if growth.is_full else CANCELLED
            _extract_rule(state, find_largest_leaf(tree))
        else:
            state.condition_count = 0
            for output in range(folds.class_count):
                state.class_weights[output] = 0.0
        if not append_rule(folds, state.conditions, state.condition_count, state.class_weights):
            return BUFFER_FULL
        # The list ends with the default rule, which has no conditions.
        if not state.condition_count:
            break
        _reduce_covered_weights(state)
    _lower_thresholds(state, first_condition)
    return DONE


class PartGrower(Grower):
    """The buffers for fitting PART's rules to one fold, or to a batch of folds."""

    def __init__(self, data: matai.Dataset, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        class_count = len(data.classes)
        row_capacity = len(self.growth.branches.row_buffer)
        category_counts = np.maximum(self.searcher.search.features.category_counts, 0)
        code_count = int(category_counts.max(initial=0)) + 1
        category_offsets = np.append(0, np.cumsum(category_counts)).astype(np.int32)
        self.builder = RuleListBuilder(class_count, row_capacity + SPARE_RULE_CAPACITY)
        self.tree = PartialTree(
            growth=self.growth,
            min_leaf=recipe.min_leaf,
            category_heads=np.full(code_count, NONE, np.int32),
            category_sums=np.zeros((code_count, class_count)),
            category_buffer=np.empty(code_count, np.int32),
            category_offsets=category_offsets,
            cached_leaf_weights=np.empty(category_offsets[-1]),
            pure_leaf_errors=np.empty(PURE_LEAF_CACHE_SIZE),
            next_row=np.empty(0, np.int32),
        )
        self.state = CoveringState(
            tree=self.tree,
            folds=self.builder.folds,
            root=allocate_root_histograms(self.searcher.search),
            rows=np.empty(row_capacity, np.int32),
            weights=np.empty(row_capacity),
            class_weights=np.empty(class_count),
            thresholds=np.empty(0),
            successors=np.empty(0),
            code_marks=allocate_code_marks(self.searcher),
            fill_split_tolerances=fill_split_tolerances.address,
            lower_to_training_values=lower_to_training_values.address,
        )
        self._callback = Callback(fit_part_fold, self.state)
        # Another chooser may be random, have state, or count rows itself.
        self.tree.has_gain_ratio_chooser = isinstance(recipe.chooser, GainRatioChooser)
        if self.tree.has_gain_ratio_chooser and self.state.root.is_enabled:
            self.tree.load_root_histogram = load_root_histogram.address

    def _allocate_tree_buffers(self) -> None:
        tree = self.tree
        capacity = self.growth.frontier.capacity
        tree.parent, tree.branch, tree.first_row, tree.first_missing_row = np.empty(
            (4, capacity), np.int32
        )
        tree.active_child, tree.heap, tree.heap_size = np.empty((3, capacity), np.int32)
        tree.entropy, tree.missing_fraction = np.empty((2, capacity))
        tree.next_row = np.empty(self.growth.arena.capacity, np.int32)
        self.state.conditions = np.empty((capacity, CONDITION_WIDTH))

    def _resize_threshold_buffers(self) -> None:
        state = self.state
        capacity = state.threshold_capacity = state.folds.condition_capacity
        used_length = state.folds.condition_count
        thresholds, successors = np.empty((2, capacity))
        thresholds[:used_length] = state.thresholds[:used_length]
        successors[:used_length] = state.successors[:used_length]
        state.features = np.empty(capacity, np.int32)
        state.thresholds = thresholds
        state.successors = successors

    def _try_fit_folds(self) -> int:
        state = self.state
        if len(self.tree.next_row) != self.growth.arena.capacity:
            self._allocate_tree_buffers()
        status = BUFFER_FULL
        self.growth.is_full = False
        while status == BUFFER_FULL and not self.growth.is_full:
            if state.threshold_capacity < state.folds.condition_capacity:
                self._resize_threshold_buffers()
            status = self.builder.try_fit_folds(self._callback)
        self.clear_nodes()
        return status

    def fit_rules(self, confidence: float, is_batch: bool) -> None:
        """Fit the folds that are loaded in `builder`, pruning partial trees with `confidence`."""
        state = self.state
        state.is_batch = is_batch
        if self.tree.has_gain_ratio_chooser:
            chooser = self.searcher.chooser_callback.state
            assert isinstance(chooser, GainRatioState)
            chooser.count_feature_state = state.root.address
            chooser.skips_categorical_rescan = True
            self.tree.chooser = chooser
        self.tree.error_estimator = get_error_estimator(confidence)
        self.tree.pure_leaf_errors.fill(0)
        self.run_kernel(self._try_fit_folds)
        condition_count = state.folds.condition_count
        thresholds = state.thresholds[:condition_count]
        round_thresholds(thresholds, state.successors[:condition_count])
        state.folds.conditions[:condition_count, 2] = thresholds


def fit_part_rules(data: matai.Dataset, recipe: Recipe, confidence: float) -> RuleList:
    """Return the rules for `data`, from partial trees defined by `recipe` and `confidence`."""
    with acquire_workspace(PartGrower, data, recipe) as grower:
        grower.builder.load_single_fold(grower.searcher.rows, grower.searcher.weights, 0)
        grower.fit_rules(confidence, is_batch=False)
        return grower.builder.to_rule_list()


def fit_and_score_part_rules(
    batch: FoldBatch, recipe: Recipe, confidence: float
) -> BatchResult | None:
    """Return the scores of `fit_part_rules` on each fold of `batch`, or None if unsupported.

    The chooser of `recipe` must select by gain ratio.
    """
    table_rows = pack_table_rows(batch)
    if table_rows is None:
        return None
    training, test = table_rows
    with acquire_workspace(PartGrower, batch.data, recipe) as grower:
        grower.builder.load_folds(training, np.ones(len(batch.data)), batch.seeds)
        grower.fit_rules(confidence, is_batch=True)
        return grower.builder.score_folds(grower.growth.feature_view, test)
