"""Aggregating a metric over folds: their mean or, where that is biased, a pooled score."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

import numpy as np

from matai.base.arrays import Array, Floats
from matai.components.evaluator import Evaluator, Predictions, compute_score, pool_predictions

# Folds whose weights differ by the first ratio are pooled for every metric, and by the second
# for a metric that is a mean over rows.
UNEQUAL_WEIGHT_RATIO = 2.0
UNEVEN_WEIGHT_RATIO = 1.25

FoldsFactory = Callable[[], Iterable[Predictions]]


class PoolingReason(IntEnum):
    """Why each repeat's predictions were scored together."""

    NONE = 0
    UNDEFINED_SCORE = 1
    SMALL_FOLDS = 2
    UNEQUAL_FOLDS = 3
    MISSING_CLASS = 4


class AggregateScore(NamedTuple):
    fold_scores: Floats
    mean: float
    pooling_reason: PoolingReason
    # A value for each fold, whose mean is `mean`, for paired tests. NaN where there is none.
    paired_samples: Floats

    def to_array(self) -> Floats:
        return np.concatenate(
            [[self.mean, self.pooling_reason], self.fold_scores, self.paired_samples]
        )

    @staticmethod
    def from_array(values: Floats) -> AggregateScore:
        by_fold, samples = values[2:].reshape(2, -1)
        return AggregateScore(by_fold, float(values[0]), PoolingReason(int(values[1])), samples)


class FoldStatistics:
    """Sizes, weights and class coverage of folds, which depend only on their true targets."""

    def __init__(
        self,
        row_counts: list[int],
        total_weights: list[float],
        repeats: Array,
        has_missing_class: bool,
    ) -> None:
        self.row_counts = np.array(row_counts, np.float64)
        self.total_weights = np.array(total_weights)
        _, repeat_indices, counts = np.unique(repeats, return_inverse=True, return_counts=True)
        self.repeat_indices = repeat_indices
        self.has_one_fold_per_repeat = counts.max() == 1
        means = np.bincount(repeat_indices, self.total_weights) / counts
        self.relative_weights = self.total_weights / np.where(means, means, 1)[repeat_indices]
        min_weight = self.relative_weights.min()
        max_weight = self.relative_weights.max()
        self.is_unequal = max_weight >= UNEQUAL_WEIGHT_RATIO * min_weight * (1 - 1e-9)
        one_row_fraction = 1 / self.row_counts.min() + 1e-9
        self.is_uneven = (
            max_weight > UNEVEN_WEIGHT_RATIO * min_weight * (1 + 1e-9)
            or max_weight - min_weight > one_row_fraction
        )
        self.has_missing_class = has_missing_class

    @staticmethod
    def from_folds(folds: Iterable[Predictions], repeats: Sequence[int]) -> FoldStatistics:
        row_counts = []
        total_weights = []
        class_weights = []
        for fold in folds:
            row_counts.append(len(fold.truth))
            total_weights.append(np.add.reduce(fold.weights))
            if fold.classes:
                class_weights.append(np.bincount(fold.truth, fold.weights, len(fold.classes)))
        is_present = np.array(class_weights, ndmin=2) > 0
        has_missing_class = bool((is_present.any(axis=0) & ~is_present.all(axis=0)).any())
        return FoldStatistics(row_counts, total_weights, np.asarray(repeats), has_missing_class)


def aggregate_scores(
    evaluators: Sequence[Evaluator], folds: FoldsFactory, repeats: Sequence[int]
) -> list[AggregateScore]:
    """Return each of `evaluators` aggregated over `folds()`, whose repeats are `repeats`.

    `folds` is called again if a metric must be pooled.
    """
    values = []

    def iter_scored_folds() -> Iterator[Predictions]:
        for fold in folds():
            values.append([compute_score(evaluator, fold) for evaluator in evaluators])
            yield fold

    statistics = FoldStatistics.from_folds(iter_scored_folds(), repeats)

    def iter_repeats() -> Iterator[list[Predictions]]:
        for _, pairs in groupby(zip(repeats, folds(), strict=True), lambda pair: pair[0]):
            yield [fold for _, fold in pairs]

    return [
        _aggregate_metric(evaluator, by_fold, statistics, iter_repeats)
        for evaluator, by_fold in zip(evaluators, np.array(values).T, strict=True)
    ]


def _aggregate_metric(
    evaluator: Evaluator,
    values: Floats,
    statistics: FoldStatistics,
    iter_repeats: Callable[[], Iterator[list[Predictions]]],
) -> AggregateScore:
    is_defined = ~np.isnan(values)
    unpooled = AggregateScore(values, _compute_mean(values[is_defined]), PoolingReason.NONE, values)
    if evaluator.ranks_rows:
        # Only the true classes decide where it is undefined, so skipping those folds adds no bias.
        if not (statistics.is_uneven and is_defined.any()):
            return unpooled
        fold_weights = statistics.relative_weights / statistics.relative_weights[is_defined].mean()
        mean = _compute_mean((values * fold_weights)[is_defined])
        return unpooled._replace(mean=mean, paired_samples=mean + fold_weights * (values - mean))
    reason = _find_pooling_reason(evaluator, is_defined, statistics)
    if not reason and not statistics.is_uneven:
        return unpooled
    repeat_scores = np.array([compute_pooled_score(evaluator, folds) for folds in iter_repeats()])
    if np.isnan(repeat_scores).any():
        repeat_scores[:] = compute_pooled_score(
            evaluator, [fold for folds in iter_repeats() for fold in folds]
        )
    pooled = repeat_scores[statistics.repeat_indices]
    counts = np.bincount(statistics.repeat_indices)

    def matches_pooled_score(terms: Floats) -> bool:
        return bool(
            np.allclose(
                np.bincount(statistics.repeat_indices, terms) / counts, repeat_scores, 1e-9, 1e-12
            )
        )

    if matches_pooled_score(values):
        return unpooled
    weighted = (
        np.where(statistics.relative_weights > 0, values - pooled, 0) * statistics.relative_weights
        + pooled
    )
    if matches_pooled_score(weighted):
        # The metric is a mean over rows, so each fold's term is a valid sample for paired tests.
        return (
            AggregateScore(
                values, _compute_mean(repeat_scores), PoolingReason.UNEQUAL_FOLDS, weighted
            )
            if statistics.is_uneven
            else unpooled
        )
    return (
        AggregateScore(values, _compute_mean(repeat_scores), reason, np.full(len(values), np.nan))
        if reason
        else unpooled
    )


def _find_pooling_reason(
    evaluator: Evaluator, is_defined: Array, statistics: FoldStatistics
) -> PoolingReason:
    if not is_defined.all():
        return PoolingReason.UNDEFINED_SCORE
    if statistics.has_one_fold_per_repeat:
        return PoolingReason.NONE
    if statistics.row_counts.min() < evaluator.fewest_rows:
        return PoolingReason.SMALL_FOLDS
    if statistics.has_missing_class and evaluator.needs_every_class():
        return PoolingReason.MISSING_CLASS
    return PoolingReason.UNEQUAL_FOLDS if statistics.is_unequal else PoolingReason.NONE


def _compute_mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else math.nan


def compute_pooled_score(evaluator: Evaluator, folds: Sequence[Predictions]) -> float:
    """Return the score of `evaluator` on the predictions of all `folds` together."""
    return compute_score(
        evaluator,
        (pool_without_prior_bias if evaluator.measures_association else pool_predictions)(folds),
    )


def pool_without_prior_bias(folds: Sequence[Predictions]) -> Predictions:
    """Return `folds` pooled, with one constant prediction if each only predicts its prior.

    A fold's prior is negatively correlated with its test rows, which would score below chance.
    """
    pooled = pool_predictions(folds)
    if not all(_is_prior_prediction(fold, len(pooled.truth)) for fold in folds):
        return pooled
    return replace(
        pooled,
        scores=np.broadcast_to(pooled.scores[0], pooled.scores.shape),
        decisions=np.broadcast_to(pooled.predicted[0], pooled.predicted.shape),
    )


def _is_prior_prediction(fold: Predictions, row_count: int) -> bool:
    """Smoothing moves the baseline by up to one row for each class, hence the tolerance."""
    tolerance = (
        4 * len(fold.classes) / row_count if fold.classes else 1e-9 * np.abs(fold.baseline).max()
    )
    return (
        not np.ptp(fold.scores, axis=0).any()
        and np.abs(fold.scores - fold.baseline).max() <= tolerance
    )
