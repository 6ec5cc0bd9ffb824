"""AdaBoost."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

import matai
from matai import Floats, softmax
from matai.ensembles import Ensemble
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.trees import get_ensemble_recipe


def _compute_probabilities(votes: Floats, algorithm: str, weight_sum: float | Floats) -> Floats:
    """Return probabilities from the `votes` of members whose weights sum to `weight_sum`."""
    if algorithm == "m1":
        return softmax(votes)
    class_count = votes.shape[1]
    return softmax(votes * class_count / (max(class_count - 1, 1) ** 2 * weight_sum))


class AdaBoostModel(Ensemble):
    """Weighted votes, converted to probabilities as `algorithm` specifies."""

    stored_name = "AdaBoostModel"

    algorithm: str

    def apply_link(self, totals: Floats, members: int) -> Floats:
        if not self.uses_hard_voting:
            return super().apply_link(totals, members)
        return _compute_probabilities(totals, self.algorithm, self.member_weights[:members].sum())


class AdaBoost(matai.Learner):
    """Boosts any classifier, by SAMME or M1.

    Freund and Schapire (1997), and Zhu, Zou, Rosset and Hastie (2009). For a base learner that does
    not support weights, rows are resampled by weight. m1 has the stopping rule and probabilities of
    Weka's AdaBoostM1, whose default is 10 rounds. samme has those of scikit-learn, except that it
    keeps a first model that is no better than chance. With more than two classes, its stumps use
    Gini unless a criterion is given, as scikit-learn's do.
    """

    name = "adaboost"
    extents = ("iterations",)
    known_as = ("AdaBoostM1 algorithm=m1 iterations=10",)

    iterations: int = matai.param(50, "The maximum number of boosting rounds.", ge=1)
    base: matai.Learner = matai.param("stump", "The learner to boost.")
    algorithm: Literal["samme", "m1"] = matai.param(
        "samme", "m1 needs each round's error to be below 0.5, and samme below chance."
    )

    def list_base_learners(self) -> Sequence[matai.Learner]:
        return [self.base]

    def count_fits(self) -> int:
        return self.iterations * self.base.count_fits()

    def effective_capabilities(self) -> matai.Capabilities:
        return replace(self.base.overall_capabilities(), weights=True, regression=False)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_adaboost.boosting import fit_boosting_rounds

        base = self.base.as_voter(data) if self.algorithm == "samme" else self.base

        def fit_all_rounds() -> AdaBoostModel:
            fields = fit_boosting_rounds(base, data, self.iterations, self.algorithm == "m1", seed)
            return AdaBoostModel(algorithm=self.algorithm, uses_hard_voting=True, **fields)

        model = self.shared_work(
            data,
            seed,
            self.iterations,
            fit_all_rounds,
            lambda cached_model: cached_model.truncate_rounds(self.iterations),
        )
        if self.algorithm == "m1" and len(model.member_weights) == 1:
            model = replace(model, member_weights=np.ones(1), uses_hard_voting=False)
        return model.with_training_errors(data)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        from matai.kernels import acquire_workspace
        from matai_adaboost.boosting import TreeBooster

        is_m1 = self.algorithm == "m1"
        base = self.base if is_m1 else self.base.as_voter(batch.data)
        # A learner with its own batch method has one recipe for every fold.
        if "fit_and_score_batch" not in vars(type(base)):
            return None
        recipe = get_ensemble_recipe(base, batch.data)
        if not recipe or recipe.chooser or recipe.max_features:
            return None
        with acquire_workspace(TreeBooster, batch.data, recipe) as booster:
            booster.configure(self.iterations, is_m1)
            result = booster.fit_and_score_folds(batch, min_voter_count=2 if is_m1 else 1)
            member_counts = booster.folds.tree_counts.tolist()
            fold_weights = zip(booster.folds.tree_weights, member_counts, strict=True)
            weight_sums = [weights[:count].sum() for weights, count in fold_weights]
        assert result is not None
        test_counts = np.diff(batch.packed_test_rows.offsets)
        row_weight_sums = np.repeat(weight_sums, test_counts)[:, None]
        scores = _compute_probabilities(result.scores, self.algorithm, row_weight_sums)
        if is_m1:
            has_one_member = np.repeat(member_counts, test_counts) == 1
            scores[has_one_member] = result.scores[has_one_member]
        return result._replace(scores=scores)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [AdaBoost]
