"""ID3."""

import matai
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.trees import (
    DEPTH_HELP,
    GAINS_HELP,
    MIN_LEAF_HELP,
    Objective,
    build_gains_model,
    fit_and_score_trees,
)
from matai.trees import Missing, Nominal, Recipe, TreeLearner, TreeModel, Trees

MIN_GAIN = 1e-6


class Id3(TreeLearner):
    """Multiway tree by information gain, unpruned.

    Quinlan (1986). Weka's Id3 rejects numeric features and missing values, and leaves a row
    unclassified at an empty branch. Here numeric features split at a threshold, rows with a missing
    value take the branch with the highest gain, and a category with no branch gets its node's class
    distribution.
    """

    name = "id3"
    extents = ("max_depth",)
    readable = True
    capabilities = matai.ANY_CLASSIFICATION

    max_depth: int | None = matai.param(None, DEPTH_HELP, ge=1)
    min_leaf: float = matai.param(1.0, MIN_LEAF_HELP, gt=0)
    show_gains: bool = matai.param(False, GAINS_HELP)

    def recipe(self, data: matai.Dataset) -> Recipe:
        return Recipe(
            criterion=Objective.ENTROPY,
            nominal=Nominal.MULTIWAY,
            missing=Missing.LEARNT_SIDE,
            min_leaf=self.min_leaf,
            max_depth=self.max_depth,
            min_gain=MIN_GAIN,
        )

    def build_model(self, tree: Trees, data: matai.Dataset) -> TreeModel:
        if self.show_gains:
            return build_gains_model(tree, data, self.recipe(data))
        return TreeModel(tree=tree)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        return fit_and_score_trees(batch, self.recipe(batch.data), "none")


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Id3]
