"""The risk of the positive class for each raw score of a points scorecard."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from matai.base.arrays import Floats
from matai.components.model import Model
from matai.components.wrapper import list_wrappers
from matai.data.dataset import Dataset
from matai.inspection.explanation import has_explanations
from matai.metrics.calibration import apply_sigmoid, fit_sigmoid

if TYPE_CHECKING:
    from matai.plotting.diagram import TreeDiagram

# Slope and intercept. A boosted raw score estimates half the log-odds (Friedman, Hastie and
# Tibshirani, 2000), so this is the mean of the curve's Gaussian prior.
DEFAULT_CURVE = np.array([2.0, 0.0])
PRIOR_PRECISION = np.array([4.0, 0.1])


def has_points_scorecard(model: Model, data: Dataset) -> bool:
    """Return whether `model` is a two-class alternating tree with one raw score on `data`."""
    if len(model.classes) != 2 or not has_explanations(model):
        return False
    # This test is cheaper than the diagram of a large decision tree.
    if model.raw_scores(data.take([0])).shape[1] != 1:
        return False
    diagram = model.to_diagram()
    return diagram is not None and diagram.log_odds_per_point != 0


def fit_risk_curve(folds: Sequence[tuple[Model, Dataset]]) -> Floats | None:
    """Return the slope and intercept that map raw scores to the second class's log-odds.

    `folds` pairs each model with its held-out rows. Return None if it is empty, or if a model has
    more than one raw score.
    """
    fold_scores = [model.raw_scores(rows) for model, rows in folds]
    if not folds or any(scores.shape[1] != 1 for scores in fold_scores):
        return None
    raw_scores = np.concatenate(fold_scores)[:, 0]
    y = np.concatenate([rows.y for _, rows in folds])
    weights = np.concatenate([rows.weights for _, rows in folds])
    return fit_sigmoid(raw_scores, y, weights, DEFAULT_CURVE, PRIOR_PRECISION)


def render_points_scorecard(model: Model, diagram: TreeDiagram, curve: Floats | None) -> str:
    """Return the scorecard in integer points. `curve` is from `fit_risk_curve`, if there is one."""
    from matai.plotting.scorecard import render_scorecard

    if not all(wrapper.preserves_scores() for wrapper in list_wrappers(model)):
        note = "The chances are the model's own probabilities."
        return render_scorecard(
            diagram, True, partial(_compute_adjusted_risks, model, diagram), note
        )
    note = "The chances were calibrated out of fold, so they differ from the model's probabilities."
    if curve is None:
        curve = DEFAULT_CURVE
        note = "The chances take the total for half a log-odds, and are not calibrated."
    # The curve is for the second class, and the scorecard's total is for the positive one.
    intercept = curve[1] if diagram.positive_index else -curve[1]
    return render_scorecard(
        diagram, True, lambda raw_scores: apply_sigmoid(curve[0] * raw_scores + intercept), note
    )


def _compute_adjusted_risks(model: Model, diagram: TreeDiagram, raw_scores: Floats) -> Floats:
    probabilities = apply_sigmoid(raw_scores * diagram.log_odds_per_point)
    scores = np.column_stack([1 - probabilities, probabilities])
    if not diagram.positive_index:
        scores = scores[:, ::-1]
    for wrapper in reversed(list_wrappers(model)):
        scores = wrapper._adjust_base_scores(scores)
    return scores[:, diagram.positive_index]
