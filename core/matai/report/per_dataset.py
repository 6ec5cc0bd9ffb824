"""Charts of one dataset's predictions. Curves use every repeat, and the others use the first."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from matai.analysis.rows import iter_fitted_cells
from matai.base.arrays import Array
from matai.components.evaluator import pool_predictions
from matai.experiment.manifest import Cell, Task
from matai.experiment.scoring import ScoreTable
from matai.metrics.curves import Curve, compute_calibration_curve, compute_mean_curves
from matai.plotting.charts import Chart, ChartLayout, pad_series
from matai.plotting.plot import Plot

# Points in the same square of a grid of this resolution are drawn once.
SCATTER_GRID_SIZE = 60
# The title, x label and y label of each curve.
CURVE_LABELS = {
    "roc": ("ROC", "False positive rate", "True positive rate"),
    "precision-recall": ("Precision and recall", "Recall", "Precision"),
    "calibration": ("Calibration", "Predicted probability", "Observed share"),
    "gain": ("Cumulative gain", "Share of rows taken", "Share of positives found"),
}
_CURVE_LAYOUT = ChartLayout(left_margin=0.6, right_margin=0.1)
_SCATTER_LAYOUT = ChartLayout(
    width=1.8,
    height=1.8,
    left_margin=0.85,
    right_margin=0.35,
    tick_intervals=3,
    marker_size=3,
    is_highlightable=False,
)

# By learner index, then by curve name.
type LearnerCurves = dict[int, dict[str, Curve]]


def _compute_curves(score_table: ScoreTable, cells: dict[int, Cell]) -> LearnerCurves:
    curves = {}
    for learner_index, cell in cells.items():
        folds = [fold for fold in score_table.iter_predictions(cell) if fold]
        repeat_numbers = score_table.get_task(cell).repeat_numbers
        curves[learner_index] = compute_mean_curves(folds, repeat_numbers)
        curves[learner_index]["calibration"] = compute_calibration_curve(folds)[:2]
    return curves


def _build_curve_chart(name: str, get_curves: Callable[[], LearnerCurves]) -> Chart:
    selected = {index: curves[name] for index, curves in get_curves().items() if name in curves}
    title, x_label, y_label = CURVE_LABELS[name]
    return Chart(
        kind="unit",
        title=title,
        x_label=x_label,
        y_label=y_label,
        learner_indices=tuple(selected),
        x_values=pad_series([x for x, _ in selected.values()]),
        values=pad_series([y for _, y in selected.values()]),
        has_diagonal=name != "precision-recall",
        layout=_CURVE_LAYOUT,
    )


def _deduplicate_points(points: Array) -> Array:
    """Drop only the points that another point covers, so that every outlier remains."""
    ranges = np.ptp(points, axis=1, keepdims=True)
    scaled = (points - points.min(axis=1, keepdims=True)) / np.where(ranges, ranges, 1)
    grid_indices = (scaled * SCATTER_GRID_SIZE).astype(np.intp)
    _, first_indices = np.unique(grid_indices, axis=1, return_index=True)
    return points[:, first_indices]


def _build_prediction_chart(score_table: ScoreTable, cell: Cell, learner_index: int) -> Chart:
    predictions = pool_predictions(score_table.read_first_repeat(cell))
    if predictions.classes:
        return Chart(
            kind="confusion",
            title=cell.learner,
            labels=tuple(predictions.classes),
            values=predictions.confusion,
        )
    actual, predicted = _deduplicate_points(np.array([predictions.truth, predictions.predicted]))
    return Chart(
        kind="scatter",
        title=cell.learner,
        x_label="Actual",
        y_label="Predicted",
        learner_indices=(learner_index,),
        x_values=actual,
        values=predicted[np.newaxis],
        layout=_SCATTER_LAYOUT,
    )


def _iter_curve_plots(
    score_table: ScoreTable, task: Task, cells: dict[int, Cell]
) -> Iterator[Plot]:
    get_curves = cache(partial(_compute_curves, score_table, cells))
    if task.positive_index is None:
        subject = "each class against the rest"
    else:
        subject = task.classes[task.positive_index]
    # A fold of one row has no ranking.
    has_rankings = task.fold_numbers[-1] < task.row_count
    for name, (title, _, _) in CURVE_LABELS.items():
        if has_rankings or name not in ("roc", "gain"):
            build_chart = partial(_build_curve_chart, name, get_curves)
            yield Plot(f"{task.name}-{name}", f"{title}: {subject}", build_chart, needs_legend=True)


def build_prediction_plots(score_table: ScoreTable, task: Task) -> tuple[list[Plot], list[Plot]]:
    """Return the plots of `task` that show all learners, and those that show one each."""
    learners = list(score_table.manifest.learners)
    cells = {learners.index(cell.learner): cell for cell in iter_fitted_cells(score_table, task)}
    kind = "confusion" if task.classes else "predicted"
    learner_plots = [
        Plot(
            f"{task.name}-{kind}-{cell.learner}",
            cell.learner,
            partial(_build_prediction_chart, score_table, cell, learner_index),
        )
        for learner_index, cell in cells.items()
    ]
    if not (cells and task.classes):
        return [], learner_plots
    return list(_iter_curve_plots(score_table, task, cells)), learner_plots
