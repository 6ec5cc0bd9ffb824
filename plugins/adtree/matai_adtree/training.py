"""Setting up and running the rounds of an alternating tree, for one fold or a batch."""

from collections.abc import Sequence

import numpy as np

import matai
from matai import Floats, stop_if_cancelled
from matai.helpers.batches import BatchResult, FoldBatch, PackedRows, get_active_seconds
from matai.helpers.linear import apply_link
from matai.helpers.trees import Objective
from matai.kernels import (
    BUFFER_FULL,
    SplitFinder,
    acquire_workspace,
    build_feature_view,
    find_split,
    pack_table_rows,
)
from matai.trees import Nominal, Recipe
from matai_adtree.kernels import SEARCH_STRATEGIES, Z_TIE_TOLERANCE, fit_alternating_trees
from matai_adtree.model import AlternatingTree
from matai_adtree.nodes import compute_node_scores, compute_reached_nodes, sum_reached_scores
from matai_adtree.options import GrowthOptions
from matai_adtree.state import BoostingState, FoldResults

MIN_PROBABILITY = 1e-6
# The arena's initial capacity, as a multiple of the training row count.
INITIAL_ARENA_FACTOR = 12
# A batch is scored all at once, with one value for each pair of round and test row.
MAX_BATCH_VALUES = 1 << 22
RECIPE = Recipe(criterion=Objective.BOOSTING_Z, nominal=Nominal.ONE_VS_REST, min_leaf=0)


class _AdaBoostWorkspace:
    """The buffers for growing alternating trees on any rows of one table."""

    is_logit = False

    def __init__(self, data: matai.Dataset, recipe: Recipe) -> None:
        score_count = len(data.classes) if self.is_logit else 1
        self.finder = SplitFinder(data, recipe, responses=score_count if self.is_logit else 0)
        search = self.finder.search
        # Weka tries categorical features first, which decides ties.
        search.selection.order[:] = np.argsort(~data.schema.nominal_mask, kind="stable")
        search.selection.allows_any_gain = not self.is_logit
        search.selection.tolerance = Z_TIE_TOLERANCE
        table_row_count = search.features.table_row_count
        self.state = BoostingState(
            search=search,
            find_split_address=find_split.address,
            feature_values=build_feature_view(data),
            is_logit=self.is_logit,
            score_count=score_count,
            max_rounds=-1,
            class_index=search.targets.class_codes,
            sample_weights=np.empty(table_row_count),
            boosting_weights=np.empty(table_row_count),
            raw_scores=np.empty(table_row_count * score_count if self.is_logit else 1),
            last_update_round=np.empty(table_row_count, np.int32),
            node_row_weights=np.empty(table_row_count),
        )

    def bind_dataset(self, data: matai.Dataset) -> None:
        self.finder.bind_dataset(data)

    def fit_folds(
        self, training: PackedRows, weights: Floats, seeds: Sequence[int], options: GrowthOptions
    ) -> FoldResults:
        """Return a tree for each fold of `training`. `weights` is as long as the largest fold."""
        state = self.state
        rounds = options.rounds
        node_capacity = 2 * rounds + 1
        if state.max_rounds != rounds:
            self._allocate_nodes(node_capacity)
        if state.arena_capacity < INITIAL_ARENA_FACTOR * len(weights):
            state.arena_capacity = INITIAL_ARENA_FACTOR * len(weights)
            state.rows = np.empty(state.arena_capacity + 1, np.int32)
        state.max_rounds = rounds
        state.max_depth = min(options.max_depth or node_capacity, node_capacity)
        state.strategy = SEARCH_STRATEGIES.index(options.search)
        fold_count = len(seeds)
        parent, feature, round_tests = np.zeros((3, fold_count, rounds), np.int32)
        test_counts, round_counts = np.empty((2, fold_count), np.int32)
        state.folds = FoldResults(
            packed_rows=training.indices,
            offsets=training.offsets,
            weights=weights,
            seeds=np.array(seeds, np.int64),
            count=fold_count,
            root=np.zeros((fold_count, state.score_count)),
            parent=parent,
            feature=feature,
            operand=np.zeros((fold_count, rounds)),
            round_tests=round_tests,
            increments=np.zeros((fold_count, rounds, 2, state.score_count)),
            weight=np.empty((fold_count, node_capacity)),
            test_counts=test_counts,
            round_counts=round_counts,
        )
        while fit_alternating_trees(state) == BUFFER_FULL:
            state.arena_capacity *= 2
            state.rows = np.resize(state.rows, state.arena_capacity + 1)
        stop_if_cancelled()
        return state.folds

    def _allocate_nodes(self, capacity: int) -> None:
        state = self.state
        state.previous_sibling, state.size, state.depth, state.stack = np.empty(
            (4, capacity), np.int32
        )
        state.last_child_test, state.last_search_round, state.best_feature = np.empty(
            (3, capacity), np.int32
        )
        state.best_gain, state.best_operand = np.empty((2, capacity))
        state.start = np.empty(capacity, np.int64)


class _LogitBoostWorkspace(_AdaBoostWorkspace):
    is_logit = True


def grow_alternating_tree(
    data: matai.Dataset, options: GrowthOptions, seed: int
) -> AlternatingTree:
    """Return the tree that `options` define for `data`. `seed` drives the random search."""
    factory = _LogitBoostWorkspace if options.is_logit else _AdaBoostWorkspace
    with acquire_workspace(factory, data, RECIPE) as workspace:
        rows = workspace.finder.rows
        training = PackedRows(rows, np.array([0, len(rows)], np.int64))
        folds = workspace.fit_folds(training, workspace.finder.weights, [seed], options)
    test_count = folds.test_counts[0]
    round_count = folds.round_counts[0]
    root = folds.root[0]
    if options.is_logit and not test_count:
        # LogitBoost's root is zero, so without any test all classes would be equally probable.
        root = np.log(np.maximum(data.prior(), MIN_PROBABILITY) * len(root))
    return AlternatingTree(
        root=root,
        parent=folds.parent[0, :test_count],
        feature=folds.feature[0, :test_count],
        operand=folds.operand[0, :test_count],
        round_tests=folds.round_tests[0, :round_count],
        increments=folds.increments[0, :round_count],
        weight=folds.weight[0, : 2 * test_count + 1],
    )


def fit_and_score_alternating_trees(batch: FoldBatch, options: GrowthOptions) -> BatchResult | None:
    """Return the scores of `grow_alternating_tree` by fold of `batch`, or None if unsupported."""
    data = batch.data
    table_rows = pack_table_rows(batch)
    value_count = max(
        options.rounds * len(batch.packed_test_rows.indices), len(data) * len(data.features)
    )
    if table_rows is None or data.is_sparse or value_count > MAX_BATCH_VALUES:
        return None
    factory = _LogitBoostWorkspace if options.is_logit else _AdaBoostWorkspace
    with acquire_workspace(factory, data, RECIPE) as workspace:
        folds = workspace.fit_folds(table_rows[0], np.ones(len(data)), batch.seeds, options)
    if not folds.test_counts.all():
        return None
    start_time = get_active_seconds()
    scores = apply_link(_compute_raw_scores(batch, folds), data.schema)
    return BatchResult(
        scores, get_active_seconds() - start_time, (3 * folds.test_counts + 1).tolist()
    )


def _compute_raw_scores(batch: FoldBatch, folds: FoldResults) -> Floats:
    """Return the raw scores of every fold's test rows. Unused tests and rounds have no effect."""
    rows, offsets = batch.packed_test_rows
    row_folds = np.repeat(np.arange(len(batch)), np.diff(offsets))
    features = folds.feature.T[:, row_folds]
    reached = compute_reached_nodes(
        batch.data.X[rows, features],
        folds.operand.T[:, row_folds],
        batch.data.schema.nominal_mask[features],
        [(parents, np.arange(len(rows))) for parents in folds.parent.T[:, row_folds]],
    )
    node_scores = compute_node_scores(
        folds.root, folds.round_tests, folds.increments, len(features)
    )
    node_counts = (2 * folds.test_counts + 1).tolist()
    bounds = offsets.tolist()
    return np.concatenate(
        [
            sum_reached_scores(
                reached[:node_count, bounds[fold] : bounds[fold + 1]],
                node_scores[fold, :node_count],
            )
            for fold, node_count in enumerate(node_counts)
        ]
    )
