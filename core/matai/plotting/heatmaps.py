"""Heat maps: confusion matrices, pairwise win counts, and the effect of two features."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from matai.base.arrays import Floats
from matai.plotting.charts import Chart
from matai.plotting.drawing import FONT_SIZE, Drawing, Text
from matai.plotting.figures import (
    create_axes,
    format_distinct_labels,
    format_label,
    measure_label_width,
    set_axis_labels,
)

# A matrix with more rows than this is compact: it has a smaller font and a colour bar.
MAX_FULL_SIZE_ROWS = 12
MAX_ANNOTATED_ROWS = 30
MAX_TICK_LABELS = 50
COMPACT_FONT_SIZE = 7
COLORBAR_STEP_COUNT = 32
# In inches.
COLORBAR_MARGIN = 0.95
COLORBAR_WIDTH = 0.14
COLORBAR_HEIGHT = 1.8
EFFECT_AXES_SIZE = 1.7
TITLE_COLOUR = "#555555"
_COLORMAP = colormaps["Blues"]


def _compute_colours(intensities: Floats) -> list[str]:
    channels = np.rint(255 * _COLORMAP(0.15 + 0.8 * intensities)).astype(np.intp)
    return [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue, _ in channels.tolist()]


def _add_colorbar(drawing: Drawing, title: str, ticks: Sequence[tuple[float, str]]) -> None:
    """Add the colour bar in the right margin. Each of `ticks` is an intensity and its label."""
    left = drawing.width - COLORBAR_MARGIN + 0.1
    bottom = drawing.height - COLORBAR_HEIGHT - 0.12
    band_height = COLORBAR_HEIGHT / COLORBAR_STEP_COUNT
    band_size = COLORBAR_WIDTH, band_height
    for step, colour in enumerate(_compute_colours(np.linspace(0, 1, COLORBAR_STEP_COUNT))):
        drawing.add_rectangle(left, bottom + step * band_height, band_size, colour, 0.3)
    size = FONT_SIZE - 1
    for intensity, label in ticks:
        y = bottom + intensity * COLORBAR_HEIGHT
        drawing.texts.append(Text(left + COLORBAR_WIDTH + 0.04, y, label, "left", size))
    x, y = drawing.width - 0.145, bottom + COLORBAR_HEIGHT / 2
    drawing.texts.append(Text(x, y, title, size=size, colour=TITLE_COLOUR, is_vertical=True))


def _build_count_drawing(
    chart: Chart,
    intensities: Floats,
    axis_labels: tuple[str, str],
    colorbar_title: str,
    colorbar_ticks: Sequence[tuple[float, str]],
) -> Drawing:
    """Print counts up to `MAX_ANNOTATED_ROWS` rows, and a colour bar above `MAX_FULL_SIZE_ROWS`."""
    row_count = len(chart.labels)
    is_annotated = row_count <= MAX_ANNOTATED_ROWS
    is_compact = row_count > MAX_FULL_SIZE_ROWS
    count_font_size = COMPACT_FONT_SIZE if is_compact else FONT_SIZE
    texts = []
    square_size = min(0.15, 7.5 / row_count)
    if is_annotated:
        texts = [f"{count:.0f}" if count >= 10 else f"{count:.2g}" for count in chart.values.flat]
        full_size = max(measure_label_width(texts) + 0.08, 0.28, 1.1 / row_count)
        square_size = full_size * count_font_size / FONT_SIZE
    matrix_size = row_count * square_size
    label_stride = math.ceil(row_count / MAX_TICK_LABELS)
    labels = format_distinct_labels(chart.labels[::label_stride], 18)
    label_width = measure_label_width(labels)
    is_rotated = label_width > square_size
    left = label_width + 0.35
    bottom = (label_width if is_rotated else 0.15) + 0.35
    right = COLORBAR_MARGIN if is_compact else 0.08
    drawing = Drawing(left + matrix_size + right, bottom + matrix_size + 0.08)

    def get_x(column: int) -> float:
        return left + (column + 0.5) * square_size

    def get_y(row: int) -> float:
        return bottom + (row_count - row - 0.5) * square_size

    drawing.add_rectangle(left, bottom, (matrix_size, matrix_size), "#f5f5f5")
    colours = _compute_colours(intensities[np.nonzero(intensities)])
    for (row, column), colour in zip(np.argwhere(intensities).tolist(), colours, strict=True):
        x, y = get_x(column) - square_size / 2, get_y(row) - square_size / 2
        drawing.add_rectangle(x, y, (square_size, square_size), colour)
    add_text = drawing.texts.append
    if is_annotated:
        for row, column in np.argwhere(chart.values).tolist():
            colour = "white" if intensities[row, column] > 0.55 else "black"
            text = texts[row * row_count + column]
            add_text(Text(get_x(column), get_y(row), text, size=count_font_size, colour=colour))
    font_size = FONT_SIZE - 1 if is_compact else FONT_SIZE
    for index, label in zip(range(0, row_count, label_stride), labels, strict=True):
        add_text(Text(left - 0.05, get_y(index), label, "right", font_size))
        if is_rotated:
            add_text(Text(get_x(index), bottom - 0.05, label, "right", font_size, is_vertical=True))
        else:
            add_text(Text(get_x(index), bottom - 0.12, label, size=font_size))
    x_label, y_label = axis_labels
    add_text(Text(left + matrix_size / 2, 0.12, x_label, colour=TITLE_COLOUR))
    add_text(Text(0.12, bottom + matrix_size / 2, y_label, colour=TITLE_COLOUR, is_vertical=True))
    if is_compact:
        _add_colorbar(drawing, colorbar_title, colorbar_ticks)
    return drawing


def build_confusion_drawing(chart: Chart) -> Drawing:
    """Return the drawing of a confusion `chart`, coloured by fraction of the actual class."""
    fractions = chart.values / np.maximum(chart.values.sum(axis=1, keepdims=True), 1e-300)
    ticks = [(fraction**0.5, f"{fraction:.0%}") for fraction in (0, 0.05, 0.25, 0.5, 1)]
    title = "Fraction of the actual class"
    return _build_count_drawing(chart, np.sqrt(fractions), ("Predicted", "Actual"), title, ticks)


def build_win_drawing(chart: Chart) -> Drawing:
    """Return the drawing of a wins `chart`, whose `value_range` ends at the dataset count."""
    dataset_count = chart.value_range[1]
    ticks = [(0, "0"), (1, f"{dataset_count:.0f}")]
    intensities = chart.values / dataset_count
    return _build_count_drawing(chart, intensities, ("Behind", "Ahead"), "Datasets", ticks)


def draw_effect_heatmap(chart: Chart) -> Figure:
    """Return the figure of a heat `chart`, on a diverging colour scale centred at zero."""
    row_labels = format_distinct_labels(chart.series_names, 18)
    column_labels = format_distinct_labels(chart.labels, 18)
    figure, axes = create_axes(
        EFFECT_AXES_SIZE,
        EFFECT_AXES_SIZE,
        left=measure_label_width(row_labels) + 0.4,
        bottom=measure_label_width(column_labels) + 0.4,
        right=0.9,
    )
    limit = np.abs(chart.values).max() or 1
    mesh = axes.pcolormesh(chart.values, cmap="PuOr_r", vmin=-limit, vmax=limit)
    axes.set_xticks(np.arange(len(column_labels)) + 0.5, column_labels, rotation=90)
    axes.set_yticks(np.arange(len(row_labels)) + 0.5, row_labels)
    colorbar = figure.colorbar(mesh, axes.inset_axes((1.06, 0, 0.06, 1)))
    if colorbar.solids:
        colorbar.solids.set_rasterized(False)
    set_axis_labels(figure, axes, format_label(chart.x_label), format_label(chart.y_label))
    return figure
