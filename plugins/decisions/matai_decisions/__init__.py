"""Decision rules that minimize expected cost, or apply a tuned probability threshold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

import matai
from matai import Builder, Floats
from matai.helpers.metrics import compute_baseline
from matai.helpers.resampling import predict_inner_folds
from matai_decisions.rules import MinCostModel, ThresholdModel

MAX_CANDIDATE_THRESHOLDS = 500


class _DecisionLearner(matai.MetaLearner):
    def is_readable(self) -> bool:
        return self.base.is_readable()

    def list_base_learners(self) -> Sequence[matai.Learner]:
        return [self.base]


class CostSensitive(_DecisionLearner):
    """Makes any classifier take the dataset's `costs` into account.

    decide predicts the class of minimum expected cost (Elkan, 2001), and needs calibrated
    probabilities. reweight weights each training row by its misclassification cost (Ting, 2002).
    They are the two modes of Weka's CostSensitiveClassifier.
    """

    name = "cost_sensitive"
    known_as = ("CostSensitiveClassifier",)
    capabilities = matai.ANY_CLASSIFICATION

    base: matai.Learner = matai.param("random_forest", "The classifier.")
    method: Literal["decide", "reweight"] = matai.param("decide", "How the costs are applied.")

    def completed(self, builder: Builder) -> CostSensitive:
        if self.has_decision_rule():
            self.reject_inner_decision_rules()
        return self

    def has_decision_rule(self) -> bool:
        return self.method == "decide"

    def effective_capabilities(self) -> matai.Capabilities:
        return replace(super().effective_capabilities(), regression=False)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        costs = data.costs
        if self.method == "decide":
            return MinCostModel(base=self.base.fit(data, seed), costs=costs)
        weights = data.weights * (costs - costs.min(axis=1, keepdims=True)).sum(axis=1)[data.y]
        if weights.any():
            data = data.with_weights(weights * (data.weights.sum() / weights.sum()), relative=False)
        return self.base.fit(data, seed)


class Threshold(_DecisionLearner):
    """Tunes the probability threshold at which the positive class is predicted.

    The threshold is chosen on out-of-fold predictions, for the best `metric` or as the highest that
    reaches `recall`. It supports two classes, and corresponds to Weka's ThresholdSelector.
    """

    name = "threshold"
    known_as = ("ThresholdSelector",)
    capabilities = matai.ANY_CLASSIFICATION

    base: matai.Learner = matai.param("random_forest", "The classifier.")
    metric: matai.Evaluator | None = matai.param(None, "The metric to optimize. By default f1.")
    recall: float | None = matai.param(
        None, "The minimum recall of the positive class.", gt=0, le=1
    )
    folds: int = matai.param(5, "The number of inner folds.", ge=2)

    def has_decision_rule(self) -> bool:
        return True

    def completed(self, builder: Builder) -> Threshold:
        self.reject_inner_decision_rules()
        if self.recall is not None:
            if self.metric is not None:
                raise matai.SpecError("Set `metric` or `recall`, not both.", ("recall",))
            return self
        metric = self.metric or builder.build(matai.Evaluator, "f1")
        if metric.ranks_rows or not metric.supports_task("classification"):
            message = (
                f"The metric {metric.name} does not depend on the threshold. Set `metric` to one "
                "of predicted classes, such as f1 or cost."
            )
            raise matai.SpecError(message, ("metric",))
        return replace(self, metric=metric)

    def count_fits(self) -> int:
        return (self.folds + 1) * self.base.count_fits()

    def effective_capabilities(self) -> matai.Capabilities:
        return replace(super().effective_capabilities(), regression=False, multiclass=False)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        base = self.base.fit(data, seed)
        positive = data.positive
        if len(data.classes) < 2 or positive is None:
            return base
        fold_seed = matai.derive_seed(seed, "threshold")
        folds = predict_inner_folds(self.base, data, self.folds, seed, fold_seed)
        if not (folds and data.class_weights().all()):
            return ThresholdModel(base=base, positive=positive, threshold=0.5)
        fold_results = [(fold.truth, fold.scores, fold.weights) for fold in folds]
        truth, scores, weights = map(np.concatenate, zip(*fold_results, strict=True))
        out_of_fold = matai.Predictions(
            truth, scores, weights, data.classes, compute_baseline(data), positive, costs=data.costs
        )
        threshold = self._select_threshold(out_of_fold, positive)
        return ThresholdModel(base=base, positive=positive, threshold=threshold)

    def _select_threshold(self, out_of_fold: matai.Predictions, positive: int) -> float:
        probabilities = out_of_fold.scores[:, positive]
        levels = np.unique(probabilities)[::-1]
        # Each threshold includes one more distinct probability, from the highest down.
        thresholds: Floats = np.append(levels[:-1] / 2 + levels[1:] / 2, 0)
        true_positives = out_of_fold.count_by_threshold(positive)[0]
        if self.metric is None:
            min_true_positives = true_positives[-1] * ((self.recall or 1) - 1e-12)
            return float(thresholds[true_positives.searchsorted(min_true_positives)])
        # Only a threshold that adds a true positive can improve the metric.
        thresholds = thresholds[np.diff(true_positives, prepend=0) > 0]
        stride = 1 + len(thresholds) // MAX_CANDIDATE_THRESHOLDS
        thresholds = np.append([0.5, 1.0], thresholds[::stride])
        thresholds = thresholds[np.argsort(np.abs(thresholds - 0.5), kind="stable")]
        scores = np.empty(len(thresholds))
        for index, threshold in enumerate(thresholds):
            decisions = np.where(probabilities >= threshold, positive, 1 - positive)
            scores[index] = self.metric.score(replace(out_of_fold, decisions=decisions))
        scores = np.nan_to_num(scores if self.metric.higher_is_better else -scores, nan=-np.inf)
        return float(thresholds[np.isclose(scores, scores.max(), rtol=1e-12, atol=0).argmax()])


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [CostSensitive, Threshold]
