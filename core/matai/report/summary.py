"""The summary of one learner's cross-validation, in the layout of Weka's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from string import ascii_lowercase

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.errors import format_names, quote_text
from matai.base.tables import format_text_table
from matai.base.text import (
    escape_control_characters,
    format_rounded,
    truncate_middle,
    wrap_paragraph,
)
from matai.components.evaluator import Evaluator, Predictions, pool_predictions
from matai.metrics.aggregation import aggregate_scores, compute_pooled_score
from matai.metrics.intervals import compute_jackknife_errors, compute_wilson_interval
from matai.registry import Registry

MIN_FOLD_ROWS = 10
MAX_LISTED_SAMPLES = 3


def _build_summary_evaluators(
    registry: Registry, pooled: Predictions, by_class: bool
) -> dict[str, Evaluator]:
    """Return the applicable evaluators that declare a title, by title."""
    task_type = "classification" if pooled.classes else "regression"
    evaluators = {}
    for entry in registry.entries[Evaluator.kind].values():
        if not vars(entry.cls).get("title"):
            continue
        evaluator = registry.build(Evaluator, entry.cls)
        if evaluator.uses_costs and pooled.costs is None:
            continue
        if evaluator.supports_task(task_type) and evaluator.uses_positive_class == by_class:
            evaluators[str(evaluator.title)] = evaluator
    return evaluators


def format_summary(
    folds: Sequence[Predictions], repeats: Sequence[int], units: Array, registry: Registry
) -> str:
    """Return the overall metrics, per-class metrics and confusion matrix of `folds`.

    `repeats` has each fold's repeat number. `units` has each test row's sampling unit: its
    group, or else its own index. The evaluators come from `registry`.
    """
    repeat_count = len(set(repeats))
    pooled = pool_predictions(folds)
    is_weighted = bool(np.ptp(pooled.weights))
    weights = pooled.weights if is_weighted else np.ones(len(units))
    pooled = replace(pooled, weights=weights / repeat_count)
    notes = []
    if is_weighted:
        notes.append("Every figure is weighted by the rows' weights.")
    if repeat_count > 1:
        notes.append(f"Counts are means over {repeat_count} repeats.")
    if pooled.positive is not None:
        notes.append(f"The positive class is {quote_text(pooled.classes[pooled.positive])}.")
    sections = [wrap_paragraph(" ".join(notes))] if notes else []
    sections.append(_format_overall_metrics(folds, pooled, units, repeat_count, registry))
    if pooled.classes:
        sections.append(_format_class_metrics(folds, repeats, pooled, registry))
        sections.append(_format_confusion_matrix(pooled, is_weighted))
    return "\n\n".join(sections)


def _format_overall_metrics(
    folds: Sequence[Predictions],
    pooled: Predictions,
    units: Array,
    repeat_count: int,
    registry: Registry,
) -> str:
    evaluators = _build_summary_evaluators(registry, pooled, by_class=False)
    errors, multiplier = compute_jackknife_errors(list(evaluators.values()), pooled, units)
    total_weight = pooled.weights.sum()
    rows = []
    for (title, evaluator), error in zip(evaluators.items(), errors, strict=True):
        value = compute_pooled_score(evaluator, folds)
        count_text = ""
        low = value - multiplier * error
        high = value + multiplier * error
        if evaluator.is_row_fraction and total_weight:
            sample_size = _compute_effective_sample_size(
                value, error, pooled.weights, units, repeat_count
            )
            low, high = compute_wilson_interval(value, sample_size)
            count_text = format_rounded(value * total_weight, 2)
        if evaluator.higher_is_better:
            high = min(high, 1)
        else:
            low = max(low, 0)
        value_format = ".4%" if evaluator.is_rate else ".4f"
        bound_format = ".1%" if evaluator.is_rate else ".3f"
        value_text = "n/a" if math.isnan(value) else f"{value:{value_format}}"
        interval = (
            "" if math.isnan(low + high) else f"{low:{bound_format}} to {high:{bound_format}}"
        )
        rows.append([title, value_text, count_text, interval])
    headers = ["Summary", "Value", "Weight" if np.ptp(pooled.weights) else "Rows", "95% interval"]
    return format_text_table(headers, [*rows, ["Total", "", format_rounded(total_weight, 2), ""]])


def _compute_effective_sample_size(
    fraction: float, standard_error: float, weights: Floats, units: Array, repeat_count: int
) -> float:
    """Return the equivalent number of independent, equally weighted rows (Kish, 1965)."""
    unit_weights = np.bincount(units, weights)
    sample_size = float(unit_weights.sum() ** 2 / (unit_weights**2).sum())
    row_count = len(units) / repeat_count
    if np.count_nonzero(np.bincount(units)) >= row_count or not standard_error > 0:
        return min(sample_size, row_count)
    # The correlation of errors within a group is unknown, so use the observed variance.
    return min(fraction * (1 - fraction) / standard_error**2, row_count)


def _compute_class_scores(
    evaluators: Iterable[Evaluator],
    folds: Sequence[Predictions],
    repeats: Sequence[int],
    class_index: int,
) -> list[float]:
    binary_folds = [replace(fold, positive=class_index) for fold in folds]
    return [
        aggregate_scores([evaluator], lambda: binary_folds, repeats)[0].mean
        if evaluator.ranks_rows
        else compute_pooled_score(evaluator, binary_folds)
        for evaluator in evaluators
    ]


def _format_class_metrics(
    folds: Sequence[Predictions], repeats: Sequence[int], pooled: Predictions, registry: Registry
) -> str:
    evaluators = _build_summary_evaluators(registry, pooled, by_class=True)
    confusion = pooled.confusion
    positives = confusion.sum(axis=1)
    negatives = positives.sum() - positives
    false_positives = confusion.sum(axis=0) - confusion.diagonal()
    false_positive_rates = false_positives / np.where(negatives, negatives, np.nan)
    class_scores = [
        _compute_class_scores(evaluators.values(), folds, repeats, class_index)
        for class_index in range(len(pooled.classes))
    ]
    scores = np.insert(np.array(class_scores), 1, false_positive_rates, axis=1)
    average = np.average(scores[positives > 0], axis=0, weights=positives[positives > 0])
    names = [truncate_middle(escape_control_characters(name), 18) for name in pooled.classes]
    names.append("Weighted average")
    rows = [
        [name, *("n/a" if np.isnan(score) else f"{score:.3f}" for score in row)]
        for name, row in zip(names, [*scores, average], strict=True)
    ]
    first_title, *other_titles = evaluators
    table = format_text_table(["Class", first_title, "FP rate", *other_titles], rows)
    ranking_titles = [title for title, evaluator in evaluators.items() if evaluator.ranks_rows]
    warning = _describe_ranking_folds(ranking_titles, folds, names)
    return f"{table}\n\n{wrap_paragraph(warning)}" if warning else table


def _describe_ranking_folds(
    titles: list[str], folds: Sequence[Predictions], class_names: list[str]
) -> str:
    """Return a warning if ranking metrics are defined on only some folds, or on tiny ones."""
    row_counts = np.array([len(fold.truth) for fold in folds])
    is_present = np.array(
        [np.bincount(fold.truth, fold.weights, len(fold.classes)) > 0 for fold in folds]
    )
    is_defined = is_present & (is_present.sum(axis=1, keepdims=True) > 1)
    classes_by_sample = defaultdict(list)
    for class_index, fold_mask in enumerate(is_defined.T):
        sizes = row_counts[fold_mask]
        if len(folds) > 1 and sizes.size and (not fold_mask.all() or sizes.mean() < MIN_FOLD_ROWS):
            classes_by_sample[len(sizes), int(sizes.sum())].append(class_names[class_index])
    if not titles or not classes_by_sample:
        return ""
    samples = "; ".join(
        f"{fold_count} of {len(folds)} folds ({row_count:,} rows) for {format_names(names)}"
        for (fold_count, row_count), names in sorted(classes_by_sample.items())[:MAX_LISTED_SAMPLES]
    )
    if len(classes_by_sample) > MAX_LISTED_SAMPLES:
        samples += "; more for the other classes"
    return (
        f"Each {' and '.join(titles)} is a mean over the folds that have rows both in and "
        f"outside the class: {samples}. Few or small folds make it unreliable: use fewer folds."
    )


def _format_confusion_matrix(pooled: Predictions, is_weighted: bool) -> str:
    rows = [[format_rounded(count, 2) for count in row] for row in pooled.confusion]
    if len(rows) <= len(ascii_lowercase):
        keys = list(ascii_lowercase[: len(rows)])
    else:
        keys = [str(number) for number in range(1, len(rows) + 1)]
    width = 1 + max(len(text) for row in [keys, *rows] for text in row)
    lines = [
        "Confusion matrix, by weight" if is_weighted else "Confusion matrix",
        "".join(key.rjust(width) for key in keys) + "   <- predicted",
    ]
    for key, name, row in zip(keys, pooled.classes, rows, strict=True):
        counts = "".join(text.rjust(width) for text in row)
        lines.append(f"{counts} | {key} = {escape_control_characters(name)}")
    return "\n".join(lines)
