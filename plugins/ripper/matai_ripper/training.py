"""Fitting RIPPER's rule list to one fold or to a batch of folds: a rule set for each class."""

from dataclasses import replace

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Ints
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.resampling import count_independent_units
from matai.helpers.trees import CONDITION_WIDTH
from matai.kernels import (
    BUFFER_FULL,
    CANCELLED,
    DONE,
    Callback,
    RuleFoldState,
    RuleListBuilder,
    SplitFinder,
    Struct,
    acquire_workspace,
    append_rule,
    build_feature_view,
    ensure_table_order,
    find_split,
    get_dense_codes,
    helper,
    inlined,
    kernel,
    offset_pointer,
    pack_table_rows,
)
from matai.trees import Recipe, RuleList
from matai_ripper.bitsets import allocate_code_bitsets, fill_code_bitsets
from matai_ripper.growing import MAX_RULE_LENGTH, RuleGrowthState, find_best_condition
from matai_ripper.rulesets import RULE_STRIDE, RulesetState, find_rules, remove_covered_rows

MAX_RULES = 20_000
INITIAL_RULE_CAPACITY = 4096
# Classes are ordered by their weights rounded to six decimals, so that rounding errors tie.
CLASS_WEIGHT_SCALE = 1e6


class RipperState(Struct):
    ruleset: RulesetState
    folds: RuleFoldState
    # The classes in ascending order of weight, and the weight of each class.
    class_order: Ints
    class_weights: Floats
    # Buffers, indexed by class and by value code.
    rule_class_weights: Floats
    code_marks: Ints


@inlined
def _count_conditions(state: RipperState) -> int:
    """Return the number of conditions: one per category, and two per distinct numeric value."""
    search = state.ruleset.growth_state.search
    rows = state.folds.rows
    code_marks = state.code_marks
    condition_count = 0
    for feature in range(search.features.count):
        codes = get_dense_codes(search, feature)
        conditions_per_value = 2 if search.features.category_counts[feature] < 0 else 1
        for index in range(state.folds.row_count):
            code_marks[codes[rows[index]]] = 1
        # The last code is the missing value, which has no condition.
        missing_code = search.features.ranks[feature].size - 1
        code_marks[missing_code] = 0
        for code in range(missing_code):
            condition_count += conditions_per_value * code_marks[code]
            code_marks[code] = 0
    return condition_count


@helper
def _sum_class_weights(state: RipperState, rows: Ints, row_count: int, output: Floats) -> None:
    ruleset = state.ruleset
    for code in range(state.folds.class_count):
        output[code] = 0.0
    for index in range(row_count):
        output[ruleset.row_classes[rows[index]]] += ruleset.growth_state.weights[rows[index]]


@inlined
def _sort_classes(state: RipperState) -> None:
    """Fill `class_order` by a stable insertion sort."""
    order = state.class_order
    weights = state.class_weights
    for code in range(state.folds.class_count):
        key = np.rint(weights[code] * CLASS_WEIGHT_SCALE)
        slot = code
        while slot and np.rint(weights[order[slot - 1]] * CLASS_WEIGHT_SCALE) > key:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = code


@inlined
def _append_ruleset(state: RipperState) -> bool:
    """Append the current rule set and remove its rows. Return False if the buffers are full."""
    ruleset = state.ruleset
    for rule in range(ruleset.rule_count):
        remaining_count = remove_covered_rows(ruleset, rule, ruleset.rows, ruleset.row_count)
        covered_count = ruleset.row_count - remaining_count
        ruleset.row_count = remaining_count
        _sum_class_weights(state, ruleset.row_buffer, covered_count, state.rule_class_weights)
        conditions = offset_pointer(ruleset.conditions, rule * RULE_STRIDE)
        length = int(ruleset.rule_lengths[rule])
        if not append_rule(state.folds, conditions, length, state.rule_class_weights):
            return False
    return True


@kernel
def fit_ripper_fold(state: RipperState) -> int:
    """Append the rules of the current fold to `state.folds`, and return a status."""
    folds = state.folds
    ruleset = state.ruleset
    ruleset.row_count = folds.row_count
    ruleset.rule_capacity = min(folds.row_count, MAX_RULES)
    growth = ruleset.growth_state
    has_unit_weights = True
    for index in range(folds.row_count):
        ruleset.rows[index] = folds.rows[index]
        growth.weights[folds.rows[index]] = growth.node_weights[index] = folds.weights[index]
        has_unit_weights &= folds.weights[index] == 1
    growth.has_unit_weights = has_unit_weights
    if has_unit_weights and not growth.bitsets.is_filled:
        fill_code_bitsets(growth.bitsets, growth.search)
    ruleset.possible_condition_count = _count_conditions(state)
    _sum_class_weights(state, folds.rows, folds.row_count, state.class_weights)
    _sort_classes(state)
    for rank in range(folds.class_count - 1):
        class_code = state.class_order[rank]
        if state.class_weights[class_code] == 0:
            continue
        remaining_weight = 0.0
        for later_rank in range(rank, folds.class_count):
            remaining_weight += state.class_weights[state.class_order[later_rank]]
        ruleset.expected_fp_fraction = state.class_weights[class_code] / remaining_weight
        find_rules(ruleset, class_code, (folds.seed + rank) % 2**31)
        if growth.search.cancel_flag[0]:
            return CANCELLED
        if not _append_ruleset(state):
            return BUFFER_FULL
    # The default rule has no conditions, and takes the remaining rows.
    _sum_class_weights(state, ruleset.rows, ruleset.row_count, state.rule_class_weights)
    is_stored = append_rule(folds, ruleset.conditions, 0, state.rule_class_weights)
    return DONE if is_stored else BUFFER_FULL


class RipperWorkspace:
    """The buffers for fitting RIPPER to rows of the table of `data`, with `recipe.min_leaf`."""

    def __init__(self, data: matai.Dataset, recipe: Recipe) -> None:
        growth = RuleGrowthState(
            find_split_address=find_split.address,
            feature_values=build_feature_view(data),
            min_leaf=recipe.min_leaf,
            best_condition=np.zeros(CONDITION_WIDTH),
        )
        chooser = Callback(find_best_condition, growth)
        self.finder = SplitFinder(data, Recipe(chooser=lambda *_: chooser))
        search = growth.search = self.finder.search
        search.targets.class_count = 2
        growth.bitsets = allocate_code_bitsets(search)
        class_count = len(data.classes)
        table_row_count = search.features.table_row_count
        row_capacity = len(search.node.row_channel)
        growth.weights, growth.node_weights = np.empty((2, table_row_count))
        rows, remaining_rows, uncovered_rows, growing_rows, pruning_rows, row_buffer = np.empty(
            (6, row_capacity), np.int32
        )
        row_classes, cover_counts, groups = np.zeros((3, table_row_count), np.int32)
        rule_capacity = min(row_capacity, MAX_RULES)
        self.ruleset = RulesetState(
            growth_state=growth,
            random_state=search.selection.random_state,
            rows=rows,
            row_classes=row_classes,
            cover_counts=cover_counts,
            groups=groups,
            conditions=np.empty((rule_capacity + 2, MAX_RULE_LENGTH, CONDITION_WIDTH)),
            rule_lengths=np.empty(rule_capacity + 2, np.int32),
            remaining_rows=remaining_rows,
            uncovered_rows=uncovered_rows,
            growing_rows=growing_rows,
            pruning_rows=pruning_rows,
            row_buffer=row_buffer,
        )
        self.builder = RuleListBuilder(class_count, INITIAL_RULE_CAPACITY)
        state = RipperState(
            ruleset=self.ruleset,
            folds=self.builder.folds,
            class_order=np.empty(class_count, np.int32),
            class_weights=np.empty(class_count),
            rule_class_weights=np.empty(class_count),
            code_marks=np.zeros(search.features.ranks.get_field("size").max(initial=1), np.int32),
        )
        self._callback = Callback(fit_ripper_fold, state)
        self._bind_targets(data)

    def bind_dataset(self, data: matai.Dataset) -> None:
        """Use `data`, which has other rows of the same table, in ascending order."""
        self.finder.bind_dataset(data)
        self._bind_targets(data)

    def _bind_targets(self, data: matai.Dataset) -> None:
        ruleset = self.ruleset
        ruleset.row_classes[self.finder.rows] = data.y
        ruleset.group_count = 0
        if data.groups is not None:
            ruleset.groups[self.finder.rows] = data.groups
            ruleset.group_count = count_independent_units(data)
            ruleset.group_random_values = np.empty(ruleset.group_count)

    def fit_rules(self, optimizations: int) -> None:
        """Fit the folds that are loaded in `builder`, with `optimizations` passes of revision."""
        self.ruleset.optimizations = optimizations
        self.builder.try_fit_folds(self._callback)
        matai.stop_if_cancelled()


def fit_ripper_rules(
    data: matai.Dataset, min_leaf: float, optimizations: int, seed: int
) -> RuleList:
    """Return the rule list for `data`. `min_leaf` and `optimizations` are those of `Ripper`."""
    data = ensure_table_order(data)
    with acquire_workspace(RipperWorkspace, data, Recipe(min_leaf=min_leaf)) as workspace:
        finder = workspace.finder
        workspace.builder.load_single_fold(finder.rows, finder.weights, seed % 2**31)
        workspace.fit_rules(optimizations)
        return workspace.builder.to_rule_list()


def fit_and_score_ripper_rules(
    batch: FoldBatch, min_leaf: float, optimizations: int
) -> BatchResult | None:
    """Return the scores of `fit_ripper_rules` on each fold of `batch`, or None if it has groups."""
    # A fold numbers its own groups.
    if batch.data.groups is not None:
        return None
    data = ensure_table_order(batch.data)
    table_rows = pack_table_rows(batch if data is batch.data else replace(batch, data=data))
    assert table_rows is not None
    training, test = table_rows
    with acquire_workspace(RipperWorkspace, data, Recipe(min_leaf=min_leaf)) as workspace:
        seeds = [seed % 2**31 for seed in batch.seeds]
        workspace.builder.load_folds(training, np.ones(len(data)), seeds)
        workspace.fit_rules(optimizations)
        return workspace.builder.score_folds(workspace.ruleset.growth_state.feature_values, test)
