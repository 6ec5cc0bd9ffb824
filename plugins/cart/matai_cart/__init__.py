"""Classification and regression trees."""

import matai
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.trees import DEPTH_HELP, MIN_LEAF_HELP, PRUNE_HELP, Pruning, fit_and_score_trees
from matai.trees import Missing, Recipe, TreeLearner


class Cart(TreeLearner):
    """Binary tree, with cost-complexity pruning.

    Breiman, Friedman, Olshen and Stone (1984). Categorical features split into two subsets, and
    numeric targets are split by squared error. Rows with a missing value take the branch with the
    higher gain; Weka's SimpleCart divides their weight. As in Weka, five inner folds select the
    pruning level, but the folds differ, so agreement is statistical. Where the best split would
    violate `min_leaf`, Weka stops; this learner takes the best split that satisfies it.
    """

    name = "cart"
    extents = ("max_depth", "prune")
    readable = True
    default_for = ("experiments",)
    known_as = (
        "SimpleCart",
        "DecisionTreeClassifier prune=none",
        "DecisionTreeRegressor prune=none",
    )

    criterion: matai.Criterion = matai.param("gini", "The split criterion, for classification.")
    max_depth: int | None = matai.param(None, DEPTH_HELP, ge=1)
    min_leaf: float = matai.param(2.0, MIN_LEAF_HELP, gt=0)
    prune: Pruning = matai.param("cv", PRUNE_HELP, ge=0)

    def recipe(self, data: matai.Dataset) -> Recipe:
        return Recipe(
            criterion=self.criterion,
            missing=Missing.LEARNT_SIDE,
            min_leaf=self.min_leaf,
            max_depth=self.max_depth,
        )

    def get_pruning(self) -> Pruning:
        return self.prune

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        return fit_and_score_trees(batch, self.recipe(batch.data), self.prune)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Cart]
