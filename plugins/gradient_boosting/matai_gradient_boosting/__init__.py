"""Gradient-boosted trees."""

import matai
from matai_gradient_boosting.model import BoostedTrees
from matai_gradient_boosting.settings import BoostingParameters

__all__ = ["BoostedTrees", "GradientBoosting"]


class GradientBoosting(BoostingParameters):
    """Second-order boosted trees on histograms.

    Friedman (2001), regularised as in XGBoost (Chen and Guestrin, 2016) and grown leaf-wise as in
    LightGBM (Ke and others, 2017). Classification uses the logistic or softmax loss. Categorical
    features split into subsets; more than 32 categories are first put in 32 groups by their mean
    gradient. Each split learns a side for missing values. Weka has no counterpart.
    """

    name = "gradient_boosting"
    default_for = ("experiments",)
    extents = ("iterations",)
    known_as = ("GBM", "GBDT")
    capabilities = matai.ANY_DATA

    def count_fits(self) -> int:
        if self.iterations == "auto":
            return self.folds * self.max_iterations
        return self.iterations

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_gradient_boosting.training import fit_boosted_trees

        round_count = self.iterations
        if round_count == "auto" or self.early_stopping or self.seconds:
            return fit_boosted_trees(self, data, seed)

        def truncate_model(cached_model: BoostedTrees) -> tuple[BoostedTrees, float]:
            model, work_fraction = cached_model.truncate_rounds(round_count)
            return model.with_training_errors(data), work_fraction

        return self.shared_work(
            data, seed, round_count, lambda: fit_boosted_trees(self, data, seed), truncate_model
        )


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [GradientBoosting]
