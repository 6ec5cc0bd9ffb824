"""Charts across datasets."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from matai.analysis.comparison import Comparison
from matai.analysis.ranks import compute_critical_difference, count_pairwise_wins
from matai.experiment.manifest import Cell
from matai.plotting.charts import Chart, ChartLayout
from matai.plotting.plot import Plot
from matai.report.comparison_tables import POST_HOC_NAMES, format_metric_title

_COST_LAYOUT = ChartLayout(width=3.2, height=2.3, tick_intervals=None)


def iter_overview_plots(comparison: Comparison) -> Iterator[Plot]:
    """Yield the plots of `comparison`: mean ranks, pairwise wins, and score against cost."""
    metric = comparison.metric.label
    prefix = f"{comparison.task_type}-{metric}"
    if comparison.can_rank:
        test = POST_HOC_NAMES[comparison.options.post_hoc]
        caption = f"Mean rank by {metric}. A bar joins learners that the {test} cannot tell apart."
        if len(comparison.complete_means) < comparison.min_dataset_count:
            caption += f" It needs {comparison.min_dataset_count} datasets to tell any apart."
        yield Plot(f"{prefix}-critical-difference", caption, partial(_build_rank_chart, comparison))
        caption = f"On how many datasets each learner's mean {metric} is ahead, by any margin."
        yield Plot(f"{prefix}-ahead", caption, partial(_build_win_chart, comparison))
    for name, column, description, x_label, scale in (
        ("fit-time", "fit_seconds", "time for one fit", "Milliseconds for one fit", 1000),
        ("size", "size", "model size", "Nodes, rules, terms or coefficients", 1),
    ):
        costs = _compute_mean_costs(comparison, column, scale)
        if not costs:
            continue
        caption = f"Mean {metric} against the median {description}, averaged geometrically."
        if comparison.score_table.manifest.readable_learners:
            caption += " Squares are models that can be read."
        if column == "fit_seconds":
            caption += _describe_estimated_times(comparison, list(costs))
        build_chart = partial(_build_cost_chart, comparison, costs, x_label)
        yield Plot(f"{prefix}-{name}", caption, build_chart, needs_legend=True)


def find_cliques(comparison: Comparison) -> list[tuple[int, int]]:
    """Return the maximal intervals, in rank order, in which no pair differs significantly."""
    order = np.argsort(comparison.mean_ranks, kind="stable")
    differs = comparison.significance_mask[np.ix_(order, order)]
    cliques = []
    previous_last = 0
    for first in range(len(order)):
        last = first
        while last + 1 < len(order) and not differs[first : last + 2, first : last + 2].any():
            last += 1
        if last > max(first, previous_last):
            cliques.append((first, last))
            previous_last = last
    return cliques


def _build_rank_chart(comparison: Comparison) -> Chart:
    order = np.argsort(comparison.mean_ranks, kind="stable")
    learners = tuple(comparison.ranked_learners[index] for index in order)
    critical_difference = None
    if comparison.options.post_hoc == "nemenyi":
        alpha = comparison.options.alpha
        critical_difference = compute_critical_difference(comparison.ranking_scores, alpha)
    return Chart(
        kind="ranks",
        title="Mean ranks",
        series_names=learners,
        learner_indices=tuple(map(comparison.learners.index, learners)),
        values=comparison.mean_ranks[order, np.newaxis],
        cliques=tuple(find_cliques(comparison)),
        critical_difference=critical_difference,
    )


def _build_win_chart(comparison: Comparison) -> Chart:
    return Chart(
        kind="wins",
        title="Pairwise wins",
        labels=tuple(comparison.ranked_learners),
        values=count_pairwise_wins(comparison.ranking_scores),
        value_range=(0, len(comparison.ranking_scores)),
    )


def _list_ranked_cells(comparison: Comparison, learner: str) -> list[Cell]:
    excluded_datasets = set(comparison.excluded_datasets)
    return [
        comparison.score_table.get_cell(task.name, learner)
        for task in comparison.tasks
        if task.name not in excluded_datasets
    ]


def _compute_mean_costs(comparison: Comparison, column: str, scale: int) -> dict[str, float]:
    """Return the geometric mean of `column` for each learner that has it on every dataset."""
    store = comparison.score_table.store
    costs = {}
    for learner in comparison.ranked_learners:
        cells = _list_ranked_cells(comparison, learner)
        medians = np.array([store.compute_median(column, cell.key) for cell in cells])
        if cells and not np.isnan(medians).any():
            costs[learner] = float(np.exp(np.log(np.maximum(scale * medians, 1e-3)).mean()))
    return costs


def _describe_estimated_times(comparison: Comparison, learners: list[str]) -> str:
    """Return a sentence that names the `learners` with estimated fit times, if there are any."""
    has_estimated_time = comparison.score_table.has_estimated_time
    matches = [
        learner
        for learner in learners
        if any(map(has_estimated_time, _list_ranked_cells(comparison, learner)))
    ]
    if not matches:
        return ""
    subject = matches[0] if len(matches) == 1 else f"each of {', '.join(matches)}"
    return f" The time of {subject} is estimated: it reused another fit's work."


def _build_cost_chart(comparison: Comparison, costs: dict[str, float], x_label: str) -> Chart:
    mean_scores = comparison.display_scale * comparison.complete_means.mean(axis=0)
    columns = [comparison.ranked_learners.index(learner) for learner in costs]
    readable_learners = comparison.score_table.manifest.readable_learners
    return Chart(
        kind="scatter",
        title="Score against cost",
        x_label=x_label,
        y_label=format_metric_title(comparison),
        series_names=tuple(costs),
        learner_indices=tuple(map(comparison.learners.index, costs)),
        x_values=np.array([[cost] for cost in costs.values()]),
        values=mean_scores[columns, np.newaxis],
        markers=tuple("s" if learner in readable_learners else "o" for learner in costs),
        has_log_axis=True,
        has_diagonal=False,
        layout=_COST_LAYOUT,
    )
