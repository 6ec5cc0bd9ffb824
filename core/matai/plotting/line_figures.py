"""Charts on two numeric axes: lines, steps, curves in the unit square, and scatter plots."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from matai.base.arrays import Floats
from matai.plotting.charts import Chart, ChartLayout
from matai.plotting.drawing import POINTS_PER_INCH, Drawing, Frame, Line, Polygon, Scale, Text
from matai.plotting.figures import (
    create_axes,
    format_distinct_labels,
    format_label,
    measure_label_width,
    set_axis_labels,
    set_date_ticks,
)
from matai.plotting.styles import Style

GREY = "#bbbbbb"
DENSITY_HEIGHT_FRACTION = 0.16
DENSITY_BIN_COUNT = 32
# A line with at most this many points has a marker at each.
MAX_MARKED_POINTS = 12
BAND_OPACITY = 0.2
# In points. The offset is from a data point to the middle of its weight's text.
WEIGHT_FONT_SIZE = 7
WEIGHT_OFFSET = 5.8
_DIAGONAL_STYLE: Style = {"color": GREY, "linewidth": 0.8}
_UNIT_LIMITS = -0.02, 1.02
_UNIT_TICKS = {0.0: "0.0", 0.5: "0.5", 1.0: "1.0"}
_DEFAULT_LAYOUT = ChartLayout(width=2.5, height=2.04, left_margin=0.75, right_margin=0.3)
_DEFAULT_UNIT_LAYOUT = ChartLayout(width=2.04, height=2.04, left_margin=0.75, right_margin=0.3)


def _clip_to_finite(values: Floats) -> Floats:
    return np.nan_to_num(values).clip(-1e300, 1e300)


def _clip_bin_edges(bin_edges: Floats) -> Floats:
    """Return `bin_edges` with an infinite or outlying end moved closer to the others."""
    edges = _clip_to_finite(bin_edges)
    if len(edges) > 3:
        max_distance = (edges[-2] - edges[1]) / 2
        edges = edges.clip(edges[1] - max_distance, edges[-2] + max_distance)
    return edges


def _get_x_values(chart: Chart) -> Floats:
    if chart.kind == "steps":
        return _clip_bin_edges(chart.x_values)
    return chart.x_values if chart.bin_edges is None else _clip_to_finite(chart.x_values)


def _iter_series(chart: Chart) -> Iterator[tuple[Floats, Floats, Floats | None]]:
    """Yield the x values, y values and error margins of each series, without padding."""
    x_values = _get_x_values(chart)
    for index, values in enumerate(chart.values):
        x = x_values if x_values.ndim == 1 else x_values[index, ~np.isnan(x_values[index])]
        # Steps have one more edge than values, so the last value is repeated.
        indices = np.minimum(np.arange(len(x)), len(values) - 1)
        margins = None if chart.error_margins is None else chart.error_margins[index, indices]
        yield x, values[indices], margins


def _choose_marker(chart: Chart, series_index: int, point_count: int) -> str:
    if chart.markers:
        return chart.markers[series_index]
    if chart.kind == "scatter" or (chart.kind != "steps" and point_count <= MAX_MARKED_POINTS):
        return "."
    return ""


def _draw_series(axes: Axes, chart: Chart, styles: list[Style], marker_size: float) -> None:
    is_stepped = chart.kind == "steps"
    for index, (x, y, margins) in enumerate(_iter_series(chart)):
        style: Style = styles[index] | {"marker": _choose_marker(chart, index, len(x))}
        if is_stepped:
            style["drawstyle"] = "steps-post"
        elif chart.kind == "scatter":
            style["linestyle"] = ""
        axes.plot(x, y, markersize=marker_size, **style)
        if margins is not None:
            axes.fill_between(
                x,
                y - margins,
                y + margins,
                step="post" if is_stepped else None,
                color=style["color"],
                alpha=BAND_OPACITY,
                linewidth=0,
            )


def _draw_density(axes: Axes, bin_edges: Floats, weights: Floats) -> None:
    """Draw a histogram of `weights` in a strip below the series."""
    edges = np.linspace(bin_edges[0], bin_edges[-1], DENSITY_BIN_COUNT + 1)
    heights = np.diff(np.interp(edges, bin_edges, np.append(0, np.cumsum(weights))))
    low, high = axes.get_ylim()
    axes.set_ylim(low - (high - low) * DENSITY_HEIGHT_FRACTION * 1.2, high)
    scaled = DENSITY_HEIGHT_FRACTION * np.append(heights, heights[-1]) / (heights.max() or 1)
    axes.fill_between(
        edges, 0, scaled, step="post", color=GREY, linewidth=0, transform=axes.get_xaxis_transform()
    )


def _draw_weights(axes: Axes, chart: Chart, weights: Floats) -> None:
    if chart.bin_edges is not None:
        _draw_density(axes, _clip_bin_edges(chart.bin_edges), weights)
    elif chart.kind == "steps":
        _draw_density(axes, _get_x_values(chart), weights)
    else:
        for x, y, weight in zip(chart.x_values, chart.values[0], weights, strict=True):
            axes.annotate(
                f"{weight:.0f}",
                (x, y),
                (0, WEIGHT_OFFSET),
                textcoords="offset points",
                ha="center",
                va="center",
                size=WEIGHT_FONT_SIZE,
            )


def _widen_log_scatter_limits(axes: Axes) -> None:
    axes.margins(0.1)
    # A y range of at least 2% keeps a trivial difference from filling the plot.
    low, high = axes.get_ylim()
    padding = max(0, 0.02 * abs(high) - (high - low)) / 2
    axes.set_ylim(low - padding, high + padding)
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, high / 4) / 1.2, high * 1.2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 50 * low else (1,)))


def _set_ticks(axes: Axes, chart: Chart, categories: list[str], tick_intervals: int | None) -> None:
    if tick_intervals is not None:
        axes.locator_params(nbins=3 if chart.has_date_axis else tick_intervals)
    if categories:
        axes.set_xticks(range(len(categories)), categories, rotation=90)
    elif chart.has_date_axis:
        set_date_ticks(axes.xaxis)
    elif chart.has_log_axis:
        axes.set_xscale("log")
        if chart.kind == "scatter":
            _widen_log_scatter_limits(axes)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_locator(NullLocator())


def build_unit_drawing(chart: Chart, styles: list[Style]) -> Drawing:
    """Return the drawing of a unit `chart`, with series in `styles`."""
    layout = chart.layout or _DEFAULT_UNIT_LAYOUT
    x_scale = Scale(layout.left_margin, layout.width, _UNIT_LIMITS, _UNIT_TICKS)
    y_scale = Scale(0.5, layout.height, _UNIT_LIMITS, _UNIT_TICKS)
    lines = [Line((0, 1), (0, 1), _DIAGONAL_STYLE)] if chart.has_diagonal else []
    bands = []
    for index, (x, y, margins) in enumerate(_iter_series(chart)):
        marker = {"marker": _choose_marker(chart, index, len(x)), "markersize": layout.marker_size}
        lines.append(Line(x, y, styles[index] | marker))
        if margins is not None:
            outline = np.array([np.append(x, x[::-1]), np.append(y - margins, (y + margins)[::-1])])
            band_x, band_y = outline[:, np.isfinite(outline).all(axis=0)].clip(*_UNIT_LIMITS)
            vertices = zip(x_scale.to_inches(band_x), y_scale.to_inches(band_y), strict=True)
            colour = to_hex((styles[index]["color"], BAND_OPACITY), keep_alpha=True)
            bands.append(Polygon(list(vertices), colour))
    labels = format_label(chart.x_label, 36), format_label(chart.y_label)
    drawing = Drawing.from_frame(Frame(x_scale, y_scale, lines), layout.right_margin, *labels)
    drawing.polygons += bands
    if chart.weights is not None:
        x = x_scale.to_inches(chart.x_values)
        y = y_scale.to_inches(chart.values[0]) + WEIGHT_OFFSET / POINTS_PER_INCH
        drawing.texts += [
            Text(text_x, text_y, f"{weight:.0f}", size=WEIGHT_FONT_SIZE)
            for text_x, text_y, weight in zip(x, y, chart.weights, strict=True)
        ]
    return drawing


def draw_line_chart(chart: Chart, styles: list[Style]) -> Figure:
    """Return the figure of a lines, steps or scatter `chart`, with series in `styles`."""
    layout = chart.layout or _DEFAULT_LAYOUT
    categories = format_distinct_labels(chart.labels, 18)
    figure, axes = create_axes(
        layout.width,
        layout.height,
        left=layout.left_margin,
        bottom=0.5 + measure_label_width(categories),
        right=layout.right_margin,
    )
    if chart.has_diagonal and chart.kind == "scatter":
        ends = [np.nanmin(chart.x_values), np.nanmax(chart.x_values)]
        axes.plot(ends, ends, **_DIAGONAL_STYLE)
    _draw_series(axes, chart, styles, layout.marker_size)
    if chart.weights is not None:
        _draw_weights(axes, chart, chart.weights)
    _set_ticks(axes, chart, categories, layout.tick_intervals)
    set_axis_labels(figure, axes, format_label(chart.x_label, 36), format_label(chart.y_label))
    return figure
