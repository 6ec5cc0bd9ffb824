"""Charts with one row for each label: bar charts and box plots."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from matai.base.arrays import Floats
from matai.plotting.charts import Chart
from matai.plotting.drawing import Drawing, Frame, Line, Scale, Text
from matai.plotting.figures import (
    MAX_LABEL_COLUMNS,
    create_axes,
    format_distinct_labels,
    format_label,
    measure_label_width,
    set_axis_labels,
)
from matai.plotting.styles import Style

# In inches.
BAR_AXES_WIDTH = 2.0
BOX_AXES_SIZE = 2.15
MAX_STEP_LABEL_COLUMNS = 48


def draw_bar_chart(chart: Chart, styles: list[Style]) -> Figure:
    """Return the figure of a bars `chart`, with series in `styles`."""
    series_count = len(chart.values)
    # An explanation's steps: each label has a condition and a value, and each bar is annotated.
    is_annotated = series_count == 1 and chart.weights is None and chart.error_margins is None
    max_columns = MAX_STEP_LABEL_COLUMNS if is_annotated else MAX_LABEL_COLUMNS
    labels = format_distinct_labels(chart.labels, max_columns)
    annotations = [f"{value:+z.4g}" for value in chart.values[0]] if is_annotated else []
    if chart.weights is not None:
        labels = [
            f"{label} ({weight:,.0f})" for label, weight in zip(labels, chart.weights, strict=True)
        ]
    figure, axes = create_axes(
        BAR_AXES_WIDTH,
        max(0.6, len(labels) * min(0.15 + 0.06 * series_count, 0.5)),
        left=measure_label_width(labels) + 0.2,
        right=0.3 + measure_label_width(annotations),
    )
    for row, annotation in enumerate(annotations):
        axes.text(1.04, row, annotation, va="center", transform=axes.get_yaxis_transform())
    for index, values in enumerate(chart.values):
        axes.barh(
            np.arange(len(labels)) + 0.8 * ((index + 0.5) / series_count - 0.5),
            values,
            0.8 / series_count,
            xerr=None if chart.error_margins is None else chart.error_margins[index],
            color=styles[index]["color"],
            error_kw={"lw": 0.8},
        )
    axes.axvline(0, color="#555555", linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=3)
    set_axis_labels(figure, axes, format_label(chart.x_label, 36))
    return figure


def _format_ticks(values: list[float]) -> list[str]:
    """Return labels with the fewest digits that represent the evenly spaced `values`."""
    magnitude = max(map(abs, values))
    notation = "f" if 1e-4 <= magnitude < 1e6 else "g"
    tolerance = 1e-3 * (np.ptp(values) or magnitude) / len(values)
    for precision in range(18):
        labels = [f"{value:z.{precision}{notation}}" for value in values]
        if np.abs(np.array(labels, np.float64) - values).max() <= tolerance:
            break
    return [label.replace("-", "\N{MINUS SIGN}") for label in labels]


def _fit_box_scale(values: Floats, start: float) -> Scale:
    """Return a scale from `start` inches that spans the finite `values`, with a margin."""
    finite_values = values[np.isfinite(values)]
    extent = (finite_values.min(), finite_values.max()) if len(finite_values) else (0, 0)
    locator = MaxNLocator(3)
    low, high = locator.nonsingular(*extent)
    margin = 0.05 * (high - low)
    low, high = low - margin, high + margin
    ticks = [float(tick) for tick in locator.tick_values(low, high) if low <= tick <= high]
    labels = _format_ticks(ticks) if ticks else []
    return Scale(start, BOX_AXES_SIZE, (low, high), dict(zip(ticks, labels, strict=True)))


def build_box_drawing(chart: Chart, styles: list[Style]) -> Drawing:
    """Return the drawing of a box `chart`, with series in `styles`. A NaN series has no box."""
    labels = format_distinct_labels(chart.series_names)
    if len(labels) < 7:
        height = max(1.0, 0.3 * len(labels))
    else:
        height = max(BOX_AXES_SIZE, 0.19 * len(labels))
    left = measure_label_width(labels) + 0.2
    lines = []
    for row, quantiles in enumerate(chart.values):
        if not np.isnan(quantiles).all():
            minimum, lower_quartile, median, upper_quartile, maximum = quantiles
            whisker_style: Style = styles[row] | {"linestyle": "-", "linewidth": 1}
            box_style = whisker_style | {"linewidth": 7, "solid_capstyle": "butt"}
            lines += [
                Line((minimum, maximum), (row, row), whisker_style),
                Line((lower_quartile, upper_quartile), (row, row), box_style),
                Line((median, median), (row - 0.3, row + 0.3), {"color": "black"}),
            ]
    y_scale = Scale(0.5, height, (len(labels) - 0.4, -0.6), {})
    frame = Frame(_fit_box_scale(chart.values, left), y_scale, lines)
    drawing = Drawing.from_frame(frame, 0.35, format_label(chart.x_label))
    drawing.texts += [
        Text(left - 0.03 * BOX_AXES_SIZE, y_scale.to_inches(float(row)), label, "right")
        for row, label in enumerate(labels)
    ]
    return drawing
