"""ROC, precision-recall, gain and calibration curves of cross-validated predictions.

The area under each curve equals its metric as the tables report it.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from matai.base.arrays import Array, Floats, one_hot
from matai.components.evaluator import Evaluator, Predictions
from matai.metrics.aggregation import FoldStatistics, pool_without_prior_bias

GRID_STEP_COUNT = 200
GRID = np.linspace(0, 1, GRID_STEP_COUNT + 1)
CALIBRATION_BIN_COUNT = 10
# A segment that is narrower than this is a vertical jump.
MIN_SEGMENT_WIDTH = 1e-7
# The number of scores that are sorted at once, unless a single fold has more.
MAX_BATCH_SCORES = 1 << 18

Curve = tuple[Floats, Floats]


class _Segments(NamedTuple):
    """One straight segment for each class of interest and distinct probability. All are weights."""

    true_positives_before: Floats
    true_positives_after: Floats
    false_positives_before: Floats
    false_positives_after: Floats
    positive_totals: Floats
    negative_totals: Floats
    # The class's weight in the mean curve.
    curve_weights: Floats


def _stack_folds(arrays: list[Array], is_row: Array, fill_value: float) -> Array:
    """Return `arrays` as `[fold, row, ...]`, with `fill_value` where `is_row` is false."""
    values = np.concatenate(arrays)
    stacked = np.full((*is_row.shape, *values.shape[1:]), fill_value, values.dtype)
    stacked[is_row] = values
    return stacked


def _compute_segments(
    folds: Sequence[Predictions], fold_weights: Floats, needs_negatives: bool
) -> tuple[_Segments, float]:
    """Return the segments of the `folds` on which the curve is defined, and those folds' weight."""
    row_counts = np.array([len(fold.truth) for fold in folds])
    is_row = np.arange(row_counts.max()) < row_counts[:, None]
    positive = folds[0].positive
    codes = np.arange(len(folds[0].classes)) if positive is None else np.array([positive])
    # These arrays are [fold, class, rank]. Padding has no weight, and sorts last.
    scores = _stack_folds([fold.scores for fold in folds], is_row, np.nan)
    scores = np.ascontiguousarray(-scores.transpose(0, 2, 1)[:, codes])
    order = np.argsort(scores, kind="stable")
    scores = np.take_along_axis(scores, order, 2)
    order += is_row.shape[1] * np.arange(len(folds))[:, None, None]
    weights = _stack_folds([fold.weights for fold in folds], is_row, 0).take(order)
    truth = _stack_folds([fold.truth for fold in folds], is_row, 0).take(order)
    is_positive = truth == codes[:, None]
    true_positives = (weights * is_positive).cumsum(axis=2)
    false_positives = (weights * ~is_positive).cumsum(axis=2)

    # These are [fold, class].
    positive_totals = true_positives[..., -1]
    negative_totals = false_positives[..., -1]
    has_curve = positive_totals > 0
    if needs_negatives:
        has_curve &= ~(has_curve & (negative_totals == 0)).any(axis=1, keepdims=True)
    fold_totals = positive_totals.sum(axis=1, keepdims=True)
    curve_weights = positive_totals / np.where(fold_totals, fold_totals, 1) * fold_weights[:, None]

    ends_tie = has_curve[..., None] & is_row[:, None]
    ends_tie[..., :-1] &= scores[..., 1:] != scores[..., :-1]
    end_indices = np.flatnonzero(ends_tie)
    curve_indices = end_indices // is_row.shape[1]
    after = np.array([true_positives.take(end_indices), false_positives.take(end_indices)])
    before = np.zeros_like(after)
    before[:, 1:] = after[:, :-1] * (curve_indices[1:] == curve_indices[:-1])
    segments = _Segments(
        before[0],
        after[0],
        before[1],
        after[1],
        positive_totals.take(curve_indices),
        negative_totals.take(curve_indices),
        curve_weights.take(curve_indices),
    )
    return segments, float(fold_weights[has_curve.any(axis=1)].sum())


def _compute_mean_heights(x_start: Floats, x_end: Floats, y_start: Floats, y_end: Floats) -> Floats:
    """Return the mean of a sum of segments over each grid interval, which preserves its area."""
    widths = x_end - x_start
    slopes = (y_end - y_start) / np.where(widths > MIN_SEGMENT_WIDTH, widths, np.inf)
    knots = np.append(x_start, x_end)
    jumps = np.append(y_start, -y_start - slopes * widths)
    slope_changes = np.append(slopes, -slopes)
    bins = np.ceil(knots * GRID_STEP_COUNT).astype(np.intp)
    # The coefficients of the integral, which is piecewise quadratic.
    terms = (
        (slope_changes * knots / 2 - jumps) * knots,
        jumps - slope_changes * knots,
        slope_changes / 2,
    )
    constant, linear, quadratic = (
        np.bincount(bins, term, GRID_STEP_COUNT + 2)[: GRID_STEP_COUNT + 1].cumsum()
        for term in terms
    )
    return np.asarray(np.diff(constant + linear * GRID + quadratic * GRID**2) * GRID_STEP_COUNT)


def _concatenate_segments(
    folds: Sequence[Predictions], fold_weights: Floats, needs_negatives: bool
) -> _Segments | None:
    """Return the segments of the folds on which the curve is defined, or None if there is none."""
    scores_per_fold = max(fold.scores.size for fold in folds)
    batch_size = max(1, MAX_BATCH_SCORES // scores_per_fold)
    parts = []
    total_weight = 0.0
    for start in range(0, len(folds), batch_size):
        batch = slice(start, start + batch_size)
        segments, weight = _compute_segments(folds[batch], fold_weights[batch], needs_negatives)
        if len(segments.curve_weights):
            parts.append(segments)
            total_weight += weight
    if not parts:
        return None
    joined = parts[0] if len(parts) == 1 else _Segments(*np.concatenate(parts, axis=1))
    return joined._replace(curve_weights=joined.curve_weights / total_weight)


def compute_mean_curves(folds: Sequence[Predictions], repeats: Sequence[int]) -> dict[str, Curve]:
    """Return the "roc", "gain" and "precision-recall" curves of `folds`, as (x, y).

    They are for the positive class, or else a mean over classes by weight. `repeats` has each
    fold's repeat. Models of different folds score on different scales, so curves are averaged.
    """
    statistics = FoldStatistics.from_folds(folds, repeats)
    x_values = np.concatenate([[0], GRID[1:] - 0.5 / GRID_STEP_COUNT, [1]])
    fold_weights = statistics.relative_weights if statistics.is_uneven else np.ones(len(folds))
    segments = _concatenate_segments(folds, fold_weights, True)
    curves = {} if segments is None else _compute_rank_curves(segments, x_values)
    # Average precision depends on more than ranks, so it is pooled wherever accuracy would be.
    has_small_folds = statistics.row_counts.min() < Evaluator.fewest_rows
    needs_pooling = has_small_folds or statistics.has_missing_class or statistics.is_unequal
    if needs_pooling and not statistics.has_one_fold_per_repeat:
        by_repeat = groupby(zip(repeats, folds, strict=True), lambda pair: pair[0])
        folds = [pool_without_prior_bias([fold for _, fold in pairs]) for _, pairs in by_repeat]
        segments = None
    if segments is None or statistics.is_uneven:
        segments = _concatenate_segments(folds, np.ones(len(folds)), False)
    if segments is not None:
        true_before, true_after, _, false_after, positives, _, weights = segments
        precisions = weights * true_after / np.maximum(true_after + false_after, 1e-300)
        heights = _compute_mean_heights(
            true_before / positives, true_after / positives, precisions, precisions
        )
        curves["precision-recall"] = x_values, np.pad(heights, 1, "edge")
    return curves


def _compute_rank_curves(segments: _Segments, x_values: Floats) -> dict[str, Curve]:
    true_before, true_after, false_before, false_after, positives, negatives, weights = segments
    totals = positives + negatives
    x_ranges = {
        "roc": (false_before / negatives, false_after / negatives),
        "gain": ((true_before + false_before) / totals, (true_after + false_after) / totals),
    }
    curves = {}
    for name, (x_start, x_end) in x_ranges.items():
        heights = _compute_mean_heights(
            x_start, x_end, weights * true_before / positives, weights * true_after / positives
        )
        y_values = np.concatenate([[0], np.pad(heights, 1, "edge"), [1]])
        curves[name] = np.pad(x_values, 1, "edge"), y_values
    return curves


def compute_calibration_curve(folds: Sequence[Predictions]) -> tuple[Floats, Floats, Floats]:
    """Return each probability bin's mean prediction, observed fraction and weight in `folds`."""
    codes = slice(None) if folds[0].positive is None else [folds[0].positive]
    truth = one_hot(np.concatenate([fold.truth for fold in folds]), len(folds[0].classes))[:, codes]
    probabilities = np.concatenate([fold.scores for fold in folds])[:, codes]
    row_weights = np.concatenate([fold.weights for fold in folds])
    bins = (probabilities * CALIBRATION_BIN_COUNT).astype(np.intp).ravel()
    bins = np.minimum(bins, CALIBRATION_BIN_COUNT - 1)
    weights, predicted, observed = (
        np.bincount(bins, (row_weights[:, None] * values).ravel()).astype(np.float64)
        for values in (np.ones_like(probabilities), probabilities, truth)
    )
    has_rows = weights > 0
    weights = weights[has_rows]
    return predicted[has_rows] / weights, observed[has_rows] / weights, weights
