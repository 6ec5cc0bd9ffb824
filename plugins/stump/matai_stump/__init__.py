"""The decision stump."""

from dataclasses import replace

import matai
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.trees import Objective, fit_and_score_trees
from matai.trees import Missing, Nominal, Recipe, TreeLearner


class Stump(TreeLearner):
    """One test, with a third branch for missing values.

    The test is "equals a category" or "at most a threshold", chosen by entropy or, for a numeric
    target, by squared error (Iba and Langley, 1992). It follows Weka's DecisionStump.
    """

    name = "stump"
    readable = True
    known_as = ("DecisionStump",)
    is_baseline = True

    criterion: matai.Criterion | None = matai.param(
        None,
        "The split criterion, for classification. By default entropy, or Gini in multiclass "
        "boosting.",
    )

    default_objective: Objective = matai.derived_field(Objective.ENTROPY)

    def as_voter(self, data: matai.Dataset) -> Stump:
        # Entropy splits the classes into two balanced groups, but a stump can predict only two
        # classes. Gini tends to isolate one class.
        return replace(self, default_objective=Objective.GINI) if len(data.classes) > 2 else self

    def recipe(self, data: matai.Dataset) -> Recipe:
        return Recipe(
            criterion=self.criterion or self.default_objective,
            nominal=Nominal.ONE_VS_REST,
            missing=Missing.OWN_BRANCH,
            min_leaf=0,
            max_depth=1,
        )

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        return fit_and_score_trees(batch, self.recipe(batch.data), "none")


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Stump]
