"""The chart type: a plot as data, which a model file can store."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import ClassVar, Literal

import numpy as np

from matai.base.arrays import Floats
from matai.columns.schema import Attribute
from matai.components.record import Record

MAX_BARS = 20
MAX_SERIES = 12
MAX_MISSING_EFFECTS_IN_TITLE = 3


class ChartLayout(Record):
    """Presentation options of a line or scatter chart. Lengths are in inches."""

    stored_name = "ChartLayout"

    width: float = 2.15
    height: float = 2.15
    left_margin: float = 0.8
    right_margin: float = 0.2
    # The maximum number of intervals between the ticks of a linear axis. None is automatic.
    tick_intervals: int | None = 4
    # In points.
    marker_size: float = 6
    # Whether a single series gets a legend too.
    forces_legend: bool = False
    # Whether a page may fade the series when another learner is selected.
    is_highlightable: bool = True


class Chart(Record):
    """A plot as data. `values` has shape `[series, point]`, and `kind` says how it is drawn.

    lines       each series against `x_values`; `labels`, if any, name the x positions 0, 1, ...
    unit        lines in the unit square
    steps       each point as a step between two consecutive `x_values`
    scatter     each series against `x_values`, as markers
    bars        a horizontal bar for each of `labels`
    box         a box plot of each series' minimum, quartiles and maximum
    ranks       a critical difference diagram of each series' mean rank, in ascending order
    heat        a heat map of effects, with `series_names` as rows and `labels` as columns
    confusion   a confusion matrix of the classes in `labels`
    wins        a matrix of pairwise win counts of the learners in `labels`
    regions     predictions on the grid of `y_values` and `x_values`, with `points` on top;
                `series_names` are the classes, or empty for regression
    """

    stored_name = "Chart"
    stored_field_names: ClassVar = {
        "x_label": "across",
        "y_label": "up",
        "series_names": "series",
        "error_margins": "spreads",
        "x_values": "positions",
        "has_date_axis": "dates",
    }

    kind: Literal[
        "lines",
        "unit",
        "steps",
        "scatter",
        "bars",
        "box",
        "ranks",
        "heat",
        "confusion",
        "wins",
        "regions",
    ]
    title: str
    x_label: str = ""
    y_label: str = ""
    series_names: tuple[str, ...] = ("",)
    values: Floats
    # The half-width of each value's error band or error bar.
    error_margins: Floats | None = None
    # Shape [point] if the series share them; otherwise [series, point], padded with NaN.
    x_values: Floats = field(default_factory=lambda: np.empty(0))
    labels: tuple[str, ...] = ()
    # The number of rows that each point represents.
    weights: Floats | None = None
    # Whether `x_values` are milliseconds since 1970.
    has_date_axis: bool = False
    # For an effect drawn as lines: the edges of the bins that `weights` count.
    bin_edges: Floats | None = None

    # Each series' learner, as an index in the experiment. It determines the colour, and the
    # page's legend replaces the chart's.
    learner_indices: tuple[int, ...] = ()
    # Each series' marker: "." (point), "o" (circle) or "s" (square).
    markers: tuple[str, ...] = ()
    has_log_axis: bool = False
    # For unit and scatter: whether to draw the line y = x.
    has_diagonal: bool = True
    layout: ChartLayout | None = None
    # For wins and regions: the limits of the colour scale.
    value_range: tuple[float, float] = (0, 1)
    # For ranks: the first and last series of each group without a significant difference.
    cliques: tuple[tuple[int, int], ...] = ()
    critical_difference: float | None = None
    # For regions: the y axis, and the rows as [x, y, target].
    y_values: Floats | None = None
    y_tick_labels: tuple[str, ...] = ()
    has_date_y_axis: bool = False
    points: Floats | None = None

    @staticmethod
    def from_effect(
        feature: Attribute,
        series_names: Sequence[str],
        bins: Floats | Sequence[str],
        values: Floats,
        weights: Floats,
        error_margins: Floats | None = None,
        points: Floats | None = None,
    ) -> Chart:
        """Return the chart of the effect of `feature`.

        `bins` holds bin edges or category names. `values`, `weights` and `error_margins` have an
        entry for each bin, and a last one for a missing value. If the effect was evaluated at
        one of `points` in each bin, it is drawn as lines, not steps.
        """
        title = feature.name
        effect_label = series_names[0] if len(series_names) == 1 else "Effect"
        series_indices = np.sort(np.argsort(-np.ptp(values, axis=1), kind="stable")[:MAX_SERIES])
        labels: tuple[str, ...] = ()
        if isinstance(bins, np.ndarray):
            bin_indices = np.arange(len(weights) - 1)
            if weights[-1]:
                title += f" (missing: {_format_missing_effects(values[series_indices, -1])})"
        else:
            nonempty_count = np.count_nonzero(weights)
            by_weight = np.argsort(-weights, kind="stable")
            bin_indices = np.sort(by_weight[: min(MAX_BARS, nonempty_count)])
            categories = [*bins, "missing"]
            labels = tuple(categories[index] for index in bin_indices)
            if nonempty_count > MAX_BARS:
                title += f" (the {MAX_BARS} commonest)"
        if len(series_names) > MAX_SERIES:
            title += f" ({MAX_SERIES} of {len(series_names)} classes)"
        selection = np.ix_(series_indices, bin_indices)
        chart = Chart(
            kind="bars" if labels else "steps",
            title=title,
            x_label=effect_label if labels else feature.name,
            y_label="" if labels else effect_label,
            series_names=tuple(series_names[index] for index in series_indices),
            values=values[selection],
            error_margins=None if error_margins is None else error_margins[selection],
            x_values=bins if isinstance(bins, np.ndarray) else np.empty(0),
            labels=labels,
            weights=weights[bin_indices],
            has_date_axis=feature.kind == "date",
        )
        if points is None or labels:
            return chart
        return replace(chart, kind="lines", x_values=points, bin_edges=chart.x_values)


def _format_missing_effects(effects: Floats) -> str:
    texts = [f"{effect:.3g}" for effect in effects[:MAX_MISSING_EFFECTS_IN_TITLE]]
    if len(effects) > MAX_MISSING_EFFECTS_IN_TITLE:
        texts.append("…")
    return ", ".join(texts)


def pad_series(series: Sequence[Floats | Sequence[float]]) -> Floats:
    """Return `series` of unequal lengths as one `[series, point]` array, padded with NaN."""
    padded = np.full((len(series), max(map(len, series), default=0)), np.nan)
    for index, values in enumerate(series):
        padded[index, : len(values)] = values
    return padded
