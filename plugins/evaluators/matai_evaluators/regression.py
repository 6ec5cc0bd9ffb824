"""Regression metrics."""

import math

import matai
from matai import Floats
from matai_evaluators.averaging import divide_or_nan
from matai_evaluators.probabilities import compute_mean_error


def _center_values(fold: matai.Predictions, values: Floats) -> Floats:
    """Return `values` minus their weighted mean. The first shift makes equal values exactly 0."""
    differences: Floats = values - values[fold.weights.argmax()]
    return differences - fold.mean(differences)


class Rmse(matai.Evaluator):
    """The root mean squared error."""

    name = "rmse"
    default_for = ("regression",)
    title = "Root mean squared error"
    task = "regression"
    higher_is_better = False

    def score(self, fold: matai.Predictions) -> float:
        return compute_mean_error(fold, fold.predicted[:, None], 2)


class Mae(matai.Evaluator):
    """The mean absolute error."""

    name = "mae"
    title = "Mean absolute error"
    task = "regression"
    higher_is_better = False

    def score(self, fold: matai.Predictions) -> float:
        return compute_mean_error(fold, fold.predicted[:, None], 1)


class R2(matai.Evaluator):
    """The fraction of the test rows' variance that is explained."""

    name = "r2"
    # It divides by the fold's own variance, which a few rows can make tiny.
    fewest_rows = 30
    task = "regression"

    def score(self, fold: matai.Predictions) -> float:
        variance = fold.mean(_center_values(fold, fold.truth) ** 2)
        return 1 - divide_or_nan(fold.mean((fold.predicted - fold.truth) ** 2), variance)


class Correlation(matai.Evaluator):
    """Pearson's correlation of predicted and actual values."""

    name = "correlation"
    title = "Correlation coefficient"
    measures_association = True
    task = "regression"

    def score(self, fold: matai.Predictions) -> float:
        actual = _center_values(fold, fold.truth)
        predicted = _center_values(fold, fold.predicted)
        std_product = math.sqrt(fold.mean(actual**2) * fold.mean(predicted**2))
        return divide_or_nan(fold.mean(actual * predicted), std_product)


EVALUATORS = [Correlation, Mae, Rmse, R2]
