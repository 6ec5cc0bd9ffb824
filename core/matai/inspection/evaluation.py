"""A model's predictions on labelled rows, and the charts that evaluate them."""

from collections.abc import Iterator

import numpy as np

from matai.components.evaluator import (
    Predictions,
    compute_baseline,
    compute_error,
    pool_predictions,
)
from matai.components.model import Model, align_scores, remap_class_codes
from matai.data.dataset import Dataset
from matai.metrics.curves import compute_calibration_curve, compute_mean_curves
from matai.plotting.charts import Chart

MAX_TRAINING_ERROR_ROWS = 2_000


def build_predictions(model: Model, data: Dataset) -> Predictions:
    """Return the predictions of `model` for `data`, with the true targets, for evaluators."""
    scores = model.scores(data)
    return Predictions(
        data.y,
        align_scores(data.classes, scores, model.classes),
        data.weights,
        data.classes,
        compute_baseline(data),
        data.positive,
        decisions=remap_class_codes(data.classes, model.compute_decisions(scores), model.classes),
        costs=data.costs if data._costs else None,
    )


def build_round_error_charts(model: Model, training: Dataset, test: Dataset) -> tuple[Chart, ...]:
    """Return a chart of training and test error by round, if `model` has several rounds."""
    step = 1 + len(training) // MAX_TRAINING_ERROR_ROWS
    training_sample = training.take(np.arange(0, len(training), step))
    errors = np.array([_list_round_errors(model, rows) for rows in (training_sample, test)])
    if errors.shape[1] < 2:
        return ()
    chart = Chart(
        kind="lines",
        title="Error by round, in one refit",
        x_label="Round",
        y_label="Error rate" if test.classes else "RMSE",
        series_names=("Training", "Test"),
        x_values=np.arange(1.0, errors.shape[1] + 1),
        values=errors,
    )
    return (chart,)


def _list_round_errors(model: Model, rows: Dataset) -> list[float]:
    decisions = (model.decide(scores) for scores in model.staged_scores(rows))
    return [
        compute_error(remap_class_codes(rows.classes, codes, model.classes), rows)
        for codes in decisions
    ]


def iter_evaluation_charts(folds: list[Predictions]) -> Iterator[Chart]:
    """Yield ROC, calibration and confusion charts for `folds`, or one for a numeric target."""
    pooled = pool_predictions(folds)
    if not pooled.classes:
        yield _build_decile_chart(pooled)
        return
    subject = "each class against the rest"
    if pooled.positive is not None:
        subject = pooled.classes[pooled.positive]
    if curve := compute_mean_curves(folds, [1] * len(folds)).get("roc"):
        yield Chart(
            kind="unit",
            title=f"ROC for {subject}: area {np.trapezoid(curve[1], curve[0]):.3f}",
            x_label="False positive rate",
            y_label="True positive rate",
            series_names=(f"p({subject})",),
            x_values=curve[0],
            values=curve[1][None],
        )
    predicted, observed, counts = compute_calibration_curve(folds)
    yield Chart(
        kind="unit",
        title=f"Calibration for {subject}, with counts",
        x_label="Predicted probability",
        y_label="Observed fraction",
        series_names=(f"p({subject})",),
        x_values=predicted,
        values=observed[None],
        weights=counts,
    )
    accuracy = pooled.mean(pooled.predicted == pooled.truth)
    title = f"Confusion matrix: {accuracy:.1%} right"
    yield Chart(kind="confusion", title=title, labels=pooled.classes, values=pooled.confusion)


def _build_decile_chart(pooled: Predictions) -> Chart:
    order = np.argsort(pooled.predicted, kind="stable")
    deciles = [indices for indices in np.array_split(order, 10) if len(indices)]
    predicted, actual = (
        np.array([np.average(values[rows], weights=pooled.weights[rows]) for rows in deciles])
        for values in (pooled.predicted, pooled.truth)
    )
    rmse = np.sqrt(pooled.mean((pooled.predicted - pooled.truth) ** 2))
    return Chart(
        kind="lines",
        title=f"Means in each decile of the predictions. RMSE {rmse:.4g}",
        x_label="Predicted",
        series_names=("Actual", "Predicted"),
        x_values=predicted,
        values=np.array([actual, predicted]),
    )
