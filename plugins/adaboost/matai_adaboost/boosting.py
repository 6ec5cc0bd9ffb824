"""AdaBoost's rounds: in one kernel for a tree defined by its recipe, and otherwise in Python."""

from dataclasses import replace
from typing import Any

import numpy as np

import matai
from matai import stop_if_cancelled
from matai.helpers.ensembles import pack_members
from matai.helpers.models import remap_class_codes
from matai.helpers.trees import Objective, get_ensemble_recipe
from matai.kernels import Callback, FoldGrower, acquire_workspace, grow_tree
from matai.trees import Missing, Nominal, Recipe
from matai_adaboost.kernels import (
    BoostingState,
    TreeBoostingState,
    boost_trees,
    finish_round,
    mark_by_traversal,
)
from matai_adaboost.stumps import StumpState, assign_slots, get_selected_feature, load_stump_rows

STUMP_RECIPE = Recipe(
    nominal=Nominal.ONE_VS_REST, missing=Missing.OWN_BRANCH, min_leaf=0, max_depth=1
)
# Stumps use incremental histograms if those fit in the CPU cache, and the rows' slots in 32 MB.
MAX_SLOT_COUNT = 1 << 17
MAX_VALUE_COUNT = 1 << 23


def _allocate_boosting_state(row_count: int) -> BoostingState:
    return BoostingState(
        weights=np.empty(row_count),
        is_misclassified=np.empty(row_count, np.int32),
        factors=np.ones(2),
    )


class TreeBooster(FoldGrower):
    """Boosts the trees of a recipe on each fold. Call `configure` before each fit."""

    def __init__(self, data: matai.Dataset, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        table_row_count = self.searcher.search.features.table_row_count
        self.state = TreeBoostingState(
            boosting=_allocate_boosting_state(table_row_count),
            folds=self.folds,
            is_leaf_error=np.zeros(table_row_count, np.int32),
            grow_tree=grow_tree.address,
            finish_round=finish_round.address,
        )
        if recipe.missing not in (Missing.OWN_BRANCH, Missing.BEST_SIDE):
            # A row with a missing value may be in several leaves.
            self.state.mark_by_traversal = mark_by_traversal.address
        if replace(recipe, criterion=STUMP_RECIPE.criterion) == STUMP_RECIPE:
            self._enable_incremental_histograms()

    def _enable_incremental_histograms(self) -> None:
        """Select features as `stumps.py` describes, if that is faster than the engine's search."""
        search = self.searcher.search
        features = search.features
        class_count = search.targets.class_count
        objective = search.scan.config.objective
        slot_offsets = np.append(0, features.ranks.get_field("size").cumsum()) * class_count
        slot_count = slot_offsets[-1]
        value_count = features.table_row_count * features.count
        has_gain_bound = class_count == 2 and objective == Objective.ENTROPY
        if (
            features.is_sparse
            or class_count < 2
            or objective not in (Objective.GINI, Objective.ENTROPY)
            or not 0 < slot_count <= MAX_SLOT_COUNT
            or value_count > MAX_VALUE_COUNT
            or (slot_count > value_count and not has_gain_bound)
        ):
            return
        stumps = StumpState(
            folds=self.folds,
            has_gain_bound=has_gain_bound,
            slot_offsets=slot_offsets.astype(np.int32),
            row_slots=np.empty(value_count + features.table_row_count, np.int32),
            rare_counts=np.empty(features.table_row_count, np.int32),
            sums=np.empty(slot_count + class_count),
            representatives=np.zeros(slot_count, np.int32),
            changed_indices=np.empty(features.table_row_count + 1, np.int32),
        )
        self.state.stumps = stumps
        self.state.load_stump_rows = load_stump_rows.address
        search.selection.chooser = get_selected_feature.address
        search.selection.chooser_state = stumps.address

    def configure(self, max_rounds: int, is_m1: bool, total_weight: float = 0) -> None:
        """Set the options of the next fit. `total_weight` is needed unless every weight is 1."""
        self.state.boosting.max_rounds = self.folds.max_tree_count = max_rounds
        self.state.boosting.is_m1 = is_m1
        self.state.total_weight = total_weight
        if self.state.load_stump_rows:
            assign_slots(self.state.stumps, self.searcher.rows, len(self.searcher.rows))
        self.reserve_nodes(max_rounds * self.growth.frontier.capacity)

    def create_callback(self) -> Callback:
        self.state.traversal = self.traversal
        return Callback(boost_trees, self.state)


def fit_boosting_rounds(
    base: matai.Learner, data: matai.Dataset, max_rounds: int, is_m1: bool, seed: int
) -> dict[str, Any]:
    """Return the `Ensemble` fields from boosting `base` on `data` for at most `max_rounds`.

    `is_m1` selects M1 instead of SAMME. Each round's seed is derived from `seed`.
    """
    if recipe := get_ensemble_recipe(base, data):
        return _fit_tree_rounds(recipe, data, max_rounds, is_m1, seed) | {"member_name": base.name}
    boosting = _allocate_boosting_state(len(data))
    boosting.weights[:] = data.weights
    boosting.row_count = len(data)
    boosting.total_weight = data.weights.sum()
    boosting.class_count = int(np.count_nonzero(data.class_weights()))
    boosting.is_m1 = is_m1
    boosting.member_weights = np.empty(max_rounds)
    boosting.max_rounds = max_rounds
    models = []
    while not boosting.is_finished:
        stop_if_cancelled()
        model = base.fit(
            data.with_weights(boosting.weights, relative=False),
            matai.derive_seed(seed, boosting.round_count),
        )
        predicted = remap_class_codes(data.classes, model.predict_codes(data), model.classes)
        boosting.is_misclassified[:] = predicted != data.y
        if finish_round(boosting):
            models.append(model)
    member_weights = boosting.member_weights[: boosting.round_count]
    return pack_members(models, data.schema) | {"member_weights": member_weights}


def _fit_tree_rounds(
    recipe: Recipe, data: matai.Dataset, max_rounds: int, is_m1: bool, seed: int
) -> dict[str, Any]:
    with acquire_workspace(TreeBooster, data, recipe) as booster:
        booster.configure(max_rounds, is_m1, data.weights.sum())
        if recipe.max_features:
            seeds = [matai.derive_seed(seed, round_index) for round_index in range(max_rounds)]
            booster.state.seeds = np.array(seeds, np.int64)
            booster.state.has_seeds = True
        trees = booster.fit_trees(0)
        member_weights = booster.folds.tree_weights[0, : len(trees.roots)].copy()
    return {"trees": trees, "member_weights": member_weights}
