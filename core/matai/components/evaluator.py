"""The base class of metrics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from matai.base.arrays import Array, Floats, argmax_with_tolerance
from matai.base.errors import MataiError, format_error
from matai.components.component import Component
from matai.components.splitter import Fold
from matai.data.dataset import Dataset


@dataclass(frozen=True)
class Predictions:
    """One fold's true targets and a model's predictions: the argument of `Evaluator.score`."""

    truth: Array
    scores: Floats
    weights: Floats
    classes: tuple[str, ...]
    # The prediction from the training targets alone: smoothed class frequencies, or the mean.
    baseline: Floats
    # The class of interest. With more than two there is none, unless the user names it.
    positive: int | None = None
    fit_seconds: float = math.nan
    predict_seconds: float = math.nan
    model_size: float = math.nan
    # The model's own decisions. If None, the most probable class is predicted.
    decisions: Array | None = None
    # By actual and then predicted class, if the dataset has its own.
    costs: Floats | None = None

    @cached_property
    def predicted(self) -> Array:
        """The predicted classes as indices into `classes`, or the predicted numbers."""
        if self.decisions is not None:
            return self.decisions
        return argmax_with_tolerance(self.scores) if self.classes else self.scores[:, 0]

    @cached_property
    def confusion(self) -> Floats:
        """The confusion matrix of weights, `[actual, predicted]`."""
        class_count = len(self.classes)
        weights = np.bincount(
            self.truth * class_count + self.predicted, self.weights, class_count * class_count
        )
        return weights.reshape(class_count, class_count).astype(np.float64)

    def count_by_threshold(self, code: int) -> tuple[Floats, Floats]:
        """Return true and false positive weights for class `code`, at each descending threshold."""
        order = np.argsort(-self.scores[:, code], kind="stable")
        ends_tie = np.append(np.diff(self.scores[order, code]) != 0, True)
        is_positive = self.truth[order] == code
        weights = self.weights[order]
        return np.cumsum(weights * is_positive)[ends_tie], np.cumsum(weights * ~is_positive)[
            ends_tie
        ]

    def mean(self, values: Array) -> float:
        """Return the weighted mean of `values`, which has one value for each row."""
        total = float(np.add.reduce(self.weights))
        return float(np.add.reduce(values * self.weights, None)) / total if total else math.nan


def pool_predictions(folds: Sequence[Predictions]) -> Predictions:
    """Return `folds` as one, with their mean times and model size."""
    resources = [(fold.fit_seconds, fold.predict_seconds, fold.model_size) for fold in folds]
    fit_seconds, predict_seconds, model_size = np.mean(resources, axis=0).tolist()
    return Predictions(
        np.concatenate([fold.truth for fold in folds]),
        np.concatenate([fold.scores for fold in folds]),
        np.concatenate([fold.weights for fold in folds]),
        folds[0].classes,
        np.concatenate([np.broadcast_to(fold.baseline, fold.scores.shape) for fold in folds]),
        folds[0].positive,
        fit_seconds,
        predict_seconds,
        model_size,
        np.concatenate([fold.predicted for fold in folds]),
        folds[0].costs,
    )


def compute_baseline(training: Dataset) -> Floats:
    """Return the Laplace-smoothed class frequencies of `training`, or its mean target."""
    if not training.classes:
        return training.prior()
    return _smooth_class_weights(training.class_weights(), int(np.count_nonzero(training.weights)))


def _smooth_class_weights(weights: Floats, row_counts: Array | int) -> Floats:
    totals = weights.sum(axis=-1, keepdims=True)
    counts = weights * (row_counts / np.where(totals, totals, 1)) + 1
    probabilities: Floats = counts / counts.sum(axis=-1, keepdims=True)
    return probabilities


def compute_fold_baselines(data: Dataset, folds: Sequence[Fold]) -> Sequence[Floats]:
    """Return `compute_baseline` for the training rows of each of `folds` of `data`."""
    is_unweighted = not np.count_nonzero(data.weights != 1)
    if not (folds and is_unweighted):
        return [compute_baseline(fold.get_training_data(data)) for fold in folds]
    targets = (data.y.take(fold.get_training_rows(len(data))) for fold in folds)
    if not data.classes:
        return list(np.array([[np.add.reduce(y) / len(y)] for y in targets]))
    class_count = len(data.classes)
    if any(fold.train is not None for fold in folds):
        counts = np.array([np.bincount(y, minlength=class_count) for y in targets], np.float64)
    else:
        # Counts are exact, so subtracting the test rows gives the same result from fewer rows.
        targets = (data.y.take(fold.test) for fold in folds)
        counts = data.class_weights() - [np.bincount(y, minlength=class_count) for y in targets]
    return list(_smooth_class_weights(counts, counts.sum(axis=1, keepdims=True)))


def compute_error(decisions: Array, data: Dataset, row_mask: Array | bool = True) -> float:
    """Return the error rate, or the RMSE, of `decisions` on the rows of `data` in `row_mask`."""
    weights = data.weights * row_mask
    if not weights.any():
        return np.nan
    if data.classes:
        return float(np.average(decisions != data.y, weights=weights))
    return float(np.sqrt(np.average((decisions - data.y) ** 2, weights=weights)))


class Evaluator(Component):
    """A metric. Subclasses implement `score`, and set `higher_is_better` and `task`."""

    kind = "evaluator"
    plural_kind = "evaluators"
    higher_is_better: ClassVar[bool] = True
    task: ClassVar[Literal["classification", "regression", "any"]] = "classification"
    # Rates are stored as fractions and printed as percentages.
    is_rate: ClassVar[bool] = False
    uses_positive_class: ClassVar[bool] = False
    # Its title in the summary of `matai train`, where it is among each class's figures if it uses
    # the positive class. With `is_row_fraction`, it is the fraction of rows that pass a test.
    title: ClassVar[str | None] = None
    is_row_fraction: ClassVar[bool] = False
    # It is in that summary only if the dataset has costs.
    uses_costs: ClassVar[bool] = False
    # It reads `fit_seconds` or `predict_seconds`. Each fit is then timed alone, and tables
    # say where a time is an estimate.
    uses_fit_time: ClassVar[bool] = False
    # On folds with fewer rows, each repeat's predictions are scored together.
    fewest_rows: ClassVar[int] = 10
    # It compares one row's score with another's, so different models' scores are never pooled.
    ranks_rows: ClassVar[bool] = False
    # It measures how predictions vary with the truth, so that any constant one scores chance.
    measures_association: ClassVar[bool] = False

    def score(self, fold: Predictions) -> float:
        """Return the metric on `fold`, or NaN where it is undefined."""
        raise NotImplementedError(f"{type(self).__name__} needs a `score(self, fold)` method.")

    def needs_every_class(self) -> bool:
        """Return whether folds must be pooled when one lacks a class."""
        return False

    def supports_task(self, task: str) -> bool:
        """Return whether it applies to `task`: "classification" or "regression"."""
        return self.task in ("any", task)


def compute_score(evaluator: Evaluator, fold: Predictions) -> float:
    """Return the score of `evaluator` on `fold`, with NaN for one that is not finite."""
    try:
        score = float(evaluator.score(fold))
    except Exception as error:
        raise MataiError(
            f"The evaluator {evaluator.name} failed. {format_error(error)} "
            "It should return a number, or NaN where it is undefined."
        ) from error
    return score if math.isfinite(score) else math.nan
