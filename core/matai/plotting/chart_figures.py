"""Rendering a `Chart` as a figure, as HTML, as an SVG panel or to a file."""

from collections.abc import Sequence
from functools import partial
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from matai.base.text import escape_control_characters
from matai.plotting.bar_figures import build_box_drawing, draw_bar_chart
from matai.plotting.charts import Chart
from matai.plotting.drawing import Drawing
from matai.plotting.drawing_figure import render_drawing_figure
from matai.plotting.figures import (
    CHARACTER_WIDTH_INCHES,
    PIXELS_PER_INCH,
    add_legend,
    add_margins,
    render_figure_svg,
    save_figures,
    use_plot_style,
)
from matai.plotting.heatmaps import build_confusion_drawing, build_win_drawing, draw_effect_heatmap
from matai.plotting.labels import wrap_text
from matai.plotting.line_figures import build_unit_drawing, draw_line_chart
from matai.plotting.panels import Panel
from matai.plotting.rank_figure import draw_rank_chart
from matai.plotting.region_figure import draw_region_chart
from matai.plotting.styles import get_series_styles

# In pixels, for an SVG title.
TITLE_LINE_HEIGHT = 17
TITLE_COLUMN_WIDTH = 8.6


def build_graphic(chart: Chart, classes: Sequence[str] = ()) -> Figure | Drawing:
    """Return `chart` as a `Drawing` if its layout is fixed, and otherwise as a figure.

    The order of the model's `classes` determines their colours.
    """
    match chart.kind:
        case "confusion":
            return build_confusion_drawing(chart)
        case "wins":
            return build_win_drawing(chart)
        case "heat":
            return draw_effect_heatmap(chart)
        case "regions":
            return draw_region_chart(chart)
        case "box":
            return build_box_drawing(chart, get_series_styles(chart, classes))
        case "ranks":
            return draw_rank_chart(chart, get_series_styles(chart, classes))
    styles = get_series_styles(chart, classes)
    graphic: Figure | Drawing
    if chart.kind == "unit":
        graphic = build_unit_drawing(chart, styles)
    else:
        graphic = (draw_bar_chart if chart.kind == "bars" else draw_line_chart)(chart, styles)
    has_several_names = len(chart.series_names) > 1 and not chart.learner_indices
    if has_several_names or (chart.layout and chart.layout.forces_legend):
        graphic = _convert_to_figure(graphic)
        add_legend(graphic, chart.series_names, styles)
    return graphic


def _convert_to_figure(graphic: Figure | Drawing) -> Figure:
    return render_drawing_figure(graphic) if isinstance(graphic, Drawing) else graphic


def draw_chart(chart: Chart, classes: Sequence[str] = ()) -> Figure:
    """Return the figure of `chart`. The order of the model's `classes` determines their colours."""
    return _convert_to_figure(build_graphic(chart, classes))


def draw_titled_chart(chart: Chart, classes: Sequence[str] = ()) -> Figure:
    """Return the figure of `draw_chart` below the wrapped title, for a file without a caption."""
    figure = draw_chart(chart, classes)
    max_columns = int((figure.get_size_inches()[0] - 0.1) / CHARACTER_WIDTH_INCHES)
    lines = wrap_text(escape_control_characters(chart.title), max_columns)
    add_margins(figure, 0, 0.11 + 0.14 * len(lines))
    top = figure.get_size_inches()[1] - 0.04
    inches = figure.dpi_scale_trans
    figure.text(0.05, top, "\n".join(lines), va="top", weight="bold", size=8, transform=inches)
    return figure


def save_chart(chart: Chart, path: Path) -> None:
    """Write `chart` to `path`, as PNG, PDF or SVG according to its suffix."""
    with use_plot_style():
        save_figures([draw_chart(chart)], path)


def render_charts_html(charts: Sequence[Chart], classes: Sequence[str]) -> str:
    """Return `charts` as captioned HTML figures, with the colours of the model's `classes`."""
    with use_plot_style():
        figures = [
            f"<figure><figcaption>{escape(escape_control_characters(chart.title))}</figcaption>"
            f"{render_figure_svg(partial(draw_chart, chart, classes))}</figure>"
            for chart in charts
        ]
    return f'<div style="display:flex;flex-wrap:wrap;gap:1rem">{"".join(figures)}</div>'


def render_panel(chart: Chart, classes: Sequence[str]) -> Panel:
    """Return `chart` as SVG below its title, with the colours of the model's `classes`."""
    with use_plot_style():
        figure = draw_chart(chart, classes)
        svg = render_figure_svg(lambda: figure)
    width, height = PIXELS_PER_INCH * figure.get_size_inches()
    lines = wrap_text(escape_control_characters(chart.title), int((width - 8) / TITLE_COLUMN_WIDTH))
    title = "".join(
        f'<text x="8" y="{TITLE_LINE_HEIGHT * number}" font-family="sans-serif" font-size="13" '
        f'font-weight="bold">{escape(line)} </text>'
        for number, line in enumerate(lines, 1)
    )
    top = TITLE_LINE_HEIGHT * len(lines) + 7
    return Panel(f'{title}<g transform="translate(0 {top})">{svg}</g>', width, height + top)
