"""The potential-gain tree."""

from typing import Literal

import matai
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.trees import (
    DEPTH_HELP,
    GAINS_HELP,
    MIN_LEAF_HELP,
    PRUNE_HELP,
    Pruning,
    build_gains_model,
    fit_and_score_trees,
)
from matai.trees import Missing, Nominal, Recipe, TreeLearner, TreeModel, Trees


class PotentialTree(TreeLearner):
    """Tree grown best-first by the gain in any potential function.

    Kearns and Mansour (1999). A split's gain is the node's potential minus the weighted mean
    potential of its branches. The leaf whose split most reduces the tree's total potential is split
    next. Splits with zero gain are allowed by default, so it can learn XOR. Weka has no
    counterpart.
    """

    name = "potential_tree"
    extents = ("max_depth", "prune")
    readable = True
    capabilities = matai.ANY_CLASSIFICATION

    potential: matai.Criterion = matai.param(
        "gini", "The potential function: any registered criterion."
    )
    min_gain: float = matai.param(0.0, "The minimum gain for which a node is split.", ge=0)
    max_splits: int | None = matai.param(None, "Stop after this many splits.", ge=0)
    max_depth: int | None = matai.param(None, DEPTH_HELP, ge=1)
    min_leaf: float = matai.param(1.0, MIN_LEAF_HELP, gt=0)
    nominal: Literal["multiway", "subset"] = matai.param(
        "multiway", "How categorical features are split."
    )
    prune: Pruning = matai.param("none", PRUNE_HELP, ge=0)
    show_gains: bool = matai.param(False, GAINS_HELP)

    def recipe(self, data: matai.Dataset) -> Recipe:
        return Recipe(
            criterion=self.potential,
            nominal=Nominal[self.nominal.upper()],
            missing=Missing.LEARNT_SIDE,
            min_leaf=self.min_leaf,
            max_depth=self.max_depth,
            max_splits=self.max_splits,
            min_gain=self.min_gain,
        )

    def get_pruning(self) -> Pruning:
        return self.prune

    def build_model(self, tree: Trees, data: matai.Dataset) -> TreeModel:
        if self.show_gains:
            return build_gains_model(tree, data, self.recipe(data))
        return TreeModel(tree=tree)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        return fit_and_score_trees(batch, self.recipe(batch.data), self.prune)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [PotentialTree]
