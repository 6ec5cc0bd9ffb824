"""Cost-complexity pruning, with a fixed penalty or one selected by cross-validation.

`CostComplexityGrower` grows and prunes in one kernel call. `prune_tree` calls the same kernels from
Python, for a tree that is already grown or inner folds that refit a filter.
"""

from typing import Literal

import numpy as np

from matai.base.arrays import Array
from matai.base.seeds import derive_seed
from matai.components.fold_batch import BatchResult, FoldBatch
from matai.data.dataset import Dataset
from matai.data.folds import assign_folds
from matai.data.validation import InnerValidation, iter_inner_folds
from matai.jit import Callback
from matai.trees.folds import FoldGrower
from matai.trees.grower import fit_unpruned_tree
from matai.trees.kernels.folds import compact_tree
from matai.trees.kernels.grow import grow_tree
from matai.trees.kernels.prune import (
    INNER_FOLD_COUNT,
    RELATIVE_TOLERANCE,
    PenaltyPath,
    PrunedFoldState,
    PruningState,
    ValidationRows,
    add_validation_losses,
    compute_alphas,
    fit_pruned_fold,
    select_penalty,
)
from matai.trees.prediction import allocate_traversal, build_feature_view, get_node_struct
from matai.trees.recipe import Recipe
from matai.trees.structure import Trees
from matai.trees.workspace import acquire_workspace, get_row_capacity

Penalty = Literal["cv"] | float


def _allocate_pruning_state(node_count: int, is_classification: bool) -> PruningState:
    cost, alphas, cost_reduction, extra_leaf_count = np.empty((4, node_count))
    heap, left, right, first_candidate = np.empty((4, node_count), np.int32)
    return PruningState(
        is_classification=is_classification,
        cost=cost,
        effective_alpha=alphas,
        cost_reduction=cost_reduction,
        extra_leaf_count=extra_leaf_count,
        heap=heap,
        left=left,
        right=right,
        first_candidate=first_candidate,
    )


def _allocate_path(node_count: int) -> PenaltyPath:
    penalties, candidates, loss_deltas = np.zeros((3, node_count + 1))
    return PenaltyPath(penalties=penalties, candidates=candidates, loss_deltas=loss_deltas)


class CostComplexityGrower(FoldGrower):
    """Grows each fold's tree, and prunes it by cost complexity."""

    def __init__(self, data: Dataset, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        row_count = get_row_capacity(data)
        self._state = PrunedFoldState(
            folds=self.folds,
            validation=ValidationRows(
                rows=np.empty(row_count, np.int32),
                weights=np.empty(row_count),
                targets=np.empty(row_count),
            ),
            grow_tree=grow_tree.address,
            compute_alphas=compute_alphas.address,
            add_validation_losses=add_validation_losses.address,
            select_penalty=select_penalty.address,
            compact_tree=compact_tree.address,
        )

    def create_callback(self) -> Callback:
        state = self._state
        is_classification = self.searcher.search.targets.class_count > 0
        state.traversal = self.traversal
        state.pruning = _allocate_pruning_state(self.nodes.capacity, is_classification)
        state.path = _allocate_path(self.growth.frontier.capacity)
        state.new_indices = np.empty(self.nodes.capacity, np.int32)
        return Callback(fit_pruned_fold, state)

    def set_penalty(self, penalty: float) -> None:
        """Prune every fold's tree with `penalty`."""
        self._state.penalty = penalty

    def set_inner_folds(self, inner_folds: list[Array]) -> None:
        """Cross-validate the penalties. Each array assigns one fold's rows to inner folds."""
        self._state.penalty = -1
        self._state.inner_folds = np.concatenate(inner_folds, dtype=np.int32)


def _assign_inner_folds(data: Dataset, seed: int) -> Array:
    """Return the inner fold of each row of `data`, in table order."""
    inner_folds = assign_folds(data, INNER_FOLD_COUNT, derive_seed(seed, "prune"))
    return inner_folds if data._has_ascending_rows else inner_folds[data._row_indices.argsort()]


def grow_and_prune_tree(data: Dataset, recipe: Recipe, penalty: Penalty, seed: int) -> Trees:
    """Return the tree that `recipe` grows on `data` with `seed`, pruned with `penalty`."""
    if penalty == "cv" and (InnerValidation(data).refits_filters or not data._has_ascending_rows):
        return prune_tree(fit_unpruned_tree(data, recipe, seed), data, recipe, penalty, seed)
    with acquire_workspace(CostComplexityGrower, data, recipe) as grower:
        if penalty == "cv":
            grower.set_inner_folds([_assign_inner_folds(data, seed)])
        else:
            grower.set_penalty(penalty)
        return grower.fit_trees(seed)


def fit_and_score_pruned_trees(
    batch: FoldBatch, recipe: Recipe, penalty: Penalty
) -> BatchResult | None:
    """Return the scores of `grow_and_prune_tree` by fold of `batch`, or None if unsupported."""
    data = batch.data
    if penalty == "cv" and InnerValidation(data).refits_filters:
        return None
    with acquire_workspace(CostComplexityGrower, data, recipe) as grower:
        if penalty == "cv":
            training_sets = map(data.take, batch.training_rows)
            grower.set_inner_folds(
                [*map(_assign_inner_folds, training_sets, batch.seeds, strict=True)]
            )
        else:
            grower.set_penalty(penalty)
        return grower.fit_and_score_folds(batch)


def prune_tree(tree: Trees, data: Dataset, recipe: Recipe, penalty: Penalty, seed: int) -> Trees:
    """Return `tree`, which was grown on `data`, pruned with the cost-complexity `penalty`.

    "cv" selects the penalty with the lowest cross-validated loss, from inner trees that are grown
    with `recipe` and `seed`.
    """
    path = _allocate_path(len(tree))
    alphas = _compute_pruning_state(tree, data, path).effective_alpha
    if penalty != "cv":
        return tree.pruned(alphas <= penalty * (1 + RELATIVE_TOLERANCE))
    if path.count > 1:
        folds = iter_inner_folds(data, INNER_FOLD_COUNT, derive_seed(seed, "prune"))
        for training, held_out in folds:
            _add_fold_losses(fit_unpruned_tree(training, recipe, seed), held_out, path)
    return tree.pruned(alphas <= path.penalties[select_penalty(path)])


def _compute_pruning_state(tree: Trees, data: Dataset, path: PenaltyPath) -> PruningState:
    tree.ensure_validated(data.schema)
    state = _allocate_pruning_state(len(tree), bool(data.classes))
    compute_alphas(get_node_struct(tree), state, 0, path)
    return state


def _add_fold_losses(tree: Trees, held_out: Dataset, path: PenaltyPath) -> None:
    state = _compute_pruning_state(tree, held_out, path)
    feature_view = build_feature_view(held_out)
    validation = ValidationRows(
        rows=feature_view.rows,
        weights=np.ascontiguousarray(held_out.weights),
        targets=held_out.y.astype(np.float64),
        count=len(held_out),
    )
    traversal = allocate_traversal(get_node_struct(tree), feature_view, len(tree))
    add_validation_losses(traversal, state, 0, validation, path)
