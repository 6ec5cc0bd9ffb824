"""Metrics of predicted probabilities."""

import math

import numpy as np

import matai
from matai import Floats, one_hot
from matai_evaluators.averaging import PerClassEvaluator, divide_or_nan

MIN_PROBABILITY = float(np.finfo(np.float64).eps)


def compute_absolute_errors(fold: matai.Predictions, scores: Floats) -> Floats:
    """Return the distance of `scores` from the one-hot classes, or numeric targets, of `fold`."""
    truth = one_hot(fold.truth, len(fold.classes)) if fold.classes else fold.truth[:, None]
    distances: Floats = np.abs(scores - truth)
    return distances


def compute_mean_error(fold: matai.Predictions, scores: Floats, power: int) -> float:
    """Return the mean absolute error of `scores` if `power` is 1, or the RMSE if it is 2."""
    mean = fold.mean((compute_absolute_errors(fold, scores) ** power).mean(axis=1))
    return math.sqrt(mean) if power == 2 else mean


def _get_prediction_matrix(fold: matai.Predictions) -> Floats:
    return fold.scores if fold.classes else fold.predicted[:, None]


class Auc(PerClassEvaluator):
    """The area under the ROC curve, with ties counting half."""

    name = "auc"
    title = "ROC area"
    ranks_rows = True

    def score_class(self, fold: matai.Predictions, code: int) -> float:
        true_positives, false_positives = fold.count_by_threshold(code)
        true_positives = np.append(0, true_positives)
        false_positives = np.append(0, false_positives)
        area = (np.diff(false_positives) * (true_positives[1:] + true_positives[:-1])).sum() / 2
        return divide_or_nan(area, true_positives[-1] * false_positives[-1])


class AveragePrecision(PerClassEvaluator):
    """The area under the precision-recall curve, as a step function."""

    name = "average_precision"
    title = "PRC area"
    measures_association = True

    def needs_every_class(self) -> bool:
        return True

    def score_class(self, fold: matai.Predictions, code: int) -> float:
        true_positives, false_positives = fold.count_by_threshold(code)
        precisions = true_positives / np.maximum(true_positives + false_positives, 1e-300)
        return divide_or_nan(
            (np.diff(true_positives, prepend=0) * precisions).sum(), true_positives[-1]
        )


class LogLoss(matai.Evaluator):
    """The negative natural log of the true class's probability."""

    name = "log_loss"
    higher_is_better = False

    def score(self, fold: matai.Predictions) -> float:
        true_class_probabilities = fold.scores[np.arange(len(fold.truth)), fold.truth]
        return fold.mean(-np.log(np.maximum(true_class_probabilities, MIN_PROBABILITY)))


class Brier(matai.Evaluator):
    """The squared error of the probabilities.

    It is summed over the classes and, for two classes, halved, as scikit-learn's is.
    """

    name = "brier"
    higher_is_better = False

    def score(self, fold: matai.Predictions) -> float:
        squared_error = fold.mean((compute_absolute_errors(fold, fold.scores) ** 2).sum(axis=1))
        return squared_error / 2 if len(fold.classes) == 2 else squared_error


class ProbabilityMae(matai.Evaluator):
    """Weka's mean absolute error of the probabilities."""

    name = "probability_mae"
    title = "Mean absolute error"
    higher_is_better = False

    def score(self, fold: matai.Predictions) -> float:
        return compute_mean_error(fold, fold.scores, 1)


class ProbabilityRmse(matai.Evaluator):
    """Weka's root mean squared error of the probabilities."""

    name = "probability_rmse"
    title = "Root mean squared error"
    higher_is_better = False

    def score(self, fold: matai.Predictions) -> float:
        return compute_mean_error(fold, fold.scores, 2)


class Rae(matai.Evaluator):
    """Absolute error, relative to that of predicting the training prior."""

    name = "rae"
    title = "Relative absolute error"
    task = "any"
    is_rate = True
    higher_is_better = False

    def score(self, fold: matai.Predictions) -> float:
        return divide_or_nan(
            compute_mean_error(fold, _get_prediction_matrix(fold), 1),
            compute_mean_error(fold, fold.baseline, 1),
        )


class Rrse(matai.Evaluator):
    """Root squared error, relative to that of predicting the training prior."""

    name = "rrse"
    title = "Root relative squared error"
    task = "any"
    is_rate = True
    higher_is_better = False

    def score(self, fold: matai.Predictions) -> float:
        return divide_or_nan(
            compute_mean_error(fold, _get_prediction_matrix(fold), 2),
            compute_mean_error(fold, fold.baseline, 2),
        )


EVALUATORS = [Auc, AveragePrecision, LogLoss, Brier, ProbabilityMae, ProbabilityRmse, Rae, Rrse]
