"""Decision regions: a grid of predictions, with a scatter plot of the rows on top."""

from typing import Any

from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from matai.plotting.charts import Chart
from matai.plotting.diagram import get_class_colour, get_node_colours
from matai.plotting.figures import (
    add_legend,
    create_axes,
    format_distinct_labels,
    format_label,
    set_axis_labels,
    set_date_ticks,
)

_POINT_STYLE: dict[str, Any] = {"s": 12, "edgecolors": "white", "linewidths": 0.4}


def draw_region_chart(chart: Chart) -> Figure:
    """Return the figure of a regions `chart`. Its `title` qualifies the label of the x axis."""
    if chart.y_values is None or chart.points is None:
        raise ValueError("A chart of kind 'regions' needs y_values and points.")
    classes = chart.series_names
    x_categories = format_distinct_labels(chart.labels, 14)
    y_categories = format_distinct_labels(chart.y_tick_labels, 14)
    figure, axes = create_axes(
        3.6,
        3.2,
        left=1.4 if y_categories or chart.has_date_y_axis else 0.8,
        bottom=1.4 if x_categories else 0.55,
        right=0.2 if classes else 0.9,
    )
    grid = chart.x_values, chart.y_values, chart.values
    x, y, targets = chart.points
    if classes:
        fills = ListedColormap([get_node_colours(index)[1] for index in range(len(classes))])
        axes.pcolormesh(*grid, cmap=fills, vmin=-0.5, vmax=len(classes) - 0.5, rasterized=True)
        axes.scatter(x, y, c=[get_class_colour(int(code)) for code in targets], **_POINT_STYLE)
    else:
        low, high = chart.value_range
        mesh = axes.pcolormesh(*grid, vmin=low, vmax=high, rasterized=True)
        figure.colorbar(mesh, axes.inset_axes((1.04, 0, 0.04, 1)))
        low, high = mesh.get_clim()
        axes.scatter(x, y, c=targets, vmin=low, vmax=high, **_POINT_STYLE)
    if x_categories:
        axes.set_xticks(chart.x_values, x_categories, rotation=90)
    if y_categories:
        axes.set_yticks(chart.y_values, y_categories)
    if chart.has_date_axis:
        set_date_ticks(axes.xaxis)
    if chart.has_date_y_axis:
        set_date_ticks(axes.yaxis)
    x_label = format_label(chart.x_label)
    if chart.title:
        x_label += f", {chart.title}"
    set_axis_labels(figure, axes, x_label, format_label(chart.y_label))
    if classes:
        styles = [
            {"color": get_class_colour(index), "marker": "o", "linestyle": ""}
            for index in range(len(classes))
        ]
        add_legend(figure, classes, styles)
    return figure
