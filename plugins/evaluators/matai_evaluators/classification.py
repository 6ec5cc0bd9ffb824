"""Metrics of predicted classes."""

import math

import numpy as np

import matai
from matai_evaluators.averaging import PerClassEvaluator, divide_or_nan


class Accuracy(matai.Evaluator):
    """The fraction of rows predicted correctly."""

    name = "accuracy"
    title = "Correctly classified"
    default_for = ("classification",)
    is_row_fraction = True
    is_rate = True

    def score(self, fold: matai.Predictions) -> float:
        return fold.mean(fold.predicted == fold.truth)


class Error(matai.Evaluator):
    """The fraction of rows predicted incorrectly."""

    name = "error"
    title = "Incorrectly classified"
    is_row_fraction = True
    is_rate = True
    higher_is_better = False

    def score(self, fold: matai.Predictions) -> float:
        return fold.mean(fold.predicted != fold.truth)


def _compute_recalls(fold: matai.Predictions) -> matai.Floats:
    actual = fold.confusion.sum(axis=1)
    recalls: matai.Floats = fold.confusion.diagonal()[actual > 0] / actual[actual > 0]
    return recalls


class BalancedAccuracy(matai.Evaluator):
    """The mean recall of the classes in the fold."""

    name = "balanced_accuracy"
    is_rate = True
    measures_association = True

    def needs_every_class(self) -> bool:
        return True

    def score(self, fold: matai.Predictions) -> float:
        recalls = _compute_recalls(fold)
        return divide_or_nan(recalls.sum(), len(recalls))


class Kappa(matai.Evaluator):
    """Cohen's kappa: agreement beyond chance."""

    name = "kappa"
    title = "Kappa statistic"
    measures_association = True

    def score(self, fold: matai.Predictions) -> float:
        if not fold.confusion.any():
            return math.nan
        joint = fold.confusion / fold.confusion.sum()
        predicted = joint.sum(axis=0)
        actual = joint.sum(axis=1)
        if np.count_nonzero(predicted + actual) == 1:
            return math.nan
        chance_agreement = (predicted * actual).sum()
        return divide_or_nan(joint.trace() - chance_agreement, 1 - chance_agreement)


class Mcc(matai.Evaluator):
    """Matthews' correlation of predicted and actual classes."""

    name = "mcc"
    measures_association = True

    def score(self, fold: matai.Predictions) -> float:
        predicted = fold.confusion.sum(axis=0)
        actual = fold.confusion.sum(axis=1)
        if min(np.count_nonzero(predicted), np.count_nonzero(actual)) < 2:
            return math.nan
        total = actual.sum()
        variances = [(marginal * (total - marginal)).sum() for marginal in (predicted, actual)]
        covariance = fold.confusion.trace() * total - (predicted * actual).sum()
        return divide_or_nan(covariance, math.sqrt(variances[0] * variances[1]))


class Precision(PerClassEvaluator):
    """The fraction of predicted positives that are true positives."""

    name = "precision"
    title = "Precision"
    is_rate = True

    def score_class(self, fold: matai.Predictions, code: int) -> float:
        return divide_or_nan(fold.confusion[code, code], fold.confusion[:, code].sum())


class Recall(PerClassEvaluator):
    """The fraction of actual positives that are predicted positive."""

    name = "recall"
    title = "Recall"
    is_rate = True

    def score_class(self, fold: matai.Predictions, code: int) -> float:
        return divide_or_nan(fold.confusion[code, code], fold.confusion[code].sum())


class F1(PerClassEvaluator):
    """The harmonic mean of precision and recall."""

    name = "f1"
    title = "F1"
    is_rate = True

    def score_class(self, fold: matai.Predictions, code: int) -> float:
        confusion = fold.confusion
        return divide_or_nan(
            2 * confusion[code, code], confusion[code].sum() + confusion[:, code].sum()
        )


class Specificity(PerClassEvaluator):
    """The fraction of actual negatives that are predicted negative."""

    name = "specificity"
    is_rate = True

    def score_class(self, fold: matai.Predictions, code: int) -> float:
        actual_negatives = np.delete(fold.confusion, code, axis=0)
        return divide_or_nan(
            np.delete(actual_negatives, code, axis=1).sum(), actual_negatives.sum()
        )


class Npv(PerClassEvaluator):
    """Negative predictive value: the fraction of predicted negatives that are true negatives."""

    name = "npv"
    is_rate = True

    def score_class(self, fold: matai.Predictions, code: int) -> float:
        predicted_negatives = np.delete(fold.confusion, code, axis=1)
        return divide_or_nan(
            np.delete(predicted_negatives, code, axis=0).sum(), predicted_negatives.sum()
        )


class GMean(BalancedAccuracy):
    """The geometric mean recall of the classes in the fold."""

    name = "g_mean"

    def score(self, fold: matai.Predictions) -> float:
        recalls = _compute_recalls(fold)
        return float(np.prod(recalls ** (1 / len(recalls)))) if len(recalls) else math.nan


class Cost(matai.Evaluator):
    """The mean cost of a row, by the dataset's `costs`. Without them, each error costs 1."""

    name = "cost"
    title = "Mean cost"
    higher_is_better = False
    uses_costs = True

    def score(self, fold: matai.Predictions) -> float:
        costs = 1 - np.eye(len(fold.classes)) if fold.costs is None else fold.costs
        return fold.mean(costs[fold.truth, fold.predicted])


EVALUATORS = [
    Accuracy,
    Error,
    BalancedAccuracy,
    Kappa,
    Mcc,
    Recall,
    Precision,
    F1,
    Specificity,
    Npv,
    GMean,
    Cost,
]
