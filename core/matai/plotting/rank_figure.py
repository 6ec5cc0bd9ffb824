"""The critical difference diagram."""

import math

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from matai.plotting.charts import Chart
from matai.plotting.figures import format_distinct_labels, measure_label_width
from matai.plotting.styles import Style

# In inches.
AXIS_LENGTH = 3.6
LABEL_SPACING = 0.2
CLIQUE_SPACING = 0.09
MAX_TICKS = 15


def draw_rank_chart(chart: Chart, styles: list[Style]) -> Figure:
    """Return the figure of a ranks `chart`, with series in `styles`."""
    ranks = chart.values[:, 0]
    learner_count = len(ranks)
    names = format_distinct_labels(chart.series_names)
    labels = [f"{name} ({rank:.2f})" for name, rank in zip(names, ranks, strict=True)]
    left_count = (learner_count + 1) // 2
    left = measure_label_width(labels[:left_count]) + 0.3
    right = measure_label_width(labels[left_count:]) + 0.3
    axis_y = 0.2 + left_count * LABEL_SPACING + len(chart.cliques) * CLIQUE_SPACING
    top = 0.3 if chart.critical_difference is None else 0.6
    figure = Figure((left + AXIS_LENGTH + right, axis_y + top))
    inches = figure.dpi_scale_trans

    def get_x(rank: float) -> float:
        return left + AXIS_LENGTH * (rank - 1) / (learner_count - 1)

    def draw_line(x: list[float], y: list[float], **style: object) -> None:
        line = Line2D(x, y, transform=inches, color="black", linewidth=1)
        line.set(**style)
        figure.add_artist(line)

    draw_line([get_x(1), get_x(learner_count)], [axis_y, axis_y])
    for tick in range(1, learner_count + 1, math.ceil(learner_count / MAX_TICKS)):
        draw_line([get_x(tick), get_x(tick)], [axis_y, axis_y + 0.05])
        figure.text(get_x(tick), axis_y + 0.1, str(tick), ha="center", transform=inches)
    for index, (rank, label) in enumerate(zip(ranks, labels, strict=True)):
        is_left = index < left_count
        row = index if is_left else learner_count - 1 - index
        y = 0.12 + LABEL_SPACING * (left_count - 1 - row)
        end_x = left - 0.12 if is_left else left + AXIS_LENGTH + 0.12
        draw_line([get_x(rank), get_x(rank), end_x], [axis_y, y, y], linewidth=1.4, **styles[index])
        label_x = end_x - 0.05 if is_left else end_x + 0.05
        alignment = "right" if is_left else "left"
        figure.text(label_x, y, label, ha=alignment, va="center", transform=inches)
    for number, (first, last) in enumerate(chart.cliques, 1):
        y = axis_y - CLIQUE_SPACING * number
        draw_line([get_x(ranks[first]) - 0.03, get_x(ranks[last]) + 0.03], [y, y], linewidth=3)
    if chart.critical_difference is not None:
        y = axis_y + 0.42
        end_rank = min(1 + chart.critical_difference, learner_count)
        draw_line([get_x(1), get_x(end_rank)], [y, y], marker="|")
        label = f"CD {chart.critical_difference:.2f}"
        figure.text(left - 0.1, y, label, ha="right", va="center", transform=inches)
    return figure
