"""Making explanations start from the mean score of the training rows."""

from dataclasses import replace

import numpy as np

from matai.base.arrays import Floats
from matai.components.metadata import TrainingContext
from matai.components.model import Model, Rows
from matai.inspection.explanation import (
    AVERAGE_REASON,
    START_REASON,
    Explanation,
    Step,
    has_explanations,
)
from matai.inspection.held_out import get_cached
from matai.inspection.ordinal_levels import name_ordinal_levels

BASELINE_CORRECTION = "Baseline correction"
# Relative to an explanation's largest step.
ROUNDING_TOLERANCE = 1e-10
MAX_BATCH_VALUES = 1 << 22


def explain_rows(model: Model, rows: Rows) -> list[Explanation]:
    """Return the explanations of `model` for `rows`, with their baseline and probability."""
    data = model.prepare_input(rows)
    explanations = model.build_explanations(data)
    if (mean_scores := compute_mean_scores(model)) is not None:
        explanations = [apply_baseline(explanation, mean_scores) for explanation in explanations]
    if model.classes:
        scores = model.scores(data)
        probabilities = scores[np.arange(len(data)), model.compute_decisions(scores)].tolist()
        explanations = [
            replace(explanation, probability=probability)
            for explanation, probability in zip(explanations, probabilities, strict=True)
        ]
    return name_ordinal_levels(explanations, data)


def compute_mean_scores(model: Model) -> Floats | None:
    """Return the weighted mean of `raw_scores` over the training rows, if `model` explains."""
    return get_cached(model, "mean_scores", _average_raw_scores)


def _average_raw_scores(model: Model, context: TrainingContext) -> Floats | None:
    if not has_explanations(model):
        return None
    data = context.data
    fractions = data.weights / data.weights.sum()
    column_count = model.raw_scores(data.take([0])).shape[1]
    batch_count = 1 + len(data) * column_count // MAX_BATCH_VALUES
    batches = np.array_split(np.arange(len(data)), min(batch_count, len(data)))
    sums = [fractions[batch] @ model.raw_scores(data.take(batch)) for batch in batches]
    return np.asarray(np.sum(sums, axis=0), np.float64)


def apply_baseline(explanation: Explanation, mean_scores: Floats) -> Explanation:
    """Return an explanation with the same total, whose first step is the mean score.

    `mean_scores` has the training rows' mean for each column of `raw_scores`. A model's own
    baseline differs from it if the model was fitted to resampled or reweighted rows.
    """
    if explanation.score_index is None:
        return explanation
    mean_score = explanation.score_sign * float(mean_scores[explanation.score_index])
    constant, *steps = explanation.steps
    offset = constant.contribution - mean_score
    if constant.reason not in (AVERAGE_REASON, START_REASON):
        first_step = Step(f"{constant.reason}, less the average", constant.value, offset)
        return replace(
            explanation, steps=(Step(AVERAGE_REASON, "", mean_score), first_step, *steps)
        )
    largest_step = max(abs(step.contribution) for step in explanation.steps)
    if abs(offset) <= ROUNDING_TOLERANCE * largest_step:
        return explanation
    baseline = replace(constant, contribution=mean_score)
    return replace(explanation, steps=(baseline, *steps, Step(BASELINE_CORRECTION, "", offset)))
