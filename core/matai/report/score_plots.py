"""Charts of one dataset's scores by one metric."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from matai.analysis.comparison import Comparison
from matai.analysis.rows import iter_fitted_cells
from matai.experiment.manifest import Cell, Task
from matai.experiment.shorthand import format_spec
from matai.plotting.charts import Chart, ChartLayout, pad_series
from matai.plotting.plot import Plot
from matai.report.comparison_tables import format_metric_title

# Parameter values that span this ratio get a logarithmic axis.
LOG_SCALE_MIN_RATIO = 20
# A sweep's series are groups of learners, which the page's legend does not list.
_SWEEP_LAYOUT = ChartLayout(marker_size=3, forces_legend=True, is_highlightable=False)

# Maps the spec without the swept parameter to pairs of parameter value and learner label.
type Sweep = dict[str, list[tuple[Any, str]]]


def _build_distribution_chart(comparison: Comparison, cells: list[Cell]) -> Chart:
    quantiles = np.full((len(cells), 5), np.nan)
    for index, cell in enumerate(cells):
        scores = comparison.score_table.get_fold_scores(cell, comparison.metric)
        defined_scores = comparison.display_scale * scores[~np.isnan(scores)]
        if len(defined_scores):
            quantiles[index] = np.quantile(defined_scores, np.linspace(0, 1, 5))
    return Chart(
        kind="box",
        title="Scores over folds",
        x_label=format_metric_title(comparison),
        series_names=tuple(cell.learner for cell in cells),
        learner_indices=tuple(comparison.learners.index(cell.learner) for cell in cells),
        values=quantiles,
    )


def _get_display_mean(
    comparison: Comparison, task: Task, learner: str, fraction: float = 1.0
) -> float:
    cell = comparison.score_table.get_cell(task.name, learner, fraction)
    return comparison.display_scale * comparison.score_table.get_mean(cell, comparison.metric)


def _build_learning_curve_chart(
    comparison: Comparison, task: Task, fractions: list[float]
) -> Chart:
    means = [
        [_get_display_mean(comparison, task, learner, fraction) for fraction in fractions]
        for learner in comparison.learners
    ]
    return Chart(
        kind="lines",
        title="Learning curves",
        x_label="Training rows used (%)",
        y_label=format_metric_title(comparison),
        series_names=tuple(comparison.learners),
        learner_indices=tuple(range(len(means))),
        x_values=100 * np.array(fractions),
        values=np.array(means),
        markers=(".",) * len(means),
        layout=ChartLayout(),
    )


def _collect_sweeps(comparison: Comparison) -> dict[str, Sweep]:
    """Return the sweep of each parameter that has several values, by parameter name."""
    sweeps: dict[str, Sweep] = defaultdict(lambda: defaultdict(list))
    for learner, (base_name, parameters) in comparison.score_table.manifest.variants.items():
        for name, value in parameters.items():
            spec = {"use": base_name} | parameters
            del spec[name]
            sweeps[name][format_spec(spec).strip()].append((value, learner))
    return {name: sweep for name, sweep in sweeps.items() if max(map(len, sweep.values())) > 1}


def _build_sweep_chart(comparison: Comparison, task: Task, name: str, sweep: Sweep) -> Chart:
    values = [value for variants in sweep.values() for value, _ in variants]
    is_numeric = all(type(value) in (int, float) for value in values)
    categories = tuple(dict.fromkeys(format_spec(value, True) for value in values))
    x_values = []
    means = []
    for variants in sweep.values():
        points = []
        for value, learner in variants:
            x = value if is_numeric else categories.index(format_spec(value, True))
            points.append((x, _get_display_mean(comparison, task, learner)))
        points.sort()
        x_values.append([x for x, _ in points])
        means.append([mean for _, mean in points])
    return Chart(
        kind="lines",
        title=f"Scores against {name}",
        x_label=name,
        y_label=format_metric_title(comparison),
        series_names=tuple(sweep),
        x_values=pad_series(x_values),
        values=pad_series(means),
        labels=() if is_numeric else categories,
        markers=("o",) * len(sweep),
        has_log_axis=is_numeric and 0 < LOG_SCALE_MIN_RATIO * min(values) <= max(values),
        layout=_SWEEP_LAYOUT,
    )


def iter_score_plots(comparison: Comparison, task: Task) -> Iterator[Plot]:
    """Yield the box plot, learning curves and parameter sweeps of `task` in `comparison`."""
    cells = list(iter_fitted_cells(comparison.score_table, task))
    if not cells:
        return
    metric = comparison.metric.label
    prefix = f"{task.name}-{metric}"
    build_chart = partial(_build_distribution_chart, comparison, cells)
    yield Plot(f"{prefix}-scores", f"{metric} over folds: range, quartiles, median", build_chart)
    fractions = sorted({cell.fraction for cell in comparison.score_table.manifest.cells})
    if len(fractions) > 1:
        build_chart = partial(_build_learning_curve_chart, comparison, task, fractions)
        caption = f"Learning curves by {metric}"
        yield Plot(f"{prefix}-learning", caption, build_chart, needs_legend=True)
    for name, sweep in _collect_sweeps(comparison).items():
        build_chart = partial(_build_sweep_chart, comparison, task, name, sweep)
        yield Plot(f"{prefix}-by-{name}", f"{metric} against {name}", build_chart)
